//! The commands that need no ledger, and what all commands share.

use std::process::Stdio;

use serde_json::json;

use super::run;
use crate::support::{Api, Output, Process, Rig, wait_for};

#[test]
fn check_names_each_fault_with_its_line_and_creates_nothing() {
    let rig = Rig::new();
    assert_eq!(run(&rig, "check"), json!({"valid": true, "faults": [], "warnings": []}));
    assert!(!rig.store.sqlite_file().exists() && !rig.path("encryption.key").exists());

    rig.write("prices.yaml", "no_such_price: 1\n");
    rig.write(
        "bad.yaml",
        "prices_file: prices.yaml\naccounts:\n- id: a\n  credentials:\n  - {id: a, api_key_env: NOPE}\n",
    );
    let message = rig.cli(["check", "--config", "bad.yaml"]).failure();
    assert!(message.contains("bad.yaml:5") && message.contains("no_such_price"), "{message}");

    let twin = |id| format!("- {{id: {id}, team_label: Sales, credentials: [{{id: {id}, api_key: fc-{id}}}]}}\n");
    rig.write("bad.yaml", format!("accounts:\n{}{}", twin("a"), twin("b")));
    let message = rig.cli(["check", "--config", "bad.yaml"]).failure();
    assert!(message.contains("bad.yaml:3") && message.contains("same team_label"), "{message}");

    rig.write("bad.yaml", "proxy:\n  lisen: 127.0.0.1:0\n");
    let output = rig.cli(["--json", "--config", "bad.yaml", "check"]);
    assert!(output.stdout.contains("\"valid\": false") && output.stdout.contains("bad.yaml:2"), "{output:?}");
    output.failure();
}

#[test]
fn only_the_command_that_creates_a_ledger_says_so() {
    let rig = Rig::new();
    let list = || Output::of(rig.unconfigured(["key", "list"])).success().stderr;
    assert_eq!(list(), "Created a new ledger at ./data/gateway.sqlite\n");
    assert_eq!(list(), "");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let rig = Rig::new();
    run(&rig, "key list");
    for args in [["key", "list"], ["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = rig.command(args).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn completions_know_the_flags() {
    let rig = Rig::new();
    for shell in ["bash", "zsh", "fish"] {
        assert!(rig.cli(["completions", shell]).success().stdout.contains("daily-credits"), "{shell}");
    }
}

#[test]
fn simulate_serves_until_told_to_stop_and_names_a_taken_port() {
    let rig = Rig::new();
    let simulator = Process::spawn(rig.command(["simulate", "--listen", "127.0.0.1:0"]));
    let url = wait_for("its address", || Some(simulator.stdout().split_once(" on ")?.1.trim().to_owned()));
    Api::new(&url, Some("fc-test")).scrape("https://example.com").expect(200);

    let address = url.trim_start_matches("http://");
    assert!(rig.cli(["simulate", "--listen", address]).failure().contains(&format!("cannot listen on {address}")));
    simulator.stop().success();
}
