//! What an upstream failure proves: whether work was done, and whether another account may be tried.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::Endpoint;

const DEFAULT_WAIT_SECONDS: f64 = 60.0;
const MIN_WAIT_SECONDS: f64 = 1.0;
const MAX_WAIT_SECONDS: f64 = 3600.0;

/// A code goes into the ledger, so a longer text is not taken for one.
const MAX_CODE: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    BadCredential,
    OutOfCredits,
    Banned,
    RateLimited {
        wait_ms: u64,
    },
    /// The team's queue refused a batch. Part of it may have run, unless it fits one chunk.
    QueueFull,
    /// The call waited for a free browser and never got one.
    QueueTimeout,
    /// Refused before any work, so free.
    Rejected,
    /// The work failed, which costs only the failure fees. A `resumable` scrape goes on, and a resend picks it up.
    PageFailed {
        code: Option<String>,
        resumable: bool,
    },
    /// It may have been billed.
    Unknown,
}

/// Classifies an answer that is not a success: any status but 2xx, or 200 with `success: false`.
pub fn judge(endpoint: Endpoint, status: u16, retry_after: Option<&str>, body: &[u8]) -> Verdict {
    let body = String::from_utf8_lossy(body);
    let members = members_of(&body);
    let code = members.get("code").and_then(|code| serde_json::from_str::<String>(code.get()).ok());
    let code = code.filter(|code| code.len() <= MAX_CODE);
    // Left undecoded: it may quote a page, lone surrogates and all.
    let error = members.get("error").map_or("", |error| error.get().trim_start_matches('"'));
    let page_failed = || {
        let details = members.get("details").map(|details| members_of(details.get())).unwrap_or_default();
        let resumable = details.get("state").is_some_and(|state| state.get() == r#""processing_continues""#);
        Verdict::PageFailed { code: code.clone(), resumable }
    };

    match (status, code.as_deref().unwrap_or_default()) {
        (401, _) => Verdict::BadCredential,
        (402, _) => Verdict::OutOfCredits,
        // Whatever the code says, the job may exist.
        _ if status >= 500 && endpoint.is_job() => Verdict::Unknown,
        (_, "CONCURRENCY_QUEUE_TIMEOUT") => Verdict::QueueTimeout,
        (408, _) if endpoint.is_job() => Verdict::Unknown,
        (429, _) if error.contains("Queue limit reached") => Verdict::QueueFull,
        (429, _) => Verdict::RateLimited { wait_ms: wait_ms(retry_after, error) },
        (400, "SCRAPE_ACTIONS_NOT_SUPPORTED") => Verdict::Rejected,
        (200, "SCRAPE_DNS_RESOLUTION_ERROR") | (403, "unsafe_domain_blocked") | (408, "MAP_TIMEOUT") => page_failed(),
        (400..=500, code) if code.starts_with("SCRAPE_") => page_failed(),
        // Only at the start of the text: a page that is quoted in an error must not take an account out of the pool.
        (403, _) if error.starts_with("Unauthorized: This account has been banned") => Verdict::Banned,
        (403, _) if error.to_ascii_lowercase().contains("prompt injection") => page_failed(),
        // A timeout, or a proxy's word for a dropped connection, says nothing of what was done.
        (408 | 499, _) => Verdict::Unknown,
        (400..=499, _) => Verdict::Rejected,
        _ => Verdict::Unknown,
    }
}

/// The members of a JSON object, undecoded. Anything else has none.
fn members_of(json: &str) -> HashMap<String, &RawValue> {
    serde_json::from_str(json).unwrap_or_default()
}

/// Firecrawl's rate limiter often sends no `Retry-After`, but names the wait in its text.
fn wait_ms(retry_after: Option<&str>, error: &str) -> u64 {
    let in_text = error.split_once("retry after ").and_then(|(_, rest)| Some(rest.split_once('s')?.0));
    let seconds = [retry_after, in_text]
        .into_iter()
        .find_map(|seconds| seconds?.trim().parse::<f64>().ok().filter(|seconds| seconds.is_finite()))
        .unwrap_or(DEFAULT_WAIT_SECONDS);
    (seconds.clamp(MIN_WAIT_SECONDS, MAX_WAIT_SECONDS) * 1000.0).ceil() as u64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn coded(endpoint: Endpoint, status: u16, code: &str) -> Verdict {
        judge(endpoint, status, None, json!({"success": false, "code": code, "error": "…"}).to_string().as_bytes())
    }

    fn worded(endpoint: Endpoint, status: u16, error: &str) -> Verdict {
        judge(endpoint, status, None, json!({"success": false, "error": error}).to_string().as_bytes())
    }

    fn page_failed(code: &str) -> Verdict {
        Verdict::PageFailed { code: Some(code.into()), resumable: false }
    }

    #[test]
    fn faults_of_the_account_are_told_apart() {
        for endpoint in Endpoint::ALL {
            assert_eq!(worded(endpoint, 401, "Unauthorized: Invalid token"), Verdict::BadCredential);
            assert_eq!(worded(endpoint, 402, "Insufficient credits to perform this request."), Verdict::OutOfCredits);
            assert_eq!(worded(endpoint, 403, "Unauthorized: This account has been banned."), Verdict::Banned);
            assert_eq!(coded(endpoint, 408, "CONCURRENCY_QUEUE_TIMEOUT"), Verdict::QueueTimeout);
        }
        let full = "Queue limit reached: your team has 9 jobs queued (limit: 5)";
        assert_eq!(worded(Endpoint::BatchScrape, 429, full), Verdict::QueueFull);
    }

    #[test]
    fn a_page_quoted_in_an_error_cannot_ban_the_account() {
        let quoting = "Unsupported site: Unauthorized: This account has been banned";
        assert_eq!(worded(Endpoint::Scrape, 403, quoting), Verdict::Rejected);
    }

    #[test]
    fn a_refused_request_is_free() {
        for (status, code) in [
            (400, "BAD_REQUEST"),
            (400, "SCRAPE_ACTIONS_NOT_SUPPORTED"),
            (403, "THIRD_PARTY_DATA_TERMS_REQUIRED"),
            (404, ""),
            (405, ""),
            (409, ""),
            (413, ""),
            (422, ""),
        ] {
            assert_eq!(coded(Endpoint::Scrape, status, code), Verdict::Rejected, "{status} {code}");
            assert_eq!(judge(Endpoint::Crawl, status, None, b"<html>"), Verdict::Rejected, "{status}");
        }
    }

    #[test]
    fn a_failed_page_keeps_its_code() {
        for (endpoint, status, code) in [
            (Endpoint::Scrape, 200, "SCRAPE_DNS_RESOLUTION_ERROR"),
            (Endpoint::Scrape, 403, "unsafe_domain_blocked"),
            (Endpoint::Crawl, 403, "unsafe_domain_blocked"),
            (Endpoint::Scrape, 403, "SCRAPE_PROMPT_INJECTION_DETECTED"),
            (Endpoint::Scrape, 404, "SCRAPE_LOCKDOWN_CACHE_MISS"),
            (Endpoint::Scrape, 404, "SCRAPE_NO_CACHED_DATA"),
            (Endpoint::Scrape, 408, "SCRAPE_TIMEOUT"),
            (Endpoint::Map, 408, "MAP_TIMEOUT"),
            (Endpoint::Search, 408, "SCRAPE_TIMEOUT"),
            (Endpoint::Search, 500, "SCRAPE_SITE_ERROR"),
            (Endpoint::Parse, 500, "SCRAPE_ALL_ENGINES_FAILED"),
        ] {
            assert_eq!(coded(endpoint, status, code), page_failed(code));
        }
        let uncoded = worded(Endpoint::Scrape, 403, "Prompt injection found in the page");
        assert_eq!(uncoded, Verdict::PageFailed { code: None, resumable: false });
    }

    #[test]
    fn broken_text_in_an_error_does_not_hide_its_code() {
        let body = b"{\"error\":\"cut \\ud83d \xff\",\"details\":[1],\"code\":\"SCRAPE_SSL_ERROR\"}";
        assert_eq!(judge(Endpoint::Scrape, 500, None, body), page_failed("SCRAPE_SSL_ERROR"));
    }

    #[test]
    fn a_scrape_that_goes_on_is_resumable() {
        let body = br#"{"code":"SCRAPE_TIMEOUT","details":{"state": "processing_continues"}}"#;
        let resumable = Verdict::PageFailed { code: Some("SCRAPE_TIMEOUT".into()), resumable: true };
        assert_eq!(judge(Endpoint::Scrape, 408, None, body), resumable);
    }

    #[test]
    fn what_proves_nothing_may_be_billed() {
        for (status, code) in [
            (200, "SOMETHING_NEW"),
            (302, ""),
            (408, ""),
            (499, ""),
            (500, "UNKNOWN_ERROR"),
            (502, "SCRAPE_SITE_ERROR"),
            (504, ""),
        ] {
            assert_eq!(coded(Endpoint::Scrape, status, code), Verdict::Unknown, "{status} {code}");
        }
        for body in ["", "SCRAPE_SITE_ERROR", r#"{"data":{"code":"SCRAPE_SITE_ERROR"}}"#, r#"{"code":7}"#] {
            assert_eq!(judge(Endpoint::Scrape, 500, None, body.as_bytes()), Verdict::Unknown, "{body}");
        }
    }

    #[test]
    fn a_job_may_exist_after_a_server_error_or_a_timeout() {
        for endpoint in Endpoint::ALL.into_iter().filter(|endpoint| endpoint.is_job()) {
            assert_eq!(coded(endpoint, 500, "SCRAPE_SITE_ERROR"), Verdict::Unknown);
            assert_eq!(coded(endpoint, 503, "CONCURRENCY_QUEUE_TIMEOUT"), Verdict::Unknown);
            assert_eq!(coded(endpoint, 408, "SCRAPE_TIMEOUT"), Verdict::Unknown);
        }
    }

    #[test]
    fn the_wait_comes_from_the_header_then_the_text_and_is_bounded() {
        let text = "Rate limit exceeded. Remaining (req/min): 0. Upgrade, or please retry after 37s, resets at noon";
        for (header, error, wait_ms) in [
            (Some("5"), text, 5_000),
            (Some(" 2.5 "), text, 2_500),
            (None, text, 37_000),
            (Some("Fri, 21 Aug 2026 10:00:00 GMT"), text, 37_000),
            (Some("NaN"), "", 60_000),
            (None, "please retry after some time", 60_000),
            (Some("0"), "", 1_000),
            (Some("99999999999999999999999"), "", 3_600_000),
        ] {
            let body = json!({"error": error}).to_string();
            assert_eq!(judge(Endpoint::Map, 429, header, body.as_bytes()), Verdict::RateLimited { wait_ms });
        }
    }
}
