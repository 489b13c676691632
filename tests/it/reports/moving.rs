//! Backing up and restoring, and moving to PostgreSQL.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::support::{Cluster, UPSTREAM_KEY, on_postgres};

/// A SQLite gateway whose only account is stored, so that nothing works without the key file.
fn with_stored_account() -> Rig {
    let mut rig = Rig::on(Store::sqlite());
    rig.configure(json!({"accounts": null}));
    rig.env.push(("TEAM_KEY".into(), UPSTREAM_KEY.into()));
    rig.cli(["account", "add", "team", "--api-key-env", "TEAM_KEY"]).success();
    rig.env.clear();
    rig
}

#[test]
fn a_backup_taken_under_load_restores_to_a_working_gateway() {
    let rig = with_stored_account();
    let key = rig.key("agent", ["--unlimited"]);
    let (server, done) = (rig.serve(), AtomicBool::new(false));
    server.with_key(&key).scrape("https://example.com").expect(200);
    let backup = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::SeqCst) {
                server.with_key(&key).scrape("https://example.com").expect(200);
            }
        });
        let backup = rig.cli(["backup", "saved.sqlite"]);
        done.store(true, Ordering::SeqCst);
        backup
    });
    backup.success();
    server.stop();
    for name in ["saved.sqlite", "saved.sqlite.key"] {
        assert_eq!(fs::metadata(rig.path(name)).unwrap().permissions().mode() & 0o777, 0o600);
    }

    // The steps of docs/data.md.
    fs::remove_dir_all(rig.path("data")).unwrap();
    fs::remove_file(rig.path("encryption.key")).unwrap();
    fs::create_dir(rig.path("data")).unwrap();
    fs::copy(rig.path("saved.sqlite"), rig.store.sqlite_file()).unwrap();
    fs::copy(rig.path("saved.sqlite.key"), rig.path("encryption.key")).unwrap();
    rig.cli(["ledger", "verify"]).success();
    let spent = rig.usage().spent(&key);
    assert!(spent >= 1);
    let server = rig.serve();
    server.with_key(&key).scrape("https://example.com").expect(200);
    assert!(rig.settled().spent(&key) > spent);
    rig.cli(["ledger", "verify"]).success();
}

#[test]
fn a_backup_overwrites_nothing_and_leaves_nothing_when_it_fails() {
    let rig = Rig::on(Store::sqlite());
    assert!(rig.cli(["backup", "saved"]).failure().contains("there is no ledger"));
    rig.key("agent", ["--unlimited"]);
    for (taken, target) in [("a", "a"), ("b.key", "b")] {
        rig.write(taken, "mine");
        let files = fs::read_dir(rig.path("")).unwrap().count();
        assert!(rig.cli(["backup", target]).failure().contains("exists already"));
        assert_eq!(fs::read_to_string(rig.path(taken)).unwrap(), "mine");
        assert_eq!(fs::read_dir(rig.path("")).unwrap().count(), files);
    }
    assert!(rig.cli(["backup", "no/such/folder"]).failure().contains("cannot write in"));
    assert!(rig.cli(["ledger", "copy", "other.sqlite"]).failure().contains("postgres://"));
    rig.configure(json!({"database": "postgres:///unused?host=/nonexistent"}));
    assert!(rig.cli(["backup", "saved"]).failure().contains("pg_dump"));
}

#[test]
fn a_copy_has_every_row_and_the_gateway_carries_on_from_it() {
    if !on_postgres() {
        return;
    }
    let (rig, target) = (with_stored_account(), Store::postgres(&Cluster::shared()));
    let key = rig.key("agent", ["--lifetime-credits", "100000"]);
    let mut server = rig.serve();
    server.with_key(&key).scrape("https://example.com").expect(200);
    let copy = || rig.cli(["ledger", "copy", &target.location()]);
    assert!(copy().failure().contains("a server is using this ledger"));
    server.stop();
    let source = Desk(firegate::ledger::Ledger::open(&rig.store.settings(), firegate::ledger::Mode::Manage).unwrap());
    let cast = Cast { keys: vec![key.id.clone()], accounts: vec!["team".into()] };
    block_on(upkeep::fill(&source.0, &cast, 6_000, 3)).unwrap();

    rig.store.execute("UPDATE entries SET charge = charge + 1 WHERE id = 1");
    assert!(copy().failure().contains("does not verify"));
    rig.store.execute("UPDATE entries SET charge = charge - 1 WHERE id = 1; DELETE FROM processes");
    assert!(copy().success().stderr.contains("entries: 6001 of 6001 rows"));
    assert!(copy().failure().contains("the target is not empty"));

    let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'";
    for table in target.client().query(tables, &[]).unwrap() {
        let count = format!("SELECT COUNT(*) FROM {}", table.get::<_, &str>(0));
        let copied: i64 = target.client().query_one(&count, &[]).unwrap().get(0);
        assert_eq!(copied, source.read(|db| db.scalar::<i64>(&count, &[])), "{count}");
    }
    let before = rig.usage();
    rig.configure(json!({"database": target.location()}));
    assert_eq!((rig.usage().spent(&key), rig.usage().entries()), (before.spent(&key), before.entries()));
    rig.key("newer", ["--unlimited"]);
    server = rig.serve();
    server.with_key(&key).scrape("https://example.com").expect(200);
    assert_eq!(rig.usage().spent(&key), before.spent(&key) + 1);
    // A process id given again would repeat a hold's id, which would show as settled twice.
    rig.cli(["ledger", "verify"]).success();
}
