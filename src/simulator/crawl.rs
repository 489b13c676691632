//! Which pages a crawl visits.

use std::sync::Arc;

use regex::Regex;
use serde_json::Value;
use url::Url;

use super::price::{PageOptions, count, list, text};
use super::team::Surcharges;
use super::web::{self, PROVIDER_HOSTS, Page, X_HOSTS};

/// Up to 20 sitemap jobs and the start-up job race the pages for the limit.
const SITEMAP_WORKERS: u64 = 21;

pub struct Crawl {
    pub options: Arc<PageOptions>,
    pub limit: u64,
    pub concurrency: Option<u64>,
    source: String,
    start: Url,
    sitemap: bool,
    external: bool,
    full_url: bool,
    include: Vec<Regex>,
    exclude: Vec<Regex>,
}

impl Crawl {
    pub fn read(body: &Value, hidden: &Surcharges) -> Self {
        // Firecrawl drops a pattern that it can't compile, and says nothing.
        let patterns =
            |key: &str| list(&body[key]).iter().filter_map(|pattern| Regex::new(text(pattern)).ok()).collect();
        Self {
            options: Arc::new(PageOptions::read(&body["scrapeOptions"], body["zeroDataRetention"] == true, hidden)),
            limit: count(&body["limit"]).unwrap_or(10_000),
            concurrency: count(&body["maxConcurrency"]),
            source: text(&body["url"]).into(),
            start: web::url_of(body),
            sitemap: body["sitemap"] != "skip" && body["ignoreSitemap"] != true,
            // A prompt lets a model choose whatever the body leaves out.
            external: body["allowExternalLinks"].as_bool().unwrap_or(body["prompt"].is_string()),
            full_url: body["regexOnFullURL"] == true,
            include: patterns("includePaths"),
            exclude: patterns("excludePaths"),
        }
    }

    /// Pages fetched when every worker admits one URL too many.
    pub fn pages_in_worst_race(&self) -> u64 {
        let Some(rest) = self.limit.checked_sub(1) else { return 1 };
        let racers =
            rest.min(self.concurrency.unwrap_or(u64::MAX)).saturating_add(u64::from(self.sitemap) * SITEMAP_WORKERS);
        rest.saturating_add(racers).max(1)
    }

    fn matches(&self, patterns: &[Regex], url: &Url) -> bool {
        patterns.iter().any(|pattern| pattern.is_match(if self.full_url { url.as_str() } else { url.path() }))
    }

    /// An X or provider page that slips past `excludePaths`, in any spelling. Any site may redirect to X; providers
    /// are reached only through external links or from their own site.
    fn premium_leak(&self) -> Option<Url> {
        let providers = PROVIDER_HOSTS.iter().filter(|_| self.external || web::is_provider(&self.start));
        let spellings = ["https://HOST", "https://www.HOST", "http://HOST", "https://me@HOST", "https://HOST:8443"];
        let sites = X_HOSTS.iter().chain(providers).flat_map(|host| spellings.map(|site| site.replace("HOST", host)));
        sites
            .flat_map(|site| ["firecrawl", "a/status/1"].map(|path| format!("{site}/{path}")))
            .filter_map(|url| web::parse(&url))
            .find(|url| !self.matches(&self.exclude, url))
    }

    /// The first page of the dearest possible crawl, and each page after it.
    pub fn dearest_pages(&self) -> (Page, Page) {
        let visit = |url: &str| Page::visit(url, &self.options, true);
        let start = visit(&self.source);
        let mut further = match self.premium_leak().filter(|_| self.options.premium_is_dearest()) {
            Some(url) => url,
            None if web::is_provider(&self.start) => web::parse("https://example.com/").expect("a valid URL"),
            None => web::child(&self.start, 1),
        };
        further.set_query(self.start.query());
        let further = visit(further.as_str());
        let outdone = self.pages_in_worst_race() > 1 && further.credits > start.credits;
        (if outdone { further.clone() } else { start }, further)
    }

    pub fn pages(&self, worst: bool, overshoot: bool) -> Vec<Page> {
        let mut slots = if worst || overshoot { self.pages_in_worst_race() } else { self.limit.max(1) }
            .min(web::most_pages(&self.start));
        if worst {
            let (first, further) = self.dearest_pages();
            return std::iter::once(first).chain(std::iter::repeat_n(further, slots as usize - 1)).collect();
        }
        let mut pages = vec![Page::visit(&self.source, &self.options, false)];
        slots = if pages[0].failure.is_some() { 0 } else { slots - 1 };
        let allowed = |url: &Url| {
            !self.matches(&self.exclude, url) && (self.include.is_empty() || self.matches(&self.include, url))
        };
        for url in (1..web::site_size(&self.start)).map(|index| self.link(index)).filter(allowed) {
            if slots == 0 {
                break;
            }
            let page = Page::visit(url.as_str(), &self.options, false);
            // A failed page gives its slot back.
            slots -= u64::from(page.failure.is_none());
            pages.push(page);
        }
        pages
    }

    fn link(&self, index: u64) -> Url {
        let parameter = |name| web::parameter::<String>(&self.start, name);
        let host = parameter("redirect")
            .or_else(|| parameter("links_to").filter(|_| self.external && index.is_multiple_of(2)))
            .or_else(|| self.start.host_str().filter(|_| web::is_premium(&self.start)).map(str::to_owned));
        let elsewhere = host.and_then(|host| web::parse(&format!("https://{host}/user{index}")));
        let mut url = elsewhere.unwrap_or_else(|| web::child(&self.start, index));
        url.set_query(self.start.query());
        if web::parameter(&self.start, "fail_every").is_some_and(|every| index.is_multiple_of(every)) {
            url.query_pairs_mut().append_pair("fail", if self.options.lockdown { "cache" } else { "timeout" });
        }
        url
    }
}
