//! Reading and checking what an operator typed or sent.

use std::fmt::Display;
use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::clock::{self, Millis};
use crate::credits::{self, Credits};
use crate::ledger::{Error, Result};

const LONGEST_NAME: usize = 128;
const LONGEST_REASON: usize = 500;

/// In `Option<Nullable<T>>`, an absent field keeps a setting and `null` (as a flag, `none`) clears it.
// Written as `Option<Option<T>>`, clap would let a flag with no value clear a budget.
pub type Nullable<T> = Option<T>;

pub(super) fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

pub(super) fn or_none<T: FromStr<Err: Display>>(text: &str) -> std::result::Result<Nullable<T>, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    text.parse().map(Some).map_err(|error| format!("{error} (or write `none`)"))
}

/// Reads an input from JSON, so that a fault names its field.
pub fn parse<T: DeserializeOwned>(json: serde_json::Value) -> Result<T> {
    if !json.is_object() {
        return Err(invalid("body", "expected a JSON object"));
    }
    serde_path_to_error::deserialize(json).map_err(|error| {
        let field = if error.path().iter().len() == 0 { "body".into() } else { error.path().to_string() };
        invalid(&field, error.inner())
    })
}

pub fn invalid(field: &str, message: impl Display) -> Error {
    Error::Invalid { field: field.into(), message: message.to_string() }
}

/// Applies one field of a patch.
pub(super) fn set<T: Clone>(setting: &mut T, given: &Option<T>) {
    if let Some(value) = given {
        setting.clone_from(value);
    }
}

/// Text for a message. A slip can put a token where its name belongs.
pub(super) fn quoted(text: &str) -> String {
    if looks_secret(text) { "by that name (give its name or id, not its secret)".into() } else { format!("{text:?}") }
}

fn looks_secret(text: &str) -> bool {
    text.len() >= 32 && (text.starts_with("fg_") || text.starts_with("fc-"))
}

fn line(field: &str, text: Option<&str>, longest: usize) -> Result<String> {
    let text = text.unwrap_or_default().trim();
    // Marks that reorder text could make one name read as another.
    let hidden = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.is_empty() {
        Err(invalid(field, "is required"))
    } else if text.chars().count() > longest {
        Err(invalid(field, format_args!("must be at most {longest} characters")))
    } else if text.chars().any(hidden) {
        Err(invalid(field, "must be one line, with no control characters"))
    } else if looks_secret(text) {
        Err(invalid(field, "looks like a secret, and would be stored and shown in the clear"))
    } else {
        Ok(text.into())
    }
}

pub(super) fn label(field: &str, text: Option<&str>) -> Result<String> {
    line(field, text, LONGEST_NAME)
}

/// The name of a key or a group. Commands take an id or a name, so the two must not look alike.
pub(super) fn name(text: Option<&str>) -> Result<String> {
    let name = label("name", text)?;
    if name.starts_with("vk_") || name.starts_with("grp_") {
        return Err(invalid("name", "must not start with vk_ or grp_, as ids do"));
    }
    Ok(name)
}

pub fn reason(text: Option<&str>) -> Result<Option<String>> {
    text.filter(|text| !text.trim().is_empty()).map(|text| line("reason", Some(text), LONGEST_REASON)).transpose()
}

pub fn check_credits(field: &str, amount: Option<Credits>) -> Result<()> {
    if amount > Some(credits::MAX) {
        return Err(invalid(field, format_args!("must be at most {}", credits::MAX)));
    }
    Ok(())
}

pub(super) fn check_positive(field: &str, number: Option<impl Into<u64>>) -> Result<()> {
    if number.map(Into::into) == Some(0) { Err(invalid(field, "must be at least 1")) } else { Ok(()) }
}

/// A span from now, or a time. A time with no zone is in UTC.
pub(super) fn time(field: &str, text: &str, now: Millis) -> Result<Millis> {
    let text = text.trim();
    let from_now =
        |span: Span| Ok(clock::timestamp(now).to_zoned_datetime(TimeZone::UTC).checked_add(span)?.timestamp());
    let at = text.parse::<Timestamp>();
    let at = at.or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>()?));
    let at = at.or_else(|_| from_now(text.parse()?)).map(Timestamp::as_millisecond);
    at.map_err(|_: jiff::Error| {
        invalid(field, "expected a span such as 90m, 12h or 30d, or a time such as 2030-01-31T12:00:00Z")
    })
}

pub(super) fn future(field: &str, text: &str, now: Millis) -> Result<Millis> {
    Some(time(field, text, now)?).filter(|&at| at > now).ok_or_else(|| invalid(field, "must lie in the future"))
}

/// How many rows a page has.
pub fn page_size(limit: Option<u32>, default: u32, most: u32) -> Result<u32> {
    let limit = Some(limit.unwrap_or(default)).filter(|limit| (1..=most).contains(limit));
    limit.ok_or_else(|| invalid("limit", format_args!("must be from 1 to {most}")))
}
