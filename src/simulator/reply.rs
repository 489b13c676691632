//! Firecrawl's error replies, and how any reply is written.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

/// Stands in for half of a surrogate pair, which a Rust string can't hold, until the JSON is written.
pub const LONE_SURROGATE: char = '\u{10FFFD}';

pub type Answer = Result<Value, Refusal>;

#[derive(Debug)]
pub struct Refusal {
    pub status: u16,
    pub body: Value,
}

impl Refusal {
    pub fn new(status: u16, error: &str) -> Self {
        Self { status, body: json!({"success": false, "error": error}) }
    }

    pub fn coded(status: u16, code: &str, error: &str) -> Self {
        Self { status, body: json!({"success": false, "code": code, "error": error}) }
    }

    pub fn invalid(issue: &str) -> Self {
        let mut refusal = Self::coded(400, "BAD_REQUEST", "Bad Request");
        refusal.body["details"] = json!([{"code": "custom", "path": [], "message": issue}]);
        refusal
    }

    pub fn not_found() -> Self {
        Self::new(404, "Job not found")
    }

    pub fn rate_limited(consumed: u32, wait: Duration) -> Self {
        let seconds = wait.as_secs_f64().ceil();
        let resets = (Timestamp::now() + wait).strftime("%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)");
        let error = format!(
            "Rate limit exceeded. Consumed (req/min): {consumed}, Remaining (req/min): 0. Upgrade your plan at \
             https://firecrawl.dev/pricing for increased rate limits or please retry after {seconds}s, resets at {resets}"
        );
        Self::new(429, &error)
    }
}

pub fn write(value: &Value) -> String {
    value.to_string().replace(LONE_SURROGATE, r"\ud83d")
}

/// A time as JavaScript writes it.
pub fn time(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// An object without its `null` members: Firecrawl leaves out what it doesn't have.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
