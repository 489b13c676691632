//! What a token means.

use std::{borrow::Cow, collections::BTreeMap};

use serde::de::IgnoredAny;

use super::lexer::MAX_TOKEN;
use crate::credits;

/// Ids, codes and statuses go into the ledger, so they are kept short.
const MAX_NAME: usize = 256;

/// A key, decoded far enough to compare it with names made of ASCII letters.
pub fn key(token: &[u8]) -> Cow<'_, [u8]> {
    let written = &token[1..token.len() - 1];
    // Only an escape of this form can stand for a letter.
    if written.windows(4).any(|window| window == b"\\u00") {
        return Cow::Owned(text(token).unwrap_or_default().into_bytes());
    }
    Cow::Borrowed(written)
}

pub fn text(token: &[u8]) -> Option<String> {
    serde_json::from_slice(whole(token)?).ok()
}

pub fn name(token: &[u8]) -> Option<String> {
    text(token).filter(|name| name.len() <= MAX_NAME)
}

pub fn boolean(token: &[u8]) -> Option<bool> {
    match token {
        b"true" => Some(true),
        b"false" => Some(false),
        _ => None,
    }
}

/// A number from 0 to [`credits::MAX`], rounded up. An `f64` holds every integer in that range.
pub fn count(token: &[u8]) -> Option<u64> {
    let number: f64 = str::from_utf8(whole(token)?).ok()?.parse().ok()?;
    (0.0..=credits::MAX as f64).contains(&number).then(|| number.ceil() as u64)
}

/// Whether a map link's description is the JSON text that marks a post of a media profile.
pub fn describes_media(token: &[u8]) -> bool {
    // One too long to check is taken at its opening: the doubt is resolved towards the higher price.
    token.starts_with(b"\"{")
        && (whole(token).is_none()
            || text(token)
                .and_then(|text| serde_json::from_str::<BTreeMap<String, IgnoredAny>>(&text).ok())
                .is_some_and(|post| ["date", "type", "media"].into_iter().all(|key| post.contains_key(key))))
}

/// A long token arrives whole or cut, as the chunks fall. It must mean the same either way.
pub fn whole(token: &[u8]) -> Option<&[u8]> {
    (token.len() <= MAX_TOKEN).then_some(token)
}
