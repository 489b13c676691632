//! The limits that Firecrawl publishes for each plan.

use crate::credits::Credits;
use crate::firecrawl::Bucket;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub name: &'static str,
    pub credits: Credits,
    pub concurrency: u32,
    /// Calls a minute for scrape, map and search, each.
    page_rpm: u32,
    job_rpm: u32,
    browser_rpm: u32,
    /// Polls and cancels a minute.
    pub status_rpm: u32,
}

const fn plan(name: &'static str, credits: Credits, concurrency: u32, rpm: [u32; 4]) -> Plan {
    Plan { name, credits, concurrency, page_rpm: rpm[0], job_rpm: rpm[1], browser_rpm: rpm[2], status_rpm: rpm[3] }
}

impl Plan {
    pub const ALL: [Self; 5] = [
        plan("free", 1_000, 2, [10, 2, 2, 500]),
        plan("hobby", 5_000, 5, [100, 20, 20, 5_000]),
        plan("standard", 100_000, 25, [500, 100, 100, 25_000]),
        plan("growth", 500_000, 50, [5_000, 1_000, 1_000, 250_000]),
        plan("scale", 1_000_000, 100, [10_000, 2_000, 1_500, 500_000]),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|plan| plan.name.eq_ignore_ascii_case(name.trim()))
    }

    /// The largest plan that this many monthly credits imply.
    pub fn with_credits(credits: Credits) -> Self {
        Self::ALL.into_iter().rfind(|plan| plan.credits <= credits).unwrap_or(Self::ALL[0])
    }

    pub fn rpm(self, bucket: Bucket) -> u32 {
        match bucket {
            Bucket::Scrape | Bucket::Map | Bucket::Search => self.page_rpm,
            Bucket::Crawl | Bucket::Agent => self.job_rpm,
            Bucket::Browser => self.browser_rpm,
        }
    }
}
