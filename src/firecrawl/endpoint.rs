//! The kinds of call that cost credits.

use serde::{Deserialize, Serialize};

/// The API generation in a path. v1 calls are forwarded as v1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    V1,
    V2,
}

impl Version {
    pub fn name(self) -> &'static str {
        match self {
            Self::V1 => "v1",
            Self::V2 => "v2",
        }
    }
}

/// A billed kind of call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Endpoint {
    Scrape,
    Parse,
    Map,
    Search,
    /// Developer search and GitHub research search, which share a price.
    DeveloperSearch,
    Crawl,
    BatchScrape,
    Agent,
    Extract,
    DeepResearch,
    Llmstxt,
    Browser,
    /// A browser session opened on an earlier scrape.
    Interact,
}

impl Endpoint {
    pub const ALL: [Self; 13] = [
        Self::Scrape,
        Self::Parse,
        Self::Map,
        Self::Search,
        Self::DeveloperSearch,
        Self::Crawl,
        Self::BatchScrape,
        Self::Agent,
        Self::Extract,
        Self::DeepResearch,
        Self::Llmstxt,
        Self::Browser,
        Self::Interact,
    ];

    /// The name in the ledger, in metrics and in the admin API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scrape => "scrape",
            Self::Parse => "parse",
            Self::Map => "map",
            Self::Search => "search",
            Self::DeveloperSearch => "developer_search",
            Self::Crawl => "crawl",
            Self::BatchScrape => "batch_scrape",
            Self::Agent => "agent",
            Self::Extract => "extract",
            Self::DeepResearch => "deep_research",
            Self::Llmstxt => "llmstxt",
            Self::Browser => "browser",
            Self::Interact => "interact",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|endpoint| endpoint.name() == name)
    }

    /// Whether the work, and so the hold, outlives the request.
    pub fn is_job(self) -> bool {
        !matches!(self, Self::Scrape | Self::Parse | Self::Map | Self::Search | Self::DeveloperSearch)
    }

    /// A job that has no status to poll: it is billed when it is closed.
    pub fn is_session(self) -> bool {
        matches!(self, Self::Browser | Self::Interact)
    }

    pub fn permission(self) -> Permission {
        match self {
            Self::Scrape => Permission::Scrape,
            Self::Parse => Permission::Parse,
            Self::Map => Permission::Map,
            Self::Search | Self::DeveloperSearch => Permission::Search,
            Self::Crawl | Self::Llmstxt => Permission::Crawl,
            Self::BatchScrape => Permission::Batch,
            Self::Agent => Permission::Agent,
            Self::Extract | Self::DeepResearch => Permission::Extract,
            Self::Browser | Self::Interact => Permission::Browser,
        }
    }

    pub fn bucket(self) -> Bucket {
        match self {
            Self::Scrape | Self::Parse | Self::BatchScrape => Bucket::Scrape,
            Self::Map => Bucket::Map,
            Self::Search | Self::DeveloperSearch => Bucket::Search,
            Self::Crawl | Self::Llmstxt => Bucket::Crawl,
            Self::Agent | Self::Extract | Self::DeepResearch => Bucket::Agent,
            Self::Browser | Self::Interact => Bucket::Browser,
        }
    }
}

/// What a key may call: the values of `--allow`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Scrape,
    Map,
    Search,
    Crawl,
    Batch,
    Agent,
    Parse,
    Extract,
    Browser,
}

impl Permission {
    pub const DEFAULT: [Self; 7] =
        [Self::Scrape, Self::Map, Self::Search, Self::Crawl, Self::Batch, Self::Agent, Self::Parse];

    pub fn name(self) -> &'static str {
        match self {
            Self::Scrape => "scrape",
            Self::Map => "map",
            Self::Search => "search",
            Self::Crawl => "crawl",
            Self::Batch => "batch",
            Self::Agent => "agent",
            Self::Parse => "parse",
            Self::Extract => "extract",
            Self::Browser => "browser",
        }
    }
}

/// The endpoints that share one of Firecrawl's per-minute limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bucket {
    Scrape,
    Map,
    Search,
    Crawl,
    Agent,
    Browser,
}
