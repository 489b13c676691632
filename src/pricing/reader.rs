//! What is noted while a body is read.

use super::Invalid;
use super::json::Object;
use super::prices::{Fields, Prices};
use crate::credits::Credits;
use crate::firecrawl::Version;

/// The reason that a request has no ceiling.
#[derive(Clone, Debug)]
pub(super) struct Gap {
    pub field: String,
    pub remedy: &'static str,
}

/// Findings that are not plain numbers, and so not part of the plan.
#[derive(Debug, Default)]
pub(super) struct Notes {
    pub host: Option<String>,
    /// The first reason found.
    pub gap: Option<Gap>,
    /// Something in the request may be billed even when the request fails.
    pub bills_failures: bool,
    /// Each priced format, once.
    pub formats: Vec<(String, Credits)>,
    /// The fields that put the fence into a crawl.
    pub fence: Vec<(&'static str, serde_json::Value)>,
}

pub(super) struct Reader<'a> {
    pub prices: &'a Prices,
    pub version: Version,
    pub notes: Notes,
}

impl Reader<'_> {
    pub fn unbounded(&mut self, field: &str, remedy: &'static str) {
        self.notes.gap.get_or_insert_with(|| Gap { field: field.to_owned(), remedy });
    }

    /// Notes a field, or a value of one, that the price list doesn't have.
    pub fn unknown(&mut self, prefix: &str, name: &str) {
        self.notes.bills_failures = true;
        if self.notes.gap.is_none() {
            let remedy = "Its price is not known. Check the spelling, remove it, or have it added to the price list";
            self.unbounded(&format!("{prefix}{}", shown(name)), remedy);
        }
    }

    pub fn check_fields(&mut self, object: &Object, prefix: &str, known: &[Fields]) -> Result<(), Invalid> {
        refuse_internal(object)?;
        for key in object.keys() {
            if !known.iter().any(|place| self.prices.knows(*place, key)) {
                self.unknown(prefix, key);
            }
        }
        Ok(())
    }
}

/// Firecrawl's own switches. No allowance covers them.
pub(super) fn refuse_internal(object: &Object) -> Result<(), Invalid> {
    let is_internal = |key: &&String| key.starts_with("__") || matches!(key.as_str(), "useMock" | "overrideWhitelist");
    match object.keys().find(is_internal) {
        Some(key) => Err(Invalid(format!("{} is internal to Firecrawl. Remove it.", shown(key)))),
        None => Ok(()),
    }
}

/// A name of the caller's choosing, made short and printable for a message.
fn shown(name: &str) -> String {
    name.chars().take(64).flat_map(char::escape_default).collect()
}
