//! What a request's scrape options ask of each page, and what a page then costs.

use std::time::Duration;

use serde_json::Value;

use super::team::Surcharges;

/// An X page costs this much more; so does a provider's page, at the one price that Firecrawl has published.
pub const PREMIUM: u64 = 29;
/// One threat scan of one URL.
pub const SCAN: u64 = 2;
/// What a FIRE-1 run costs here. The real one is billed by model cost.
const FIRE_1: u64 = 150;

#[derive(Debug)]
pub struct PageOptions {
    pub formats: Vec<String>,
    /// How many pages of a PDF are read; `None` if it is returned unparsed, and `u64::MAX` for no cap.
    pub pdf_cap: Option<u64>,
    pub lockdown: bool,
    pub checks_injection: bool,
    pub scans_threats: bool,
    pub fire_1: bool,
    pub timeout: Duration,
    /// The JSON schema to fill in.
    pub schema: Value,
    /// An ordinary page's price, without scans.
    base: u64,
    further_pdf_page: u64,
}

impl PageOptions {
    /// `options` must have passed validation. `zero_retention` comes from elsewhere in some requests.
    pub fn read(options: &Value, zero_retention: bool, hidden: &Surcharges) -> Self {
        let formats = &options["formats"];
        let has = |name| named(formats, name);
        let json_mode = |tracking: &Value| named(&tracking["modes"], "json");
        let json = has("json")
            || has("extract")
            || json_mode(&options["changeTrackingOptions"])
            || list(formats).iter().any(json_mode);
        let lockdown = options["lockdown"] == true || hidden.lockdown;
        let redacts = options["redactPII"] == true || options["redactPII"].is_object();
        let checks_injection = list(formats).iter().chain([options]).any(|place| place["checkPromptInjection"] == true);
        let fire_1 =
            [options, &options["jsonOptions"], &options["extract"]].iter().any(|place| place["agent"].is_object());

        let extras =
            [has("question") || has("query"), has("highlights"), has("audio"), has("video"), redacts, checks_injection];
        let core = if has("deterministicJson") { 10 } else { 1 + 4 * u64::from(json) + 4 * u64::from(lockdown) };
        let base = core
            + 4 * extras.into_iter().map(u64::from).sum::<u64>()
            + u64::from((zero_retention || hidden.zero_data_retention) && !lockdown)
            + FIRE_1 * u64::from(fire_1)
            + hidden.per_page;

        let parsers = &options["parsers"];
        let parses = options["parsePDF"] != false && (parsers.is_null() || named(parsers, "pdf"));
        // Only the first object counts, even if it names no cap and a later one does.
        let first = list(parsers).iter().find(|parser| parser["type"] == "pdf");
        let cap = first.and_then(|parser| count(&parser["maxPages"])).unwrap_or(u64::MAX);
        let mut schemas = list(formats).iter().chain([&options["jsonOptions"], &options["extract"]]);
        Self {
            formats: match formats.as_array() {
                Some(formats) => formats.iter().map(|format| entry(format).to_owned()).collect(),
                None => vec!["markdown".into()],
            },
            pdf_cap: parses.then_some(cap),
            lockdown,
            checks_injection,
            scans_threats: scans_threats(options, hidden),
            fire_1,
            timeout: timeout(options),
            schema: schemas.find_map(|place| place.get("schema")).cloned().unwrap_or_default(),
            base,
            further_pdf_page: if redacts { 5 } else { 1 },
        }
    }

    /// A returned document's price, without scans.
    pub fn price(&self, pdf_pages: u64, premium: bool) -> u64 {
        self.base + pdf_pages.saturating_sub(1) * self.further_pdf_page + PREMIUM * u64::from(premium)
    }

    /// Whether an X page costs more than the longest PDF that these options let through.
    pub fn premium_is_dearest(&self) -> bool {
        self.pdf_cap.is_none_or(|cap| (cap - 1).saturating_mul(self.further_pdf_page) < PREMIUM)
    }
}

pub fn scans_threats(options: &Value, hidden: &Surcharges) -> bool {
    options["threatProtection"]["mode"].as_str().map_or(hidden.threat_protection, |mode| mode == "normal")
}

pub fn timeout(options: &Value) -> Duration {
    Duration::from_millis(count(&options["timeout"]).unwrap_or(60_000))
}

/// A number as a count: rounded up, and never below zero.
pub fn count(value: &Value) -> Option<u64> {
    value.as_f64().map(|number| number.ceil() as u64)
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The name of a format, parser or source, written as a string or as `{"type": name}`.
pub fn entry(value: &Value) -> &str {
    text(value.get("type").unwrap_or(value))
}

pub fn named(entries: &Value, name: &str) -> bool {
    list(entries).iter().any(|value| entry(value) == name)
}
