//! Reading the scrape options, which apply to each page of a call.

use serde_json::{Value, json};

use super::Invalid;
use super::json::{self, Object};
use super::plan::{Page, Pdf};
use super::prices::{Fields, Price};
use super::reader::{Reader, refuse_internal};
use crate::firecrawl::Version;

const MOST_PDF_PAGES: u64 = 10_000;

impl Reader<'_> {
    pub(super) fn page_fields(&self) -> Fields {
        match self.version {
            Version::V1 => Fields::PageV1,
            Version::V2 => Fields::PageV2,
        }
    }

    /// Reads the options under `scrapeOptions`.
    pub(super) fn nested_page(&mut self, body: &mut Object, scrapes: bool) -> Result<Page, Invalid> {
        let mut absent = Object::new();
        let options = match body.get_mut("scrapeOptions") {
            Some(options) => options.as_object_mut().ok_or_else(|| json::must_be("scrapeOptions", "an object"))?,
            None => &mut absent,
        };
        self.check_fields(options, "scrapeOptions.", &[Fields::Page, self.page_fields()])?;
        self.page(options, scrapes)
    }

    pub(super) fn page(&mut self, options: &mut Object, scrapes: bool) -> Result<Page, Invalid> {
        let mut page = Page {
            lockdown: json::is_on(options, "lockdown")?,
            checks_injection: json::is_on(options, "checkPromptInjection")?,
            zero_data_retention: json::is_on(options, "zeroDataRetention")?,
            scans: scans(options)?,
            redacts: match options.get("redactPII") {
                None => false,
                Some(Value::Bool(redacts)) => *redacts,
                Some(Value::Object(_)) => true,
                Some(_) => return Err(json::must_be("redactPII", "true, false or an object")),
            },
            ..Page::default()
        };
        for format in json::list(options, "formats")?.unwrap_or_default() {
            self.format(format, &mut page)?;
        }
        match self.version {
            Version::V1 => self.v1_options(options, &mut page, scrapes)?,
            Version::V2 if scrapes => page.pdf = self.parsers(options)?,
            Version::V2 => {}
        }
        page.formats = self.notes.formats.iter().map(|(_, credits)| credits).sum();
        Ok(page)
    }

    fn format(&mut self, format: &Value, page: &mut Page) -> Result<(), Invalid> {
        let (name, settings) = json::entry(format, "formats")?;
        if let Some(settings) = settings {
            if self.version == Version::V1 {
                return Err(json::must_be("formats", "an array of strings in v1"));
            }
            self.check_fields(settings, "formats.", &[Fields::Format])?;
            self.format_settings(settings, page)?;
        }
        let (item, credits) = match name {
            "json" | "extract" => ("json", self.prices.of(Price::Json)),
            "question" | "query" => ("question", self.prices.of(Price::Question)),
            "deterministicJson" => (name, self.prices.of(Price::DeterministicJson)),
            "highlights" => (name, self.prices.of(Price::Highlights)),
            "audio" => (name, self.prices.of(Price::Audio)),
            "video" => (name, self.prices.of(Price::Video)),
            _ => match self.prices.other_format(name) {
                Some(credits) => (name, credits),
                None if self.prices.knows(Fields::FreeFormats, name) => return Ok(()),
                None => {
                    self.unknown("formats.", name);
                    return Ok(());
                }
            },
        };
        self.charge_once(item, credits);
        Ok(())
    }

    /// The settings of a format: inside its entry in v2, beside `formats` in v1.
    fn format_settings(&mut self, settings: &Object, page: &mut Page) -> Result<(), Invalid> {
        page.checks_injection |= json::is_on(settings, "checkPromptInjection")?;
        for mode in json::texts(settings, "modes")? {
            match mode {
                "json" => self.charge_once("json", self.prices.of(Price::Json)),
                "git-diff" => {}
                _ => self.unknown("modes.", mode),
            }
        }
        Ok(())
    }

    fn charge_once(&mut self, item: &str, credits: u64) {
        if !self.notes.formats.iter().any(|(charged, _)| charged == item) {
            self.notes.formats.push((item.to_owned(), credits));
        }
    }

    fn v1_options(&mut self, options: &Object, page: &mut Page, scrapes: bool) -> Result<(), Invalid> {
        for key in ["jsonOptions", "extract", "changeTrackingOptions"] {
            let Some(settings) = json::nested(options, key)? else { continue };
            refuse_internal(settings)?;
            self.format_settings(settings, page)?;
            if settings.contains_key("agent") {
                self.fire_1(&format!("{key}.agent"));
            }
        }
        if json::flag(options, "parsePDF")? != Some(false) && scrapes {
            let remedy = "v1 can't cap the pages of a PDF. Use v2, or send parsePDF false to get PDFs as base64";
            self.unbounded("parsePDF", remedy);
        }
        Ok(())
    }

    pub(super) fn fire_1(&mut self, field: &str) {
        self.notes.bills_failures = true;
        self.unbounded(field, "FIRE-1 is billed by model cost. Remove it, or call /v2/agent with maxCredits");
    }

    /// Leaves at most one PDF entry, since Firecrawl reads the cap from the first PDF object and ignores the rest.
    fn parsers(&mut self, options: &mut Object) -> Result<Pdf, Invalid> {
        let Some(parsers) = options.get_mut("parsers") else { return Ok(Pdf::Open) };
        let parsers = parsers.as_array_mut().ok_or_else(|| json::must_be("parsers", "an array"))?;
        let (mut place, mut chosen) = (None, None);
        for parser in std::mem::take(parsers) {
            let (name, settings) = json::entry(&parser, "parsers")?;
            if let Some(settings) = settings {
                self.check_fields(settings, "parsers.", &[Fields::Parser])?;
            }
            if name == "pdf" {
                place.get_or_insert(parsers.len());
                if let (Value::Object(settings), None) = (parser, &chosen) {
                    chosen = Some(settings);
                }
                continue;
            }
            if !self.prices.knows(Fields::FreeParsers, name) {
                self.unknown("parsers.", name);
            }
            parsers.push(parser);
        }
        let Some(place) = place else { return Ok(Pdf::Flat) };
        let cap = chosen.as_mut().map_or(Ok(None), |settings| json::whole(settings, "maxPages", 1..=MOST_PDF_PAGES))?;
        parsers.insert(place, chosen.map_or_else(|| json!({"type": "pdf"}), Value::Object));
        Ok(cap.map_or(Pdf::Open, Pdf::Capped))
    }
}

/// Whether `threatProtection` bills scans. With no mode stated, the account's own applies, which may be `normal`.
pub(super) fn scans(object: &Object) -> Result<bool, Invalid> {
    let Some(policy) = json::nested(object, "threatProtection")? else { return Ok(false) };
    Ok(!matches!(json::text(policy, "mode")?, Some("off" | "zscaler" | "manual-only")))
}
