//! The command line, through the real binary.

mod accounts;
mod keys;
mod quote;
mod serving;
mod tools;

use serde_json::Value;

use crate::support::Rig;

/// Runs a command whose arguments hold no spaces, and gives its JSON.
#[track_caller]
pub fn run(rig: &Rig, line: &str) -> Value {
    rig.cli(line.split(' ').chain(["--json"])).json()
}

/// Asserts that a command fails, and that its message holds `cause`.
#[track_caller]
pub fn refused(rig: &Rig, line: &str, cause: &str) {
    let message = rig.cli(line.split(' ')).failure();
    assert!(message.contains(cause), "`{line}` said: {message}");
}

/// One field of each item in a list.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Asserts that `actual` has every field of `expected`.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(field), Some(value), "{field} in {actual:#}");
    }
}
