//! The shipped systemd unit, as far as it can be checked without running systemd.

use std::fs;
use std::process::Command;

use firegate::config::Settings;

use crate::support::{Output, Rig, shipped};

fn unit() -> String {
    fs::read_to_string(shipped("systemd/firegate.service")).unwrap()
}

fn values(setting: &str) -> Vec<String> {
    unit().lines().filter_map(|line| Some(line.strip_prefix(setting)?.strip_prefix('=')?.into())).collect()
}

#[test]
fn the_unit_verifies_and_its_exposure_is_at_most_two() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("firegate.service");
    fs::write(&file, unit().replace("/usr/local/bin/firegate", env!("CARGO_BIN_EXE_firegate"))).unwrap();
    for args in [&["verify"][..], &["security", "--offline=true", "--threshold=20"]] {
        let mut command = Command::new("systemd-analyze");
        command.args(args).arg(&file);
        // A misspelt setting is only a warning.
        let complaints = Output::of(command).success().stderr;
        assert!(!complaints.contains("firegate.service"), "{complaints}");
    }
}

#[test]
fn the_stop_limit_leaves_time_to_drain() {
    let seconds: u64 = values("TimeoutStopSec")[0].parse().unwrap();
    assert!(seconds * 1000 >= Settings::default().shutdown.drain_timeout_ms + 20_000);
}

#[test]
fn the_units_credentials_are_those_that_its_settings_need() {
    let rig = Rig::new();
    for credential in values("LoadCredential") {
        let name = credential.split_once(':').unwrap().0;
        rig.write(name, format!("{name}-0123456789abcdef0123456789abcdef\n"));
    }
    let mut check = rig.unconfigured(["check", "--json", "--config"]);
    check.arg(shipped("systemd/firegate.yaml")).env("CREDENTIALS_DIRECTORY", rig.path(""));
    assert_eq!(Output::of(check).json(), serde_json::json!({"valid": true, "faults": [], "warnings": []}));
}
