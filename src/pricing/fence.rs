//! Keeping a crawl off the hosts whose pages cost more.
//!
//! The fence is a pattern in `excludePaths`, which sees hosts only with `regexOnFullURL`. That changes what the
//! caller's own patterns are matched against, so each is translated from paths to whole URLs. The result must be
//! valid in both JavaScript and Rust, which rules out look-around.

use std::fmt::Write;

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};
use serde_json::Value;

use super::Invalid;
use super::json::{self, Object};

/// Beyond these sizes patterns are left alone, which bounds the work.
const MOST_PATTERNS: usize = 99;
const LONGEST_PATTERN: usize = 256;
const LONGEST_TRANSLATION: usize = 2000;
const DEEPEST_PATTERN: u32 = 16;

const UP_TO_PATH: &str = "^https?://[^/]+/";
const PATH_CHARACTER: &str = "[^?#]";
const PATH_END: &str = "(?:[?#]|$)";

/// The pattern for URLs on these hosts and their subdomains.
pub(super) fn pattern<'a>(hosts: impl Iterator<Item = &'a String>) -> String {
    let hosts: Vec<_> = hosts.map(|host| host.replace('.', r"\.")).collect();
    format!(r"^https?://([^/?#]*@)?([^/?#]*\.)?({})\.?(:[0-9]+)?([/?#]|$)", hosts.join("|"))
}

/// The fields to write so that the crawl is fenced and otherwise does the same; `None` if that can't be done.
pub(super) fn edits(body: &Object, fence: &str) -> Result<Option<Vec<(&'static str, Value)>>, Invalid> {
    let (includes, mut excludes) = (json::texts(body, "includePaths")?, json::texts(body, "excludePaths")?);
    let leaves_site = json::is_on(body, "allowExternalLinks")? | json::is_on(body, "allowSubdomains")?;
    // The fence goes first: Firecrawl's fallback filter ignores a list that starts with an empty pattern.
    if json::is_on(body, "regexOnFullURL")? {
        if excludes.first() == Some(&fence) {
            return Ok(Some(Vec::new()));
        }
        excludes.insert(0, fence);
        return Ok(Some(vec![("excludePaths", excludes.into())]));
    }
    // Off the site, exclusions already see the whole URL. No single pattern means both things.
    if leaves_site && !excludes.is_empty() {
        return Ok(None);
    }
    let translate = |patterns: &[&str]| -> Option<Vec<String>> {
        (patterns.len() <= MOST_PATTERNS).then(|| patterns.iter().map(|pattern| for_whole_url(pattern)).collect())?
    };
    Ok(translate(&includes).zip(translate(&excludes)).map(|(includes, mut excludes)| {
        excludes.insert(0, fence.to_owned());
        let mut edits = vec![("regexOnFullURL", true.into()), ("excludePaths", excludes.into())];
        edits.extend((!includes.is_empty()).then(|| ("includePaths", includes.into())));
        edits
    }))
}

/// A pattern that matches a URL exactly when `pattern` matches its path.
fn for_whole_url(pattern: &str) -> Option<String> {
    if pattern.trim().is_empty() {
        return Some(pattern.to_owned());
    }
    if pattern.len() > LONGEST_PATTERN {
        return None;
    }
    let hir =
        ParserBuilder::new().unicode(false).utf8(false).nest_limit(DEEPEST_PATTERN).build().parse(pattern).ok()?;
    if !is_translatable(&hir, true) {
        return None;
    }
    // A match is empty at the path's start, begins with its leading slash, or begins after it.
    let rest = if matches_before_slash(&hir) {
        Some(String::new())
    } else {
        either([after_slash(&hir), inside(&hir).map(|text| format!("{PATH_CHARACTER}*{text}"))])
    };
    // No URL starts with a slash, so that pattern stands for one that no path matches.
    let whole = rest.map_or_else(|| "^/".to_owned(), |rest| format!("{UP_TO_PATH}{rest}"));
    (whole.len() <= LONGEST_TRANSLATION).then_some(whole)
}

/// The translation of `$` consumes a character, so nothing may follow it.
fn is_translatable(hir: &Hir, is_last: bool) -> bool {
    match hir.kind() {
        HirKind::Empty | HirKind::Literal(_) | HirKind::Class(Class::Bytes(_)) => true,
        HirKind::Class(Class::Unicode(class)) => class.is_ascii(),
        HirKind::Look(look) => matches!(look, Look::Start | Look::WordAscii) || (*look == Look::End && is_last),
        HirKind::Repetition(repetition) => is_translatable(&repetition.sub, is_last && repetition.max == Some(1)),
        HirKind::Capture(capture) => is_translatable(&capture.sub, is_last),
        HirKind::Alternation(branches) => branches.iter().all(|branch| is_translatable(branch, is_last)),
        HirKind::Concat(parts) => {
            parts.iter().enumerate().all(|(index, part)| is_translatable(part, is_last && index + 1 == parts.len()))
        }
    }
}

/// Whether `hir` matches the empty text before a path's leading slash.
fn matches_before_slash(hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Empty => true,
        HirKind::Literal(_) | HirKind::Class(_) => false,
        HirKind::Look(look) => *look == Look::Start,
        HirKind::Repetition(repetition) => repetition.min == 0 || matches_before_slash(&repetition.sub),
        HirKind::Capture(capture) => matches_before_slash(&capture.sub),
        HirKind::Alternation(branches) => branches.iter().any(matches_before_slash),
        HirKind::Concat(parts) => parts.iter().all(matches_before_slash),
    }
}

/// What `hir` has left to match once it has taken a path's leading slash; `None` if it can't take it.
fn after_slash(hir: &Hir) -> Option<String> {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => None,
        HirKind::Literal(literal) => text(literal.0.strip_prefix(b"/")?),
        HirKind::Class(class) => members(class).contains(&b'/').then(String::new),
        HirKind::Repetition(Repetition { min, max, sub, .. }) => {
            let min = if matches_before_slash(sub) { 0 } else { min.saturating_sub(1) };
            Some(after_slash(sub)? + &repeated(sub, min, max.map(|max| max.saturating_sub(1)))?)
        }
        HirKind::Capture(capture) => after_slash(&capture.sub),
        HirKind::Alternation(branches) => either(branches.iter().map(after_slash)),
        HirKind::Concat(parts) => {
            let last = parts.iter().position(|part| !matches_before_slash(part)).unwrap_or(parts.len() - 1);
            either((0..=last).map(|first| Some(after_slash(&parts[first])? + &sequence(&parts[first + 1..])?)))
        }
    }
}

/// `hir`, for use after the leading slash and never reaching past the path; `None` if it can't match there.
fn inside(hir: &Hir) -> Option<String> {
    match hir.kind() {
        HirKind::Empty => Some(String::new()),
        HirKind::Literal(literal) => text(&literal.0),
        HirKind::Class(class) => one_of(&members(class)),
        HirKind::Look(Look::End) => Some(PATH_END.into()),
        HirKind::Look(Look::WordAscii) => Some(r"\b".into()),
        HirKind::Look(_) => None,
        HirKind::Repetition(repetition) => repeated(&repetition.sub, repetition.min, repetition.max),
        HirKind::Capture(capture) => inside(&capture.sub),
        HirKind::Alternation(branches) => either(branches.iter().map(inside)),
        HirKind::Concat(parts) => sequence(parts),
    }
}

fn sequence(parts: &[Hir]) -> Option<String> {
    parts.iter().map(inside).collect()
}

fn either(branches: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let mut branches: Vec<String> = branches.into_iter().flatten().collect();
    if branches.len() > 1 { Some(format!("(?:{})", branches.join("|"))) } else { branches.pop() }
}

fn repeated(sub: &Hir, min: u32, max: Option<u32>) -> Option<String> {
    let Some(once) = inside(sub).filter(|_| max != Some(0)) else { return (min == 0).then(String::new) };
    let once = if matches!(sub.kind(), HirKind::Class(_)) { once } else { format!("(?:{once})") };
    Some(match (min, max) {
        (0, None) => format!("{once}*"),
        (_, None) => format!("{once}{{{min},}}"),
        (_, Some(max)) => format!("{once}{{{min},{max}}}"),
    })
}

/// Firecrawl matches against parsed URLs, in whose paths everything else is percent-encoded.
fn is_in_paths(byte: &u8) -> bool {
    byte.is_ascii_graphic() && !b"?#".contains(byte)
}

fn members(class: &Class) -> Vec<u8> {
    let bytes = match class {
        Class::Bytes(bytes) => Some(bytes.clone()),
        Class::Unicode(characters) => characters.to_byte_class(),
    };
    let ranges = bytes.iter().flat_map(|bytes| bytes.iter());
    ranges.flat_map(|range| range.start()..=range.end()).filter(is_in_paths).collect()
}

fn text(bytes: &[u8]) -> Option<String> {
    let escaped = |&byte: &u8| format!("{}{}", if br"\.+*()|[]{}^$".contains(&byte) { "\\" } else { "" }, byte as char);
    bytes.iter().all(is_in_paths).then(|| bytes.iter().map(escaped).collect())
}

fn one_of(members: &[u8]) -> Option<String> {
    if members.len() == (0..=u8::MAX).filter(is_in_paths).count() {
        return Some(PATH_CHARACTER.into());
    }
    // Hexadecimal is the one spelling of punctuation in a class that both dialects read alike.
    let spelled =
        |byte: u8| if byte.is_ascii_alphanumeric() { (byte as char).into() } else { format!(r"\x{byte:02x}") };
    let mut class = String::new();
    for run in members.chunk_by(|before, after| before + 1 == *after) {
        class += &spelled(run[0]);
        if let [_, .., last] = run {
            let _ = write!(class, "-{}", spelled(*last));
        }
    }
    (!class.is_empty()).then(|| format!("[{class}]"))
}
