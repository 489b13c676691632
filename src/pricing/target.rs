//! What a URL says about its price.

use url::Url;

use super::prices::{Hosts, Prices};

/// A URL, read as Firecrawl reads it.
pub(super) struct Target(Url);

impl Target {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let has_scheme = text.find(['.', ':']).is_some_and(|at| at > 0 && text[at..].starts_with("://"));
        let url = if has_scheme { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).map(Self)
    }

    /// Whether Firecrawl might accept a URL that `parse` doesn't. URL parsers differ on international names only.
    pub(super) fn is_disputable(text: &str) -> bool {
        !text.is_ascii() || text.contains('%') || text.contains("--")
    }

    /// Lower-case ASCII.
    fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default().trim_end_matches('.')
    }

    /// The host for the ledger, cut to the longest name that DNS allows.
    pub(super) fn ledger_host(&self) -> String {
        let host = self.host();
        host[host.len().saturating_sub(253)..].to_owned()
    }

    pub(super) fn is_x(&self, prices: &Prices) -> bool {
        let host = self.host().trim_start_matches("www.");
        prices.hosts(Hosts::X).iter().any(|listed| listed == host)
    }

    /// Whether the host is one of these, or a subdomain of one.
    pub(super) fn is_under(&self, kind: Hosts, prices: &Prices) -> bool {
        let host = self.host();
        let mut prefixes = prices.hosts(kind).iter().filter_map(|listed| host.strip_suffix(listed.as_str()));
        prefixes.any(|prefix| prefix.is_empty() || prefix.ends_with('.'))
    }

    /// Only a hint for how many pages to allow: any URL can answer with a PDF.
    pub(super) fn looks_like_pdf(&self) -> bool {
        self.0.path().rsplit(['/', '.']).any(|part| part.eq_ignore_ascii_case("pdf"))
    }
}
