//! The one table of routes. What is not in it is never forwarded.

use super::{Endpoint, Permission, Shape, Version};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Priced, held and settled.
    Bill(Endpoint),
    /// A job's status, which may settle it. With an upgrade, a crawl's or batch's watcher.
    Poll(Endpoint),
    /// Cancels a job, or closes a session.
    Cancel(Endpoint),
    /// Something more about a job that the key owns.
    Inspect(Endpoint),
    /// Runs code in a browser that the key has open.
    Drive,
    /// About an earlier scrape or search, named in the path or as `jobId` in the body.
    Revisit,
    Thread,
    /// Costs nothing and belongs to nobody.
    Free(Permission),
    /// Would show the whole team, so the gateway answers for the key.
    Own(View),
    Quote,
    Budget,
    Mint,
    Health,
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Credits,
    CreditHistory,
    Tokens,
    TokenHistory,
    Queue,
    Concurrency,
    Crawls,
    Agents,
    Browsers,
}

#[derive(Debug, PartialEq)]
pub struct Route {
    pub method: &'static str,
    /// `{id}` is looked up among the key's own ids; `{name}` is passed on.
    pub template: &'static str,
    pub action: Action,
}

macro_rules! routes {
    ($($method:ident $($template:literal)|+ => $action:expr;)*) => {
        &[$($(Route { method: stringify!($method), template: $template, action: $action },)+)*]
    };
}

/// The first match wins, so a fixed word stands before an `{id}` in the same place.
#[rustfmt::skip]
pub static ROUTES: &[Route] = {
    use {Action::*, Endpoint::*};
    routes! {
        POST "/v2/scrape" | "/v1/scrape" => Bill(Scrape);
        POST "/v2/search" | "/v1/search" => Bill(Search);
        POST "/v2/map" | "/v1/map" => Bill(Map);
        POST "/v2/crawl" | "/v1/crawl" => Bill(Crawl);
        POST "/v2/batch/scrape" | "/v1/batch/scrape" => Bill(BatchScrape);
        POST "/v2/agent" => Bill(Agent);
        POST "/v2/parse" => Bill(Parse);
        POST "/v2/search/developer" | "/v2/developer/search" => Bill(DeveloperSearch);
        GET "/v2/search/developer" | "/v2/developer/search" => Bill(DeveloperSearch);
        GET "/v2/search/research/github" | "/v2/research/github" => Bill(DeveloperSearch);
        POST "/v2/extract" | "/v1/extract" => Bill(Extract);
        POST "/v1/deep-research" => Bill(DeepResearch);
        POST "/v1/llmstxt" => Bill(Llmstxt);
        POST "/v2/browser" | "/v2/interact" => Bill(Browser);
        POST "/v2/scrape/{id}/interact" => Bill(Interact);

        GET "/v2/crawl/active" | "/v2/crawl/ongoing" | "/v1/crawl/active" | "/v1/crawl/ongoing" => Own(View::Crawls);
        GET "/v2/agent" => Own(View::Agents);
        GET "/v2/browser" | "/v2/interact" => Own(View::Browsers);
        GET "/v2/team/credit-usage" | "/v1/team/credit-usage" => Own(View::Credits);
        GET "/v2/team/credit-usage/historical" | "/v1/team/credit-usage/historical" => Own(View::CreditHistory);
        GET "/v2/team/token-usage" | "/v1/team/token-usage" => Own(View::Tokens);
        GET "/v2/team/token-usage/historical" | "/v1/team/token-usage/historical" => Own(View::TokenHistory);
        GET "/v2/team/queue-status" | "/v1/team/queue-status" => Own(View::Queue);
        GET "/v2/concurrency-check" | "/v1/concurrency-check" => Own(View::Concurrency);

        GET "/v2/crawl/{id}" | "/v1/crawl/{id}" => Poll(Crawl);
        GET "/v2/batch/scrape/{id}" | "/v1/batch/scrape/{id}" => Poll(BatchScrape);
        GET "/v2/agent/{id}" => Poll(Agent);
        GET "/v2/extract/{id}" | "/v1/extract/{id}" => Poll(Extract);
        GET "/v1/deep-research/{id}" => Poll(DeepResearch);
        GET "/v1/llmstxt/{id}" => Poll(Llmstxt);

        DELETE "/v2/crawl/{id}" | "/v1/crawl/{id}" => Cancel(Crawl);
        DELETE "/v2/batch/scrape/{id}" | "/v1/batch/scrape/{id}" => Cancel(BatchScrape);
        DELETE "/v2/agent/{id}" => Cancel(Agent);
        DELETE "/v2/browser/{id}" | "/v2/interact/{id}" => Cancel(Browser);
        DELETE "/v2/scrape/{id}/interact" => Cancel(Interact);

        GET "/v2/agent/threads/{id}" => Thread;
        GET "/v2/crawl/{id}/errors" | "/v1/crawl/{id}/errors" => Inspect(Crawl);
        GET "/v2/batch/scrape/{id}/errors" | "/v1/batch/scrape/{id}/errors" => Inspect(BatchScrape);
        GET "/v2/agent/{id}/trace" | "/v2/agent/{id}/snapshots/{name}" => Inspect(Agent);
        GET "/v2/browser/{id}/replay" | "/v2/browser/{id}/replay/{name}" => Inspect(Browser);
        GET "/v2/interact/{id}/replay" | "/v2/interact/{id}/replay/{name}" => Inspect(Browser);
        POST "/v2/browser/{id}/execute" | "/v2/interact/{id}/execute" => Drive;
        GET "/v2/scrape/{id}" | "/v1/scrape/{id}" => Revisit;
        POST "/v2/feedback" | "/v2/search/{id}/feedback" => Revisit;

        POST "/v2/crawl/params-preview" => Free(Permission::Crawl);
        GET "/v2/parse/formats" => Free(Permission::Parse);
        GET "/v2/search/research/papers" | "/v2/research/papers" => Free(Permission::Search);
        GET "/v2/search/research/papers/{name}" | "/v2/research/papers/{name}" => Free(Permission::Search);
        GET "/v2/search/research/papers/{name}/similar" | "/v2/research/papers/{name}/similar" => Free(Permission::Search);

        POST "/gateway/quote" => Quote;
        GET "/gateway/budget" => Budget;
        POST "/gateway/keys" => Mint;
        GET "/healthz" => Health;
        GET "/readyz" => Ready;
    }
};

/// A request's route.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub route: &'static Route,
    pub id: Option<String>,
    /// The template with its blanks filled: the only spelling that is forwarded.
    pub path: std::borrow::Cow<'static, str>,
}

impl Route {
    /// Like Firecrawl, this ignores letter case and a trailing slash.
    pub fn find(method: &str, path: &str) -> Option<Target> {
        let path = path.strip_suffix('/').unwrap_or(path);
        ROUTES.iter().filter(|route| route.method == method).find_map(|route| route.target(path))
    }

    fn target(&'static self, path: &str) -> Option<Target> {
        if !self.template.contains('{') {
            let target = || Target { route: self, id: None, path: self.template.into() };
            return self.template.eq_ignore_ascii_case(path).then(target);
        }
        let (mut given, mut id, mut parts) = (path.split('/'), None, Vec::new());
        for wanted in self.template.split('/') {
            let part = given.next()?;
            parts.push(match wanted {
                "{id}" if !part.is_empty() => *id.insert(part),
                "{name}" if is_plain(part) => part,
                word if word.eq_ignore_ascii_case(part) => word,
                _ => return None,
            });
        }
        given.next().is_none().then(|| Target { route: self, id: id.map(Into::into), path: parts.join("/").into() })
    }

    pub fn version(&self) -> Version {
        if self.template.starts_with("/v1/") { Version::V1 } else { Version::V2 }
    }

    /// Where to poll or cancel a job.
    pub fn of_job(endpoint: Endpoint, version: Version, id: &str) -> String {
        let is_its = |route: &&Route| {
            [Action::Poll(endpoint), Action::Cancel(endpoint)].contains(&route.action) && route.version() == version
        };
        ROUTES.iter().find(is_its).expect("every kind of job has a route").template.replace("{id}", id)
    }

    /// How to read this route's reply.
    pub fn shape(&self) -> Shape {
        match self.action {
            Action::Bill(Endpoint::Scrape | Endpoint::Parse) => Shape::Document,
            Action::Bill(Endpoint::Search) => Shape::Search,
            Action::Bill(Endpoint::Map) => Shape::Map,
            Action::Bill(Endpoint::DeveloperSearch) => Shape::Results,
            Action::Bill(_) => Shape::JobStart,
            Action::Poll(endpoint) | Action::Cancel(endpoint) => endpoint.status_shape(),
            _ => Shape::Opaque,
        }
    }
}

impl Endpoint {
    pub fn status_shape(self) -> Shape {
        if self.has_pages() { Shape::Pages } else { Shape::Task }
    }

    /// Crawls and batches are one kind of thing to Firecrawl: either's routes take the other's ids.
    pub fn has_pages(self) -> bool {
        matches!(self, Self::Crawl | Self::BatchScrape)
    }
}

/// Whether an id from Firecrawl can stand in a path, a link and the ledger as it is.
pub fn is_id(text: &str) -> bool {
    let safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
    text.len() <= 128 && text.bytes().all(safe) && text.bytes().any(|byte| byte != b'.')
}

/// Whether no server, however it decodes paths, could read this segment as a way out of its route.
fn is_plain(segment: &str) -> bool {
    let lower = segment.to_ascii_lowercase();
    let safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~%:@()+".contains(&byte);
    let climbs = lower.replace("%2e", ".").contains("..") || lower.contains("%25") || lower.contains("%5c");
    !segment.is_empty() && segment.len() <= 512 && segment.bytes().all(safe) && !climbs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_route_is_hidden_by_an_earlier_one() {
        for route in ROUTES {
            let path = route.template.replace("{id}", "7").replace("{name}", "8");
            assert_eq!(Route::find(route.method, &path).unwrap().route, route);
        }
    }

    #[test]
    fn every_job_that_can_start_can_be_polled_or_closed() {
        for route in ROUTES {
            if let Action::Bill(endpoint) = route.action
                && endpoint.is_job()
            {
                assert!(Route::of_job(endpoint, route.version(), "7").contains("/7"));
            }
        }
    }

    #[test]
    fn only_the_canonical_spelling_is_forwarded() {
        assert_eq!(Route::find("POST", "/V2/Scrape/").unwrap().path, "/v2/scrape");
        assert_eq!(Route::find("GET", "/v2/CRAWL/Ab/errors/").unwrap().path, "/v2/crawl/Ab/errors");
        for path in ["/v2/research/papers/..", "/v2/research/papers/%2E%2e%2fteam", "/v2//crawl/7", "/v2/monitor"] {
            assert_eq!(Route::find("GET", path), None, "{path}");
        }
    }
}
