//! The made-up web: what visiting a URL brings and costs. The URL's own text decides.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;
use serde_json::Value;
use url::Url;
use uuid::Uuid;

use super::price::{PageOptions, SCAN, list, text};

pub const PROVIDER_HOSTS: [&str; 3] = ["linkedin.com", "instagram.com", "tiktok.com"];
pub const X_HOSTS: [&str; 3] = ["x.com", "twitter.com", "mobile.twitter.com"];
const MEDIA_HOSTS: [&str; 5] = ["youtube.com", "tiktok.com", "instagram.com", "x.com", "twitter.com"];
const LONGEST_PDF: u64 = 10_000;
pub const LARGEST_SITE: u64 = 100_000;

/// Reads a URL as Firecrawl does: a missing scheme is `http://`, and the host needs a dot.
pub fn parse(text: &str) -> Option<Url> {
    static SCHEME: LazyLock<Regex> = LazyLock::new(|| Regex::new("^[^.:/]+://").expect("a valid pattern"));
    let url = if SCHEME.is_match(text) { Url::parse(text) } else { Url::parse(&format!("http://{text}")) }.ok()?;
    (matches!(url.scheme(), "http" | "https") && url.host_str()?.contains('.')).then_some(url)
}

/// The `url` of a body that has passed validation.
pub fn url_of(body: &Value) -> Url {
    parse(text(&body["url"])).expect("validation checked the URL")
}

/// A batch's valid and invalid URLs.
pub fn batch_urls(body: &Value) -> (Vec<&str>, Vec<&str>) {
    list(&body["urls"]).iter().map(text).partition(|url| parse(url).is_some())
}

pub fn parameter<T: std::str::FromStr>(url: &Url, name: &str) -> Option<T> {
    url.query_pairs().find(|(key, _)| key == name)?.1.parse().ok()
}

/// The most pages that a site can have. Each repeats the URL, so a very long one leaves room for fewer.
pub fn most_pages(url: &Url) -> u64 {
    ((32 << 20) / url.as_str().len() as u64).clamp(1, LARGEST_SITE)
}

pub fn site_size(url: &Url) -> u64 {
    parameter(url, "site").unwrap_or(25).min(most_pages(url))
}

/// The `index`th page below `url`. It keeps the query, and so behaves like its parent.
pub fn child(url: &Url, index: u64) -> Url {
    let section = if index.is_multiple_of(2) { "blog" } else { "docs" };
    let mut child = url.clone();
    child.set_path(&format!("{}/{section}/page-{index}", url.path().trim_end_matches('/')));
    child
}

fn is_on(url: &Url, domains: &[&str]) -> bool {
    let host = url.host_str().unwrap_or_default();
    domains.iter().any(|domain| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.')))
}

/// A profile or a post. X's other pages are ordinary ones.
fn is_x(url: &Url) -> bool {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^/[A-Za-z0-9_]{1,15}(/status/[0-9]+.*)?/?$").expect("a valid pattern"));
    let host = url.host_str().unwrap_or_default();
    X_HOSTS.contains(&host.strip_prefix("www.").unwrap_or(host)) && PATH.is_match(url.path())
}

pub fn is_provider(url: &Url) -> bool {
    is_on(url, &PROVIDER_HOSTS)
}

pub fn is_premium(url: &Url) -> bool {
    is_x(url) || is_provider(url)
}

pub fn is_media_profile(url: &Url) -> bool {
    is_on(url, &MEDIA_HOSTS) && url.path() != "/"
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    pub status: u16,
    pub code: &'static str,
    pub message: &'static str,
    fee: u64,
}

impl Failure {
    fn of(url: &Url, options: &PageOptions, too_slow: bool, cut_short: bool) -> Option<Self> {
        let asked = parameter::<String>(url, "fail").unwrap_or_default();
        let (status, code, message, fee) = match asked.as_str() {
            // Lockdown serves only the cache, where a PDF longer than the cap counts as missing.
            fail if options.lockdown && (fail == "cache" || cut_short) => {
                (404, "SCRAPE_LOCKDOWN_CACHE_MISS", "No cached data is available for this request in lockdown mode.", 1)
            }
            _ if is_on(url, &["invalid"]) => {
                (200, "SCRAPE_DNS_RESOLUTION_ERROR", "DNS resolution failed for the host.", 0)
            }
            fail if fail == "timeout" || too_slow => (408, "SCRAPE_TIMEOUT", "Scrape timed out", 0),
            "site" => (500, "SCRAPE_SITE_ERROR", "The URL failed to load in the browser.", 0),
            "ssl" => (500, "SCRAPE_SSL_ERROR", "The site's TLS certificate is not valid.", 0),
            "engines" => (500, "SCRAPE_ALL_ENGINES_FAILED", "All scraping engines failed.", 0),
            "injection" if options.checks_injection => {
                (403, "SCRAPE_PROMPT_INJECTION_DETECTED", "A prompt injection was found in the page.", 5)
            }
            "threat" if options.scans_threats => (403, "unsafe_domain_blocked", "The domain is unsafe.", 0),
            _ => return None,
        };
        Some(Self { status, code, message, fee })
    }
}

/// One visit to one URL. Its text is made only when someone reads it.
#[derive(Clone, Debug)]
pub struct Page {
    pub id: Uuid,
    /// The URL as the request wrote it.
    pub source: String,
    pub url: Url,
    pub options: Arc<PageOptions>,
    /// Pages read, and pages in all.
    pub pdf: Option<(u64, u64)>,
    pub failure: Option<Failure>,
    pub delay: Duration,
    pub credits: u64,
}

impl Page {
    /// `source` must be a valid URL.
    pub fn visit(source: &str, options: &Arc<PageOptions>, worst: bool) -> Self {
        let url = parse(source).expect("validation checked the URL");
        let premium = is_premium(&url);
        let total = match (premium, worst) {
            (true, _) => None,
            (false, true) if options.lockdown => Some(options.pdf_cap.unwrap_or(1).min(LONGEST_PDF)),
            (false, true) => Some(LONGEST_PDF),
            (false, false) => {
                parameter(&url, "pages").or(url.path().to_ascii_lowercase().ends_with(".pdf").then_some(3))
            }
        };
        let pdf =
            total.map(|total| total.clamp(1, 1_000_000)).map(|total| (options.pdf_cap.unwrap_or(0).min(total), total));
        let cut_short = pdf.is_some_and(|(read, total)| (1..total).contains(&read));
        let delay = Duration::from_millis(parameter::<u32>(&url, "delay_ms").unwrap_or(0).into());
        let failure = Failure::of(&url, options, delay > options.timeout, cut_short);
        // A redirect's target is scanned as well.
        let scans = u64::from(options.scans_threats) * if worst { 2 } else { 1 };
        let price = failure.map_or(options.price(pdf.map_or(1, |(read, _)| read), premium), |failure| failure.fee);
        Self {
            id: Uuid::now_v7(),
            source: source.into(),
            url,
            options: options.clone(),
            pdf,
            failure,
            delay: delay.min(options.timeout),
            credits: price + scans * SCAN,
        }
    }
}
