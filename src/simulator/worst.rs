//! The most that a request could be billed, with no socket involved.

use std::sync::Arc;

use serde_json::Value;

use super::crawl::Crawl;
use super::job::task_fee;
use super::price::{PageOptions, count, scans_threats, text};
use super::route::{Route, Target};
use super::schema::validate;
use super::search::{Map, Search, results_fee};
use super::team::Surcharges;
use super::web::{self, Page};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorstCase {
    /// Firecrawl would refuse the request, for free.
    Rejected,
    /// Nothing in the request caps its cost.
    Unbounded,
    Credits(u64),
}

/// The most that POSTing `body` to `path` could cost a team with ample credits and no hidden surcharges.
/// For `/v2/parse`, pass the `options` part.
pub fn worst_case(path: &str, body: &Value) -> WorstCase {
    Surcharges::default().worst_case(path, body)
}

impl Surcharges {
    /// [`worst_case`] for a team with these surcharges.
    pub fn worst_case(&self, path: &str, body: &Value) -> WorstCase {
        match Target::of("POST", path) {
            Some(Target { route, v1, .. }) if validate(route, v1, body).is_ok() => {
                ceiling(route, v1, body, self).map_or(WorstCase::Unbounded, WorstCase::Credits)
            }
            _ => WorstCase::Rejected,
        }
    }
}

fn ceiling(route: Route, v1: bool, body: &Value, hidden: &Surcharges) -> Option<u64> {
    let options = Arc::new(PageOptions::read(body, body["zeroDataRetention"] == true, hidden));
    let named_page = |url: &str| {
        let page = Page::visit(url, &options, true);
        bounded(&page).filter(|_| !web::is_provider(&page.url))
    };
    match route {
        Route::Scrape if body.get("alexandria").is_some() => None,
        Route::Scrape => named_page(text(&body["url"])),
        Route::Parse => named_page("https://example.com/upload"),
        Route::Batch => web::batch_urls(body).0.into_iter().map(named_page).sum(),
        Route::Map => Some(Map::read(body, v1, hidden, true).credits),
        Route::Search => {
            let search = Search::read(body, v1, hidden);
            let page = search.result(1, true).1.as_ref().map_or(Some(0), bounded)?;
            Some(search.fee(true) + search.results() * page)
        }
        Route::DeveloperSearch => Some(results_fee(count(&body["k"]).unwrap_or(10), false)),
        Route::Crawl => crawl_ceiling(body, hidden),
        Route::Agent if count(&body["maxCredits"]) == Some(0) => None,
        Route::Agent if body.get("exchange").is_some() || scans_threats(body, hidden) => None,
        Route::Agent | Route::DeepResearch | Route::LlmsTxt => Some(task_fee(route, body, true)),
        // A session is billed for the time that it reports, whatever its `ttl`.
        Route::Extract | Route::Browser | Route::Interact => None,
        _ => Some(0),
    }
}

fn bounded(page: &Page) -> Option<u64> {
    let endless_pdf = page.pdf.is_some() && page.options.pdf_cap == Some(u64::MAX);
    (!endless_pdf && !page.options.fire_1).then_some(page.credits)
}

fn crawl_ceiling(body: &Value, hidden: &Surcharges) -> Option<u64> {
    let crawl = Crawl::read(body, hidden);
    let options = &crawl.options;
    // A failed page gives its slot back, so `limit` doesn't cap failures that have a fee.
    let failures_cost = options.lockdown || options.checks_injection || options.scans_threats;
    let model_picks_limit = body["prompt"].is_string() && body["limit"].is_null();
    let outlives_counter = body["delay"].as_f64().is_some_and(|delay| delay * crawl.limit as f64 >= 86_400.);
    if failures_cost || model_picks_limit || outlives_counter || web::is_provider(&web::url_of(body)) {
        return None;
    }
    let (first, further) = crawl.dearest_pages();
    match crawl.pages_in_worst_race() - 1 {
        0 => bounded(&first),
        rest => rest.checked_mul(bounded(&further)?)?.checked_add(bounded(&first)?),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_price_vector_has_its_true_maximum() {
        let vectors: Vec<Value> = serde_json::from_str(include_str!("../../tests/data/price-vectors.json")).unwrap();
        assert!(vectors.len() > 70);
        for vector in vectors {
            let expected = match vector["true_max"].as_u64() {
                None => WorstCase::Unbounded,
                Some(0) => WorstCase::Rejected,
                Some(credits) => WorstCase::Credits(credits),
            };
            assert_eq!(worst_case(text(&vector["path"]), &vector["body"]), expected, "{}", vector["name"]);
        }
    }

    #[test]
    fn a_fence_holds_only_if_it_covers_every_spelling_and_reachable_host() {
        let cost = |fence: &str, external: bool| {
            let body = json!({
                "url": "https://example.com", "limit": 2, "sitemap": "skip", "regexOnFullURL": true,
                "excludePaths": [fence], "allowExternalLinks": external, "scrapeOptions": {"parsers": []},
            });
            worst_case("/v2/crawl", &body)
        };
        assert_eq!(cost(r"^https://(x|twitter)\.com", false), WorstCase::Credits(60));
        assert_eq!(cost(r"(?=x)|\.com", false), WorstCase::Credits(60));
        assert_eq!(cost(r"(x|twitter)\.com", false), WorstCase::Credits(2));
        assert_eq!(cost(r"(x|twitter)\.com", true), WorstCase::Credits(60));
        assert_eq!(cost(r"(x|twitter|linkedin|instagram|tiktok)\.com", true), WorstCase::Credits(2));
    }
}
