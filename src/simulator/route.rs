//! Which route a method and path name.

/// A kind of request, the same for v1 and v2. Faults, records and charges are filed by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Scrape,
    Parse,
    Map,
    Search,
    /// `search/developer` and `search/research/github`.
    DeveloperSearch,
    Crawl,
    Batch,
    Agent,
    Extract,
    DeepResearch,
    LlmsTxt,
    /// Opens a browser session.
    Browser,
    /// Drives the browser of an earlier scrape.
    Interact,
    /// The status of any job, and the crawl WebSocket.
    Status,
    Errors,
    Cancel,
    Execute,
    CloseSession,
    Sessions,
    ActiveCrawls,
    ParamsPreview,
    ParseFormats,
    Papers,
    ScrapeReadBack,
    Feedback,
    Agents,
    AgentThread,
    AgentTrace,
    AgentSnapshot,
    CreditUsage,
    QueueStatus,
    ConcurrencyCheck,
}

/// Routes that share one rate limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bucket {
    /// Scrape, parse and batch.
    Scrape,
    Map,
    Search,
    Crawl,
    /// Agent, extract, deep research and llms.txt.
    Agent,
    Browser,
    Execute,
    /// The `team/*` routes.
    Team,
    /// Polls, cancels and every other free route.
    Status,
}

use Route::*;

impl Route {
    /// The routes that spend credits.
    pub const BILLED: [Self; 13] = [
        Scrape,
        Parse,
        Map,
        Search,
        DeveloperSearch,
        Crawl,
        Batch,
        Agent,
        Extract,
        DeepResearch,
        LlmsTxt,
        Browser,
        Interact,
    ];

    pub(super) fn is_synchronous(self) -> bool {
        matches!(self, Scrape | Parse | Map | Search | DeveloperSearch)
    }

    pub(super) fn bucket(self) -> Bucket {
        match self {
            Scrape | Parse | Batch => Bucket::Scrape,
            Map => Bucket::Map,
            Search | DeveloperSearch | Papers => Bucket::Search,
            Crawl | ParamsPreview => Bucket::Crawl,
            Agent | Extract | DeepResearch | LlmsTxt => Bucket::Agent,
            Browser => Bucket::Browser,
            Execute | Interact => Bucket::Execute,
            CreditUsage | QueueStatus | ConcurrencyCheck => Bucket::Team,
            _ => Bucket::Status,
        }
    }
}

/// A path, understood.
#[derive(Clone, Debug)]
pub struct Target {
    pub route: Route,
    pub v1: bool,
    /// The route that made the job or session which the path names; else `route` again.
    pub family: Route,
    /// The first id in the path, and the segment that ends a longer path.
    pub id: String,
    pub last: String,
}

impl Target {
    /// Like Firecrawl, ignores letter case and a trailing slash.
    pub fn of(method: &str, path: &str) -> Option<Self> {
        let path = path.to_ascii_lowercase();
        let path = path.strip_suffix('/').unwrap_or(&path).replacen("/batch/scrape", "/batch-scrape", 1);
        let segments: Vec<&str> = path.split('/').collect();
        let ["", version @ ("v1" | "v2"), segments @ ..] = segments.as_slice() else { return None };
        let v1 = *version == "v1";
        let family = match (*segments.first()?, v1) {
            ("scrape", _) => Some(Scrape),
            ("map", _) => Some(Map),
            ("search", _) => Some(Search),
            ("crawl", _) => Some(Crawl),
            ("batch-scrape", _) => Some(Batch),
            ("extract", _) => Some(Extract),
            ("deep-research", true) => Some(DeepResearch),
            ("llmstxt", true) => Some(LlmsTxt),
            ("parse", false) => Some(Parse),
            ("agent", false) => Some(Agent),
            ("browser" | "interact", false) => Some(Browser),
            _ => None,
        };
        let (route, id) = match (method, family, segments) {
            ("POST", Some(family), [_]) => (family, ""),
            ("GET", _, ["team", "credit-usage"]) => (CreditUsage, ""),
            ("GET", _, ["team", "queue-status"]) => (QueueStatus, ""),
            ("GET", _, ["concurrency-check"]) => (ConcurrencyCheck, ""),
            ("GET", Some(Crawl), [_, "active" | "ongoing"]) => (ActiveCrawls, ""),
            ("GET", Some(Scrape), [_, id]) => (ScrapeReadBack, *id),
            ("GET", Some(Crawl | Batch | Agent | Extract | DeepResearch | LlmsTxt), [_, id]) => (Status, *id),
            ("GET", Some(Crawl | Batch), [_, id, "errors"]) => (Errors, *id),
            ("DELETE", Some(Crawl | Batch | Agent), [_, id]) => (Cancel, *id),
            _ if v1 => return None,
            ("POST", Some(Crawl), [_, "params-preview"]) => (ParamsPreview, ""),
            ("GET", Some(Parse), [_, "formats"]) => (ParseFormats, ""),
            ("GET" | "POST", _, ["search", "developer"] | ["developer", "search"])
            | ("GET", _, ["search", "research", "github"] | ["research", "github"]) => (DeveloperSearch, ""),
            ("GET", _, ["search", "research", "papers", rest @ ..] | ["research", "papers", rest @ ..]) => {
                (Papers, rest.first().copied().unwrap_or_default())
            }
            ("POST", _, ["feedback"]) => (Feedback, ""),
            ("POST", Some(Search), [_, id, "feedback"]) => (Feedback, *id),
            ("GET", Some(Agent), [_]) => (Agents, ""),
            ("GET", Some(Agent), [_, "threads", id]) => (AgentThread, *id),
            ("GET", Some(Agent), [_, id, "trace"]) => (AgentTrace, *id),
            ("GET", Some(Agent), [_, id, "snapshots", _]) => (AgentSnapshot, *id),
            ("GET", Some(Browser), [_]) => (Sessions, ""),
            ("POST", Some(Browser), [_, id, "execute"]) => (Execute, *id),
            ("POST", Some(Scrape), [_, id, "interact"]) => (Interact, *id),
            ("DELETE", Some(Browser), [_, id]) | ("DELETE", Some(Scrape), [_, id, "interact"]) => (CloseSession, *id),
            _ => return None,
        };
        Some(Self { route, v1, family: family.unwrap_or(route), id: id.into(), last: (*segments.last()?).into() })
    }
}
