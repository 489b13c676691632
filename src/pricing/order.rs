//! Reading a request of each kind into a plan.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::json::{self, Object};
use super::page::scans;
use super::plan::{Crawl, Fence, Page, Plan, Work};
use super::prices::{Fields, Hosts, Prices};
use super::reader::{Notes, Reader, refuse_internal};
use super::target::Target;
use super::{Invalid, fence};
use crate::credits;
use crate::firecrawl::{Endpoint, Version};

const LONGEST_TIMEOUT_MS: u64 = 3_600_000;
/// Firecrawl forgets how many pages a crawl has admitted after a day.
const PAGE_COUNT_LIFE_SECONDS: f64 = 86_400.0;
pub(super) const MOST_RESULTS: u64 = 100;
pub(super) const LONGEST_BROWSER_SECONDS: u64 = 3600;

/// A request, read once into a function from its open limits to its cost.
pub struct Order {
    pub(super) endpoint: Endpoint,
    pub(super) version: Version,
    pub(super) body: Object,
    pub(super) prices: Arc<Prices>,
    pub(super) plan: Plan,
    pub(super) notes: Notes,
}

impl Order {
    /// For a parse, `body` is the `options` part. For a search by GET, it is the query's parameters.
    pub fn new(
        endpoint: Endpoint,
        version: Version,
        mut body: Map<String, Value>,
        prices: &Arc<Prices>,
    ) -> Result<Order, Invalid> {
        let mut reader = Reader { prices, version, notes: Notes::default() };
        let plan = match endpoint {
            Endpoint::Scrape => reader.scrape(&mut body),
            Endpoint::Parse => reader.parse(&mut body),
            Endpoint::BatchScrape => reader.batch(&mut body),
            Endpoint::Map => reader.map(&mut body),
            Endpoint::Search => reader.search(&mut body),
            Endpoint::DeveloperSearch => reader.developer_search(&mut body),
            Endpoint::Crawl => reader.crawl(&mut body),
            Endpoint::Agent => reader.agent(&mut body),
            Endpoint::Extract => reader.uncapped(endpoint, Work::Extract, &mut body),
            Endpoint::DeepResearch | Endpoint::Llmstxt => reader.uncapped(endpoint, Work::Research, &mut body),
            Endpoint::Browser | Endpoint::Interact => reader.uncapped(endpoint, Work::Session, &mut body),
        }?;
        Ok(Order { endpoint, version, body, prices: Arc::clone(prices), plan, notes: reader.notes })
    }

    pub fn endpoint(&self) -> Endpoint {
        self.endpoint
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// The target's host, or the first one's: lower case, at most 253 bytes.
    pub fn host(&self) -> Option<&str> {
        self.notes.host.as_deref()
    }

    /// The request's own timeout, at most an hour. For a crawl or batch it is that of one page.
    pub fn timeout_ms(&self) -> Option<u64> {
        let timeout = match self.endpoint {
            Endpoint::Crawl => self.body.get("scrapeOptions")?.get("timeout"),
            _ => self.body.get("timeout"),
        };
        let unit_ms = if self.endpoint == Endpoint::Interact { 1000.0 } else { 1.0 };
        let timeout = timeout?.as_f64().filter(|timeout| *timeout > 0.0)?;
        Some(((timeout * unit_ms).ceil() as u64).min(LONGEST_TIMEOUT_MS))
    }
}

impl Reader<'_> {
    fn target(&mut self, body: &Object) -> Result<Target, Invalid> {
        let target = json::text(body, "url")?.and_then(Target::parse);
        let target = target.ok_or_else(|| json::must_be("url", "an http or https address"))?;
        self.notes.host = Some(target.ledger_host());
        Ok(target)
    }

    /// The host of a call whose price doesn't depend on it.
    fn note_host(&mut self, body: &Object) {
        let url = body.get("url").or_else(|| body.get("urls")?.get(0));
        self.notes.host = url.and_then(Value::as_str).and_then(Target::parse).map(|target| target.ledger_host());
    }

    fn check_provider(&mut self, target: &Target, field: &str) {
        if target.is_under(Hosts::Provider, self.prices) {
            self.unbounded(field, "A data provider serves this host, at a price of its own. Leave the host out");
        }
    }

    fn top_level_page(&mut self, body: &mut Object, own: Fields) -> Result<Page, Invalid> {
        self.check_fields(body, "", &[own, Fields::Everywhere, Fields::Page, self.page_fields()])?;
        self.page(body, true)
    }

    fn scrape(&mut self, body: &mut Object) -> Result<Plan, Invalid> {
        let (mut on_x, mut is_document) = (0, false);
        if self.version == Version::V1 && body.contains_key("agent") {
            self.fire_1("agent");
        }
        let calls_providers = body.contains_key("alexandria");
        if calls_providers {
            self.notes.bills_failures = true;
            self.unbounded("alexandria", "Providers set their own prices. Scrape a url instead");
        }
        if !calls_providers || body.contains_key("url") {
            let target = self.target(body)?;
            self.check_provider(&target, "url");
            (on_x, is_document) = (target.is_x(self.prices).into(), target.looks_like_pdf());
        }
        let page = self.top_level_page(body, Fields::Scrape)?;
        Ok(Plan { work: Work::Pages { ordinary: 1 - on_x, on_x, is_document }, page, limit: None })
    }

    fn parse(&mut self, body: &mut Object) -> Result<Plan, Invalid> {
        if body.contains_key("uploadRef") {
            return Err(Invalid("uploadRef is not supported. Send the file itself, as multipart form data.".into()));
        }
        let page = self.top_level_page(body, Fields::Everywhere)?;
        Ok(Plan { work: Work::Pages { ordinary: 1, on_x: 0, is_document: true }, page, limit: None })
    }

    fn batch(&mut self, body: &mut Object) -> Result<Plan, Invalid> {
        let (mut ordinary, mut on_x) = (0, 0);
        for url in json::texts(body, "urls")? {
            let Some(target) = Target::parse(url) else {
                ordinary += u64::from(Target::is_disputable(url));
                continue;
            };
            self.notes.host.get_or_insert_with(|| target.ledger_host());
            self.check_provider(&target, "urls");
            *(if target.is_x(self.prices) { &mut on_x } else { &mut ordinary }) += 1;
        }
        if ordinary + on_x == 0 {
            return Err(json::must_be("urls", "an array with at least one http or https address"));
        }
        let page = self.top_level_page(body, Fields::Batch)?;
        Ok(Plan { work: Work::Pages { ordinary, on_x, is_document: false }, page, limit: None })
    }

    fn map(&mut self, body: &mut Object) -> Result<Plan, Invalid> {
        self.check_fields(body, "", &[Fields::Map, Fields::Everywhere])?;
        let on_media_host = self.target(body)?.is_under(Hosts::Media, self.prices);
        let page = Page { scans: scans(body)?, ..Page::default() };
        Ok(Plan { work: Work::Map { on_media_host }, page, limit: json::whole(body, "limit", 1..=100_000)? })
    }

    fn search(&mut self, body: &mut Object) -> Result<Plan, Invalid> {
        let own = if self.version == Version::V2 { Fields::SearchV2 } else { Fields::Search };
        self.check_fields(body, "", &[Fields::Search, own, Fields::Everywhere])?;
        let scrapes = match body.get_mut("scrapeOptions").and_then(Value::as_object_mut) {
            // The ceiling must not rest on Firecrawl's default staying empty.
            Some(options) => *options.entry("formats").or_insert(Value::Array(Vec::new())) != Value::Array(Vec::new()),
            None => false,
        };
        let mut page = self.nested_page(body, scrapes)?;
        page.scans |= scans(body)?;
        let mut is_private = false;
        for mode in json::texts(body, "enterprise")? {
            match mode {
                "default" => {}
                "anon" | "zdr" => page.zero_data_retention = true,
                _ => self.unknown("enterprise.", mode),
            }
            is_private |= mode == "zdr";
        }
        let work = Work::Search { sources: self.sources(body)?, scrapes, is_private };
        Ok(Plan { work, page, limit: json::whole(body, "limit", 1..=MOST_RESULTS)? })
    }

    /// How many distinct sources give billed results.
    fn sources(&mut self, body: &Object) -> Result<u64, Invalid> {
        let mut asked = [("web", false), ("news", false), ("images", false)];
        for source in json::list(body, "sources")?.unwrap_or_default() {
            let (name, settings) = json::entry(source, "sources")?;
            if let Some(settings) = settings {
                self.check_fields(settings, "sources.", &[Fields::Source])?;
            }
            match asked.iter_mut().find(|(billed, _)| *billed == name) {
                Some((_, is_asked)) => *is_asked = true,
                None if self.prices.knows(Fields::FreeSources, name) => {}
                None => self.unknown("sources.", name),
            }
        }
        Ok(asked.iter().map(|(_, is_asked)| u64::from(*is_asked)).sum::<u64>().max(1))
    }

    fn developer_search(&mut self, body: &mut Object) -> Result<Plan, Invalid> {
        self.check_fields(body, "", &[Fields::DeveloperSearch, Fields::Everywhere])?;
        if let Some(k) = body.get("k").and_then(Value::as_str).and_then(|digits| digits.parse::<u64>().ok()) {
            body["k"] = k.into();
        }
        let limit = json::whole(body, "k", 1..=MOST_RESULTS)?;
        Ok(Plan { work: Work::DeveloperSearch, page: Page::default(), limit })
    }

    fn crawl(&mut self, body: &mut Object) -> Result<Plan, Invalid> {
        let own = if self.version == Version::V2 { Fields::CrawlV2 } else { Fields::CrawlV1 };
        self.check_fields(body, "", &[Fields::Crawl, own, Fields::Everywhere])?;
        let start = self.target(body)?;
        self.check_provider(&start, "url");
        let mut page = self.nested_page(body, true)?;
        page.zero_data_retention |= json::is_on(body, "zeroDataRetention")?;
        // A failed page gives its slot back, so `limit` doesn't bound what failures cost.
        for (is_on, field) in [
            (page.lockdown, "scrapeOptions.lockdown"),
            (page.scans, "scrapeOptions.threatProtection"),
            (page.checks_injection, "scrapeOptions.checkPromptInjection"),
        ] {
            if is_on {
                self.unbounded(field, "It bills failed pages, which limit doesn't count. Remove it, or map then batch");
            }
        }

        // Firecrawl takes any number here, and 2.5 admits a third page.
        let limit = json::amount(body, "limit")?.map(|limit| (limit.ceil() as u64).min(credits::MAX));
        if let Some(limit) = limit {
            body["limit"] = limit.into();
        }
        let delay = json::amount(body, "delay")?.unwrap_or(0.0).abs();
        let longest = Crawl::highest_limit((PAGE_COUNT_LIFE_SECONDS / delay) as u64);
        if limit.unwrap_or(1) > longest {
            self.unbounded("delay", "Firecrawl forgets a crawl's page count after a day. Lower delay or limit");
        }

        // A model writes the patterns of a crawl with a prompt, and the fence would shut out a start behind it.
        let is_open = json::text(body, "prompt")?.is_some()
            || [Hosts::X, Hosts::Provider].into_iter().any(|kind| start.is_under(kind, self.prices));
        let fence;
        (fence, self.notes.fence) = match fence::edits(body, &self.prices.fence)?.filter(|_| !is_open) {
            Some(edits) if edits.is_empty() => (Fence::Present, edits),
            Some(edits) => (Fence::Possible, edits),
            None => (Fence::Impossible, Vec::new()),
        };
        let crawl = Crawl {
            concurrency: json::whole(body, "maxConcurrency", 1..=credits::MAX)?,
            reads_sitemap: self.reads_sitemap(body)?,
            starts_on_x: start.is_x(self.prices),
            fence,
            longest,
        };
        Ok(Plan { work: Work::Crawl(crawl), page, limit })
    }

    fn reads_sitemap(&self, body: &Object) -> Result<Option<bool>, Invalid> {
        if self.version == Version::V1 {
            return Ok(json::flag(body, "ignoreSitemap")?.map(|ignores| !ignores));
        }
        match json::text(body, "sitemap")? {
            None => Ok(None),
            Some(mode @ ("include" | "only" | "skip")) => Ok(Some(mode != "skip")),
            Some(_) => Err(json::must_be("sitemap", "include, only or skip")),
        }
    }

    fn agent(&mut self, body: &mut Object) -> Result<Plan, Invalid> {
        for (is_on, field) in [(body.contains_key("exchange"), "exchange"), (scans(body)?, "threatProtection")] {
            if is_on {
                self.unbounded(field, "maxCredits may not cover it. Remove it");
            }
        }
        self.check_fields(body, "", &[Fields::Agent, Fields::Everywhere])?;
        self.note_host(body);
        // Firecrawl accepts 0, and may read it as no cap.
        let limit = match body.get("maxCredits").map(Value::as_f64) {
            None => None,
            Some(Some(most)) if most >= 1.0 => Some((most as u64).min(credits::MAX)),
            Some(_) => return Err(json::must_be("maxCredits", "a number, 1 or more")),
        };
        Ok(Plan { work: Work::Agent, page: Page::default(), limit })
    }

    /// A call that needs an allowance whatever its fields are.
    fn uncapped(&mut self, endpoint: Endpoint, work: Work, body: &mut Object) -> Result<Plan, Invalid> {
        refuse_internal(body)?;
        if let Some(options) = body.get("scrapeOptions").and_then(Value::as_object) {
            refuse_internal(options)?;
        }
        self.note_host(body);
        let remedy = match work {
            Work::Session => "A session is billed for as long as it lasts. Scrape with actions instead",
            _ => "Firecrawl offers no cap for it. Scrape with the json format, or call /v2/agent with maxCredits",
        };
        self.unbounded(endpoint.name(), remedy);
        let limit = match endpoint {
            Endpoint::Llmstxt => json::whole(body, "maxUrls", 1..=5000)?,
            Endpoint::DeepResearch => json::whole(body, "maxUrls", 1..=1000)?,
            Endpoint::Browser | Endpoint::Interact => json::whole(body, "ttl", 30..=LONGEST_BROWSER_SECONDS)?,
            _ => None,
        };
        Ok(Plan { work, page: Page::default(), limit })
    }
}
