//! Calls with no ceiling, and the allowance that lets them through.

use serde_json::json;

use super::*;

fn allowing(allowance: Credits) -> Terms {
    Terms { allowance: Some(allowance), ..free(500) }
}

#[test]
fn a_call_with_no_ceiling_is_refused_by_name_or_holds_the_allowance() {
    let crawl = |options| json!({"url": URL, "limit": 5, "scrapeOptions": options});
    for (path, body, field) in [
        ("/v2/extract", json!({"urls": [URL]}), "extract"),
        ("/v1/deep-research", json!({"query": "q"}), "deep_research"),
        ("/v1/llmstxt", json!({"url": URL}), "llmstxt"),
        ("/v2/browser", json!({}), "browser"),
        ("/v2/scrape/id/interact", json!({"code": "1"}), "interact"),
        ("/v2/scrape", json!({"url": "https://de.linkedin.com./in/a"}), "url"),
        ("/v2/batch/scrape", json!({"urls": [URL, "instagram.com/a"]}), "urls"),
        ("/v2/scrape", json!({"alexandria": []}), "alexandria"),
        ("/v1/scrape", json!({"url": URL, "parsePDF": false, "agent": {}}), "agent"),
        ("/v1/scrape", json!({"url": URL}), "parsePDF"),
        ("/v2/scrape", json!({"url": URL, "turbo": true}), "turbo"),
        ("/v2/scrape", json!({"url": URL, "formats": ["hologram"]}), "formats.hologram"),
        ("/v2/scrape", json!({"url": URL, "formats": [{"type": "json", "model": "big"}]}), "formats.model"),
        ("/v2/scrape", json!({"url": URL, "parsers": ["video"]}), "parsers.video"),
        ("/v2/search", json!({"query": "q", "sources": ["maps"]}), "sources.maps"),
        ("/v2/crawl", crawl(json!({"turbo": true})), "scrapeOptions.turbo"),
        ("/v2/crawl", crawl(json!({"lockdown": true})), "scrapeOptions.lockdown"),
        ("/v2/crawl", crawl(json!({"threatProtection": {}})), "scrapeOptions.threatProtection"),
        ("/v2/crawl", crawl(json!({"checkPromptInjection": true})), "scrapeOptions.checkPromptInjection"),
        ("/v2/agent", json!({"prompt": "p", "maxCredits": 9, "exchange": {}}), "exchange"),
    ] {
        let order = order(path, body);
        assert_eq!(unbounded_field(&order, free(500)), field);
        let fit = order.fit(&allowing(300)).unwrap();
        assert_eq!((fit.hold, fit.on_allowance, fit.page_ceiling), (300, true, 0), "{field}");
        assert_eq!(order.fit(&allowing(501)).unwrap_err(), Unfit::TooDear { needed: 501 });
    }
}

#[test]
fn an_allowance_neither_hides_the_bounded_part_nor_applies_to_bounded_calls() {
    let unknown = order("/v2/scrape", json!({"url": URL, "turbo": true}));
    assert_eq!(outcome(&unknown, allowing(10)), (62, "maxPages=62".into()));
    let fit = order("/v2/map", json!({"url": URL})).fit(&allowing(10)).unwrap();
    assert_eq!((fit.hold, fit.on_allowance), (1, false));
}

#[test]
fn an_account_that_bills_failed_pages_leaves_a_crawl_unbounded() {
    let terms = Terms { surcharges: Surcharges { lockdown: true, ..Surcharges::default() }, ..free(500) };
    assert_eq!(unbounded_field(&order("/v2/crawl", json!({"url": URL})), terms), "lockdown");
    assert_eq!(outcome(&order("/v2/scrape", json!({"url": URL, "parsers": []})), terms).0, 5);
}

#[test]
fn a_session_is_timed_to_its_allowance() {
    let session = |path, body, allowance| {
        let order = order(path, body);
        let fit = order.fit(&allowing(allowance)).unwrap();
        (fit.hold, fit.session_ms.unwrap(), forwarded(&order, &fit)["ttl"].as_u64())
    };
    assert_eq!(session("/v2/browser", json!({}), 11), (11, 300_000, Some(300)));
    assert_eq!(session("/v2/browser", json!({"ttl": 900}), 11), (11, 300_000, Some(300)));
    assert_eq!(session("/v2/browser", json!({"ttl": 90}), 11), (11, 90_000, Some(90)));
    assert_eq!(session("/v2/browser", json!({}), 400), (400, 3_600_000, Some(3600)));
    assert_eq!(session("/v2/scrape/id/interact", json!({}), 20), (20, 120_000, Some(120)));
    assert_eq!(session("/v2/scrape/id/interact", json!({}), 1), (7, 60_000, Some(60)));
}
