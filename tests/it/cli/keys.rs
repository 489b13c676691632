//! Keys and groups.

use serde_json::json;

use super::{assert_has, column, refused, run};
use crate::support::{Rig, in_parallel};

#[test]
fn a_key_has_the_settings_of_its_flags_and_its_token_is_shown_once() {
    let rig = Rig::new();
    run(&rig, "group create fleet --monthly-credits 900");
    let created = run(
        &rig,
        "key create agent --daily-credits 50 --lifetime-credits 0 --allow search,Scrape --max-concurrency 3 --rpm 60 \
         --expires 2999-01-02 --strict --group fleet --can-delegate --allowance 40 --accounts main --cache \
         --breaker=max_repeats=4",
    );
    let token = created["key"].as_str().unwrap();
    assert!(token.starts_with("fg_") && token.len() == 46 && created["id"].as_str().unwrap().starts_with("vk_"));

    let shown = run(&rig, &format!("key show {}", created["id"].as_str().unwrap()));
    let expected = json!({
        "name": "agent", "status": "active", "allow": ["scrape", "search"], "max_concurrency": 3, "rpm": 60,
        "expires_at": "2999-01-02T00:00:00Z", "strict": true, "group": "fleet", "can_delegate": true,
        "allowance": 40, "accounts": ["main"], "cache": true, "monthly_credits": null,
        "breaker": {"burst_credits": null, "max_repeats": 4, "window_seconds": null},
        "lifetime": {"limit": 0, "spent": 0, "held": 0, "remaining": 0, "resets_at": null},
    });
    assert_has(&shown, expected);
    assert_has(&shown["daily"], json!({"limit": 50, "remaining": 50}));
    let hash = hex::encode(firegate::seal::digest(token));
    for listing in [shown, run(&rig, "key list")].map(|listing| listing.to_string()) {
        assert!(!listing.contains(token) && !listing.contains(&hash));
    }
}

#[test]
fn a_bad_flag_is_named_and_makes_no_key() {
    let rig = Rig::new();
    for (flags, cause) in [
        ("a", "or ask for `unlimited`"),
        ("a --daily-credits none", "or ask for `unlimited`"),
        ("a --unlimited --daily-credits 5", "can't be set together"),
        ("a --daily-credit 5", "--daily-credits"),
        ("a --daily-credits", "a value is required"),
        ("a --daily-credits=", "--daily-credits"),
        ("a --daily-credits=-5", "--daily-credits"),
        ("a --daily-credits 1.5", "--daily-credits"),
        ("a --monthly-credits 1000000000001", "monthly_credits: must be at most"),
        ("a --unlimited --allow scrape,monitor", "possible values"),
        ("a --unlimited --rpm 0", "rpm: must be at least 1"),
        ("a --unlimited --expires 30", "expected a span"),
        ("a --unlimited --expires 99999y", "expected a span"),
        ("a --unlimited --expires 2001-01-01", "in the future"),
        ("a --unlimited --group nobody", "There is no group \"nobody\""),
        ("a --unlimited --accounts main,other", "There is no account \"other\""),
        ("a --unlimited --breaker=burst=3", "burst_credits"),
        ("a --unlimited --breaker=window_seconds=0", "breaker.window_seconds"),
        ("vk_1 --unlimited", "as ids do"),
        ("a\u{1b}[2J --unlimited", "control characters"),
        (&format!("{} --unlimited", "a".repeat(129)), "at most 128"),
    ] {
        refused(&rig, &format!("key create {flags}"), cause);
    }
    assert_eq!(run(&rig, "key list --revoked")["total"], 0);
}

#[test]
fn a_token_typed_in_place_of_a_name_is_not_repeated() {
    let rig = Rig::new();
    let key = rig.key("agent", ["--unlimited"]);
    for command in [vec!["key", "show", &key.token], vec!["key", "create", &key.token, "--unlimited"]] {
        let message = rig.cli(command).failure();
        assert!(message.contains("secret") && !message.contains(&key.token), "{message}");
    }
}

#[test]
fn an_update_changes_only_what_it_names() {
    let rig = Rig::new();
    run(&rig, "key create agent --daily-credits 50 --monthly-credits 500 --rpm 9 --strict --expires 30d --breaker");
    let changed = run(&rig, "key update agent --name scout --daily-credits none --strict=false --expires none");
    assert_has(&changed, json!({"name": "scout", "daily_credits": null, "monthly_credits": 500, "rpm": 9}));
    assert_has(&changed, json!({"strict": false, "expires_at": null}));
    assert!(changed["breaker"].is_object());

    refused(&rig, "key update scout --monthly-credits none", "`unlimited`");
    assert_has(&run(&rig, "key update scout --unlimited"), json!({"monthly_credits": null}));
    assert_has(&run(&rig, "key update scout --breaker=false"), json!({"breaker": null}));
}

#[test]
fn of_many_processes_that_want_one_name_one_gets_it() {
    let rig = Rig::new();
    let outputs = in_parallel(6, |_| rig.cli(["key", "create", "agent", "--unlimited"]));
    let (made, refused): (Vec<_>, Vec<_>) = outputs.into_iter().partition(|output| output.status.success());
    assert_eq!(made.len(), 1);
    for output in refused {
        assert!(output.stderr.contains("already named \"agent\""), "{}", output.stderr);
    }
}

#[test]
fn revoking_is_final_and_frees_the_name() {
    let rig = Rig::new();
    let first = rig.key("agent", ["--unlimited"]);
    let revoked = run(&rig, "key revoke agent");
    assert_eq!(revoked["status"], "revoked");
    assert_eq!(run(&rig, "key revoke agent")["revoked_at"], revoked["revoked_at"]);
    for command in ["update agent --rpm 5", "rotate agent", "freeze agent", "raise agent 5"] {
        refused(&rig, &format!("key {command}"), "has been revoked");
    }
    let second = rig.key("agent", ["--unlimited"]);
    assert_eq!(run(&rig, "key show agent")["id"], second.id);
    assert_eq!(column(&run(&rig, "key list")["keys"], "id"), json!([second.id]));
    assert_eq!(column(&run(&rig, "key list --status revoked")["keys"], "id"), json!([first.id]));
}

#[test]
fn a_list_is_searched_filtered_and_paged() {
    let rig = Rig::new();
    run(&rig, "group create fleet --unlimited");
    for key in ["delta", "Bravo --group fleet", "alpha%", "charlie --group fleet"] {
        run(&rig, &format!("key create {key} --unlimited"));
    }
    run(&rig, "key freeze charlie");
    let names = |flags: &str| column(&run(&rig, format!("key list {flags}").trim())["keys"], "name");
    assert_eq!(names(""), json!(["alpha%", "Bravo", "charlie", "delta"]));
    assert_eq!(names("--limit 2 --offset 1"), json!(["Bravo", "charlie"]));
    assert_eq!(names("--search bRAV"), json!(["Bravo"]));
    assert_eq!(names("--search %"), json!(["alpha%"]));
    assert_eq!(names("--group fleet --status active"), json!(["Bravo"]));
    refused(&rig, "key list --limit 0", "limit: must be from 1");

    let page = rig.cli(["key", "list", "--limit", "1"]).success();
    assert_eq!(page.stdout.lines().count(), 2);
    assert!(page.stdout.contains("alpha%") && page.stderr.contains("1 of 4 keys"), "{page:?}");
}

#[test]
fn a_group_is_deleted_only_once_it_is_empty() {
    let rig = Rig::new();
    refused(&rig, "group create fleet", "`unlimited`");
    run(&rig, "group create fleet --daily-credits 100");
    refused(&rig, "group create fleet --unlimited", "already named");
    run(&rig, "key create a --unlimited --group fleet");
    run(&rig, "key create b --unlimited --group fleet");
    run(&rig, "group update fleet --name crew --share-cache");
    assert_eq!(run(&rig, "group raise crew 20")["daily"]["limit"], 120);
    assert_has(&run(&rig, "group list")["groups"][0], json!({"name": "crew", "members": 2, "share_cache": true}));

    run(&rig, "key revoke a");
    refused(&rig, "group delete crew", "still has keys (1)");
    run(&rig, "key update b --group none");
    run(&rig, "group delete crew");
    assert_eq!(run(&rig, "group list"), json!({"groups": []}));
}

#[test]
fn seeding_twice_leaves_the_first_keys() {
    let rig = Rig::new();
    let seeded = run(&rig, "demo-seed");
    assert_eq!(column(&seeded["keys"], "name"), json!(["research-agent", "production-agent"]));
    assert_eq!(run(&rig, "demo-seed"), json!({"keys": []}));
    assert_eq!(column(&run(&rig, "key list")["keys"], "daily_credits"), json!([500, 50]));
}
