//! What a call cost when Firecrawl's reply doesn't say.

use serde_json::Value;

use super::plan::Work;
use super::prices::Price;
use super::{Fit, Order};
use crate::credits::{self, Credits};
use crate::firecrawl::{Endpoint, Version};

const CHUNK_URLS: usize = 250;
const CHUNK_BYTES: usize = 750 * 1024;
/// A generous guess at what Firecrawl stores with each queued page besides the request's own text.
const QUEUED_PAGE_BYTES: usize = 2048;

impl Order {
    /// The cost of a map or search that returned this many links or results, where it can be rebuilt exactly.
    pub fn cost_of_items(&self, fit: &Fit, items: u64, media: bool) -> Option<Credits> {
        let tariff = self.tariff(fit);
        // Blocked links are billed but not returned.
        if fit.on_allowance || (tariff.scans() && self.endpoint != Endpoint::DeveloperSearch) {
            return None;
        }
        let cost = match self.plan.work {
            Work::Map { .. } if media && items > 0 && self.version == Version::V2 => {
                items.saturating_mul(self.prices.of(Price::MediaLink))
            }
            Work::Map { .. } => self.prices.of(Price::Map),
            Work::DeveloperSearch | Work::Search { scrapes: false, .. } => tariff.search_fee(items),
            _ => return None,
        };
        Some(cost.min(credits::MAX))
    }

    /// What an error that is normally unbilled costs for this request, or `None` if fees may apply but can't be known.
    ///
    /// Without a code, an error may have come after work began. Pass `BAD_REQUEST` where the status shows otherwise.
    pub fn failure_fee(&self, fit: &Fit, code: Option<&str>) -> Option<Credits> {
        let is_rejection =
            matches!(code, Some("BAD_REQUEST" | "BAD_REQUEST_INVALID_JSON" | "SCRAPE_ACTIONS_NOT_SUPPORTED"));
        // A job that didn't start has done nothing.
        if is_rejection || (self.endpoint.is_job() && !self.endpoint.is_session()) {
            return Some(0);
        }
        // Each page of a search is billed before the reply.
        if matches!(self.plan.work, Work::Search { scrapes: true, .. }) {
            return None;
        }
        let scans = self.tariff(fit).scans() && !self.endpoint.is_session();
        match code {
            Some("CONCURRENCY_QUEUE_TIMEOUT") => Some(0),
            _ if scans || self.plan.page.checks_injection || self.notes.bills_failures => None,
            Some("SCRAPE_LOCKDOWN_CACHE_MISS") => Some(self.prices.of(Price::LockdownMiss)),
            _ => Some(0),
        }
    }

    /// Whether Firecrawl queues this request all at once, so that "queue full" proves that none of it ran.
    pub fn fits_one_queue_chunk(&self) -> bool {
        let urls = self.body.get("urls").and_then(Value::as_array);
        let Some(urls) = urls.filter(|_| self.endpoint == Endpoint::BatchScrape) else { return true };
        urls.len() <= CHUNK_URLS && {
            let options = self.body.iter().filter(|(key, _)| *key != "urls");
            let options: usize = options.map(|(key, value)| key.len() + value.to_string().len()).sum();
            // Every queued page carries its own copy of the options.
            let pages = urls.iter().filter_map(Value::as_str).map(|url| url.len() + options + QUEUED_PAGE_BYTES);
            pages.sum::<usize>() <= CHUNK_BYTES
        }
    }
}
