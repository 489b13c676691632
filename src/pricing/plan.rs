//! Everything about a request that its price depends on, as plain numbers.

use crate::credits::Credits;

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub work: Work,
    pub page: Page,
    /// What the caller wrote under [`Work::limit_field`].
    pub limit: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Work {
    /// Scrape, parse and batch: pages that are known beforehand.
    Pages {
        ordinary: u64,
        on_x: u64,
        is_document: bool,
    },
    Map {
        on_media_host: bool,
    },
    Search {
        sources: u64,
        scrapes: bool,
        is_private: bool,
    },
    DeveloperSearch,
    Crawl(Crawl),
    Agent,
    /// llmstxt and deep research.
    Research,
    /// Browser and interact.
    Session,
    Extract,
}

impl Work {
    pub fn limit_field(self) -> &'static str {
        match self {
            Self::DeveloperSearch => "k",
            Self::Agent => "maxCredits",
            Self::Research => "maxUrls",
            Self::Session => "ttl",
            _ => "limit",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Crawl {
    pub concurrency: Option<u64>,
    pub reads_sitemap: Option<bool>,
    pub starts_on_x: bool,
    pub fence: Fence,
    /// The highest limit with which the crawl's `delay` lets it end before Firecrawl forgets its page count.
    pub longest: u64,
}

/// Whether a crawl can be kept off X and provider hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fence {
    Present,
    Possible,
    Impossible,
}

/// The options that apply to each page.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Page {
    pub pdf: Pdf,
    /// The sum of the priced formats.
    pub formats: Credits,
    pub lockdown: bool,
    pub redacts: bool,
    pub checks_injection: bool,
    pub zero_data_retention: bool,
    pub scans: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Pdf {
    /// A PDF counts as one page: it isn't parsed, or nothing can cap it.
    #[default]
    Flat,
    Open,
    Capped(u64),
}

/// A value for everything that can give way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limits {
    pub pdf_pages: u64,
    pub limit: u64,
    /// [`Limits::ANY_CONCURRENCY`] leaves it to Firecrawl.
    pub concurrency: u64,
    pub reads_sitemap: bool,
}

impl Limits {
    pub const ANY_CONCURRENCY: u64 = u64::MAX;
}
