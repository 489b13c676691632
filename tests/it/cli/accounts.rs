//! Accounts and credentials.

use std::fs::File;

use firegate::simulator::Team;
use serde_json::json;

use super::{assert_has, column, refused, run};
use crate::support::{Rig, UPSTREAM_KEY};

const SECRET: &str = "fc-stored-secret-0123456789abcdef";

fn with_stored_account() -> Rig {
    let rig = Rig::new();
    rig.simulator.add_team(Team::new("sales").key(SECRET).credits(700));
    rig.write("key", SECRET);
    run(&rig, "account add sales --api-key-file key");
    rig
}

#[test]
fn a_stored_account_works_and_its_secret_is_neither_shown_nor_kept_in_the_clear() {
    let rig = with_stored_account();
    let changed = run(&rig, "account update sales --team-label Sales --monthly-budget-credits 400 --rpm-limit 9");
    assert_has(&changed, json!({"team_label": "Sales", "source": "stored", "available": 400, "plan_type": "unknown"}));
    assert_eq!(changed["credentials"], json!([{"id": "sales-1", "name": null, "status": "active"}]));
    assert_has(
        &run(&rig, "account credential test Sales sales-1"),
        json!({"accepted": true, "remaining_credits": 700}),
    );

    let listed = run(&rig, "account list");
    assert_eq!(column(&listed["accounts"], "source"), json!(["file", "stored"]));
    assert!(!listed.to_string().contains("fc-") && !listed.to_string().contains("v1."));
    let stored = std::fs::read(rig.store.sqlite_file()).unwrap_or_default();
    assert!(memchr::memmem::find(&stored, SECRET.as_bytes()).is_none());

    rig.simulator.revoke(SECRET);
    refused(&rig, "account credential test sales sales-1", "does not accept");
}

#[test]
fn a_refresh_needs_no_server_and_its_failure_is_an_error() {
    let rig = with_stored_account();
    assert_has(&run(&rig, "account refresh sales"), json!({"remaining_credits_live": 700, "skipped": null}));
    rig.simulator.revoke(SECRET);
    refused(&rig, "account refresh sales", "rejected the credential");
    assert_eq!(run(&rig, "account show sales")["status"], "invalid");
}

#[test]
fn a_secret_is_read_however_it_was_saved() {
    let mut rig = Rig::new();
    for (team, credits) in [("a", 1), ("b", 2), ("c", 3)] {
        rig.simulator.add_team(Team::new(team).key(format!("fc-{team}")).credits(credits));
    }
    rig.write("a", "\u{feff}fc-a\r\n\r\n");
    rig.env.push(("B_KEY".into(), " fc-b\n".into()));
    run(&rig, "account add a --api-key-file a");
    run(&rig, "account add b --api-key-env B_KEY");
    let piped = File::open(rig.write("c", "fc-c\n")).unwrap();
    assert!(rig.command(["account", "add", "c", "--api-key-stdin"]).stdin(piped).output().unwrap().status.success());
    for (team, credits) in [("a", 1), ("b", 2), ("c", 3)] {
        assert_eq!(run(&rig, &format!("account credential test {team} {team}-1"))["remaining_credits"], credits);
    }
}

#[test]
fn a_bad_secret_stores_nothing_and_is_not_repeated() {
    let rig = Rig::new();
    let key = rig.key("agent", ["--unlimited"]);
    for (contents, cause) in [
        ("\n", "the key alone"),
        ("fc-one\nfc-two\n", "the key alone"),
        ("\"fc-one\"", "without quotes"),
        ("FIRECRAWL_API_KEY=fc-one", "without quotes"),
        (&"fc-one".repeat(100_000), "the key alone"),
        (&key.token, "firegate key"),
        (UPSTREAM_KEY, "already in the pool, as \"main-primary\""),
    ] {
        rig.write("key", contents);
        let message = rig.cli(["account", "add", "new", "--api-key-file", "key"]).failure();
        assert!(message.contains(cause) && !message.contains("fc-") && !message.contains("fg_"), "{message}");
    }
    for flag in ["--api-key-env", "--api-key-file"] {
        assert!(!rig.cli(["account", "add", "new", flag, SECRET]).failure().contains(SECRET));
    }
    assert_eq!(column(&run(&rig, "account list")["accounts"], "id"), json!(["main"]));
}

#[test]
fn the_file_owns_what_it_declares_but_pausing_works() {
    let rig = Rig::new();
    rig.write("key", SECRET);
    for command in [
        "update main --rpm-limit 5",
        "remove main",
        "credential add main --api-key-file key",
        "credential remove main main-primary",
    ] {
        refused(&rig, &format!("account {command}"), "declared in the configuration");
    }
    assert_has(&run(&rig, "account disable main"), json!({"status": "paused"}));
    assert_has(&run(&rig, "account enable main"), json!({"status": "active"}));
    assert_has(&run(&rig, "account credential disable main main-primary"), json!({"status": "paused"}));
    assert_eq!(run(&rig, "account show main")["skipped"]["reason"], "no_credential");
}

#[test]
fn a_command_without_the_services_environment_leaves_declared_accounts_alone() {
    let rig = Rig::new();
    run(&rig, "account list");
    rig.configure(json!({"accounts": [
        {"id": "main", "rpm_limit": 7, "credentials": [{"id": "other", "api_key": SECRET}]},
        {"id": "later", "credentials": [{"id": "later", "api_key_env": "UNSET_KEY"}]},
    ]}));
    let listed = rig.cli(["account", "list", "--json"]);
    assert!(listed.stderr.contains("UNSET_KEY"), "{listed:?}");
    assert_eq!(column(&listed.json()["accounts"], "rpm_limit"), json!([null]));
    refused(&rig, "account add later", "already declares");
}

#[test]
fn the_status_follows_the_figures() {
    let rig = Rig::with(json!({"refresh": {"enabled": false}}));
    let status = |flags: &str| run(&rig, &format!("account update main {flags}"))["status"].clone();
    assert_eq!(status("--cooldown-until 1h"), "rate_limited");
    assert_eq!(status("--cooldown-until none"), "active");
    assert_eq!(status("--remaining-credits-live 0"), "credit_exhausted");
    assert_eq!(status("--remaining-credits-live 5"), "active");
}

#[test]
fn a_removed_account_frees_its_id_and_its_secret() {
    let rig = with_stored_account();
    refused(&rig, "account add sales", "already an account");
    refused(&rig, "account add other --team-label sales", "already named");
    run(&rig, "account update sales --rpm-limit 9 --remaining-credits-live 0");
    run(&rig, "account remove sales");
    refused(&rig, "account show sales", "There is no account");
    let again = run(&rig, "account add sales --api-key-file key");
    assert_has(&again, json!({"rpm_limit": null, "status": "active"}));
    assert_eq!(column(&again["credentials"], "id"), json!(["sales-1"]));
}

#[test]
fn rotating_the_key_file_keeps_every_secret_and_ends_the_old_key() {
    let rig = with_stored_account();
    let before = std::fs::read_to_string(rig.path("encryption.key")).unwrap();
    assert_eq!(run(&rig, "account rotate-key")["credentials_resealed"], 2);
    assert!(!std::fs::read_to_string(rig.path("encryption.key")).unwrap().contains(before.trim()));
    run(&rig, "account credential test sales sales-1");

    rig.write("encryption.key", before);
    rig.write("key", "fc-another");
    refused(&rig, "account credential add sales --api-key-file key", "not the one that sealed");
    std::fs::remove_file(rig.path("encryption.key")).unwrap();
    refused(&rig, "account rotate-key", "cannot read the key file");
    assert!(!rig.path("encryption.key").exists());
}
