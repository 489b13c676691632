//! What a search or a map finds, and what that costs.

use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::price::{PageOptions, SCAN, count, list, named, scans_threats, text};
use super::team::Surcharges;
use super::web::{self, Page};

/// The fee for search results, which come in tens.
pub fn results_fee(results: u64, zero_retention: bool) -> u64 {
    results.div_ceil(10) * if zero_retention { 10 } else { 2 }
}

pub struct Search {
    pub sources: Vec<&'static str>,
    /// Results from each source.
    pub limit: u64,
    /// Present if the results are scraped.
    pub options: Option<Arc<PageOptions>>,
    site: Url,
    zero_retention: bool,
    scans_threats: bool,
}

impl Search {
    pub fn read(body: &Value, v1: bool, hidden: &Surcharges) -> Self {
        let zero_retention = named(&body["enterprise"], "zdr") || hidden.search_zero_data_retention;
        let mut options =
            PageOptions::read(&body["scrapeOptions"], zero_retention || named(&body["enterprise"], "anon"), hidden);
        let scrapes = !list(&body["scrapeOptions"]["formats"]).is_empty();
        options.scans_threats |= scans_threats(body, hidden);
        let asked = |source: &&str| body.get("sources").map_or(*source == "web", |sources| named(sources, source));
        let in_query = text(&body["query"]).split_whitespace().filter(|word| word.starts_with("http"));
        Self {
            sources: ["web", "news", "images"].into_iter().filter(asked).collect(),
            limit: count(&body["limit"]).unwrap_or(if v1 { 5 } else { 10 }),
            site: in_query.chain(["https://example.com"]).find_map(web::parse).expect("the last one is valid"),
            zero_retention,
            scans_threats: !scrapes && scans_threats(body, hidden),
            options: scrapes.then(|| Arc::new(options)),
        }
    }

    pub fn results(&self) -> u64 {
        self.limit * self.sources.len() as u64
    }

    /// Everything but the scraped pages, which pay for their own scans.
    pub fn fee(&self, worst: bool) -> u64 {
        let scans = u64::from(self.scans_threats) * self.results() * if worst { 2 } else { 1 };
        results_fee(self.results(), self.zero_retention) + scans * SCAN
    }

    pub fn result(&self, index: u64, worst: bool) -> (Url, Option<Page>) {
        let mut url = web::child(&self.site, index);
        if worst && self.options.as_ref().is_some_and(|options| options.premium_is_dearest()) {
            url = web::parse(&format!("https://x.com/user{index}")).expect("a valid URL");
        } else if !worst && web::is_premium(&self.site) {
            url.set_path(&format!("/user{index}"));
        }
        let page = self.options.as_ref().map(|options| Page::visit(url.as_str(), options, worst));
        (url, page)
    }
}

pub struct Map {
    pub url: Url,
    pub links: u64,
    pub media: bool,
    pub credits: u64,
}

impl Map {
    pub fn read(body: &Value, v1: bool, hidden: &Surcharges, worst: bool) -> Self {
        let url = web::url_of(body);
        let limit = body["limit"].as_f64().map_or(5000, |limit| limit as u64);
        let links = limit.min(if worst { web::most_pages(&url) } else { web::site_size(&url) });
        let media = !v1 && web::is_media_profile(&url);
        let credits = if media { links } else { 1 } + u64::from(scans_threats(body, hidden)) * links * SCAN;
        Self { url, links, media, credits }
    }
}
