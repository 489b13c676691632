//! The dashboard in Chromium. Each test sets up a gateway and runs one script of `tests/browser` against it.

use std::process::Command;

use firegate::simulator::Team;
use serde_json::{Value, json};

use crate::support::{ADMIN_TOKEN, Process, Rig, Server, UPSTREAM_KEY, wait_for};

#[track_caller]
fn browse(script: &str, given: Value) {
    let path = format!("{}/tests/browser/{script}.js", env!("CARGO_MANIFEST_DIR"));
    let output =
        Command::new("node").arg(path).arg(given.to_string()).output().expect("node, which tests/run installs");
    assert!(output.status.success(), "{script} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}

/// The rest of the line that starts with `start`.
fn printed(process: &Process, start: &str) -> String {
    wait_for(start, || process.stdout().lines().find_map(|line| line.strip_prefix(start).map(str::to_owned)))
}

fn addresses(server: &Server) -> Value {
    json!({ "admin": server.admin.url, "proxy": server.proxy.url, "adminToken": ADMIN_TOKEN, "upstreamKey": UPSTREAM_KEY })
}

fn first_start(server: &Server) -> Value {
    let mut given = addresses(server);
    given["link"] = printed(server, "Set the dashboard's password at ").into();
    given
}

fn without_sign_in() -> Rig {
    Rig::with(json!({"admin": {"auth_mode": "disabled"}}))
}

#[test]
fn a_first_start_leads_to_an_account_a_key_its_spend_and_its_revocation() {
    let rig = Rig::with(json!({"accounts": null}));
    rig.simulator.add_team(Team::new("pasted").key("fc-pasted").credits(100_000));
    rig.simulator.add_team(Team::new("closed").key("fc-closed"));
    rig.simulator.revoke("fc-closed");
    let server = rig.serve();
    browse("first-start", first_start(&server));
    assert_eq!(rig.simulator.bill().team("pasted"), 3);
}

#[test]
fn signing_in_takes_the_password_and_then_the_code() {
    let rig = Rig::new();
    let server = rig.serve();
    browse("password", first_start(&server));
}

#[test]
fn a_trusted_proxy_signs_its_users_in() {
    let rig = Rig::with(json!({"admin": {"auth_mode": "trusted_header", "trust_proxy_headers": true}}));
    let server = rig.serve();
    browse("trusted-header", addresses(&server));
}

#[test]
fn with_sign_in_disabled_groups_keys_jobs_and_charges_can_be_managed() {
    let rig = without_sign_in();
    let server = rig.serve();
    browse("manage", addresses(&server));
    rig.assert_books_match_bill();
}

#[test]
fn hostile_text_stays_text_and_a_wrong_field_keeps_what_was_typed() {
    let rig = without_sign_in();
    let server = rig.serve();
    browse("bad-input", addresses(&server));
}

#[test]
fn polling_leaves_forms_focus_and_selection_alone_and_rests_in_a_hidden_tab() {
    let rig = without_sign_in();
    let server = rig.serve();
    browse("live", addresses(&server));
}

#[test]
fn the_demos_link_opens_every_page_on_traffic_and_each_fits_a_phone() {
    let rig = Rig::new();
    let demo = Process::spawn(rig.command(["demo"]));
    browse("demo", json!({ "link": printed(&demo, "Dashboard: ") }));
}
