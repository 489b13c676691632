//! Creating, migrating and refusing a database.

use std::os::unix::fs::PermissionsExt;

use firegate::ledger::{Error, Ledger, Mode};

use super::*;

fn unusable(store: &Store) -> String {
    match Ledger::open(&store.settings(), Mode::Serve) {
        Err(Error::Unusable(why) | Error::Database(why)) => why,
        other => panic!("{:?}", other.map(|_| "it opened")),
    }
}

#[test]
fn a_ledger_from_a_newer_release_is_refused_and_left_as_it_was() {
    let store = Store::new();
    Ledger::open(&store.settings(), Mode::Manage).unwrap().close();
    store.execute("UPDATE firegate_format SET version = 999");
    let contents = || match on_postgres() {
        true => {
            let sql = "SELECT format('%s %s %s', xmin, version, (SELECT COUNT(*) FROM processes)) FROM firegate_format";
            store.client().query_one(sql, &[]).unwrap().get::<_, String>(0).into_bytes()
        }
        false => std::fs::read(store.sqlite_file()).unwrap(),
    };
    let before = contents();
    assert!(unusable(&store).contains("a newer firegate wrote it (format 999"));
    assert!(contents() == before);
}

#[test]
fn a_file_that_is_not_a_ledger_is_refused_and_left_as_it_was() {
    let store = Store::sqlite();
    let file = store.sqlite_file();
    std::fs::create_dir(file.parent().unwrap()).unwrap();
    store.execute("CREATE TABLE recipes (name TEXT)");
    let recipes = std::fs::read(&file).unwrap();
    for (contents, why) in [(recipes, "another program's tables"), (b"notes\n".repeat(500), "not a database")] {
        std::fs::write(&file, &contents).unwrap();
        assert!(unusable(&store).contains(why));
        assert!(std::fs::read(&file).unwrap() == contents);
        assert_eq!(file.parent().unwrap().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn only_its_owner_can_read_a_new_ledger_or_its_side_files() {
    let office = Office::on(Store::sqlite(), |_| {});
    let folder = office.store.sqlite_file().parent().unwrap().to_owned();
    let mode = |path: std::path::PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    let files: Vec<_> = folder.read_dir().unwrap().map(|file| mode(file.unwrap().path())).collect();
    assert_eq!((mode(folder), files), (0o700, vec![0o600; 3]));
}

#[test]
fn processes_that_start_together_on_an_empty_database_make_one_ledger() {
    for _ in 0..3 {
        let store = Store::new();
        let desks = in_parallel(8, |_| Desk(Ledger::open(&store.settings(), Mode::Serve).unwrap()));
        assert_eq!(desks.iter().filter(|desk| desk.0.is_new()).count(), 1);
        let count = |table| desks[0].read(|db| db.scalar::<i64>(&format!("SELECT COUNT(*) FROM {table}"), &[]));
        assert_eq!((count("firegate_format"), count("processes")), (1, 8));
    }
}

#[test]
fn processes_that_start_together_on_an_older_ledger_migrate_it_once() {
    let store = Store::new();
    std::fs::create_dir(store.folder().join("data")).unwrap();
    store.execute("CREATE TABLE firegate_format (version BIGINT NOT NULL); INSERT INTO firegate_format VALUES (0)");
    let desks = in_parallel(8, |_| Desk(Ledger::open(&store.settings(), Mode::Manage).unwrap()));
    let version = desks[0].read(|db| db.scalar::<u64>("SELECT version FROM firegate_format", &[]));
    assert_eq!(version, std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/sql")).unwrap().count() as u64);
    assert!(desks.iter().all(|desk| !desk.0.is_new() && desk.entries().is_empty()));
}
