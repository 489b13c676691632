//! How omitted limits are filled in, and what a caller is told.

use serde_json::json;

use super::*;

#[track_caller]
fn assert_fills(order: &Order, terms: Terms, hold: Credits, header: &str) {
    let (held, limits) = outcome(order, terms);
    assert_eq!((held, limits.trim_end_matches(", excludePaths=premium-hosts")), (hold, header));
}

fn batch_of(count: usize) -> Order {
    order("/v2/batch/scrape", json!({"urls": (0..count).map(|page| format!("{URL}/{page}")).collect::<Vec<_>>()}))
}

#[test]
fn default_calls_are_filled_in_as_the_manual_says() {
    let scrape = order("/v2/scrape", json!({"url": URL}));
    assert_fills(&scrape, free(50), 6, "maxPages=6");
    assert_fills(&scrape, free(500), 62, "maxPages=62");

    let crawl = order("/v2/crawl", json!({"url": URL}));
    assert_fills(&crawl, free(50), 35, "maxPages=1, limit=10, maxConcurrency=5");
    assert_fills(&crawl, free(500), 250, "maxPages=1, limit=225, maxConcurrency=5");

    let hundred = order("/v2/crawl", json!({"url": URL, "limit": 100}));
    assert_eq!(hundred.fit(&free(50)).unwrap_err(), Unfit::TooDear { needed: 100 });
    assert_fills(&hundred, free(500), 219, "maxPages=1");

    assert_fills(&batch_of(20), free(50), 20, "maxPages=1");
    assert_fills(&batch_of(20), free(500), 240, "maxPages=12");

    let search = order("/v2/search", json!({"query": "q", "scrapeOptions": {"formats": ["markdown"]}}));
    assert_fills(&search, free(50), 32, "maxPages=30, limit=1");
    assert_fills(&search, free(500), 242, "maxPages=30, limit=8");
}

#[test]
fn a_document_may_use_half_of_what_is_free() {
    for document in [order("/v2/parse", json!({})), order("/v2/scrape", json!({"url": "a.org/b.PDF?page=2"}))] {
        assert_fills(&document, free(500), 250, "maxPages=250");
        assert_fills(&document, free(credits::UNLIMITED), 10_000, "maxPages=10000");
    }
    assert_fills(&order("/v2/scrape", json!({"url": URL})), free(credits::UNLIMITED), 100, "maxPages=100");
}

#[test]
fn a_key_can_spend_its_last_credit() {
    for (path, body) in [
        ("/v2/scrape", json!({"url": URL})),
        ("/v2/parse", json!({})),
        ("/v2/map", json!({"url": URL})),
        ("/v2/map", json!({"url": "https://www.youtube.com/@a"})),
        ("/v2/crawl", json!({"url": URL})),
        ("/v2/agent", json!({"prompt": "p"})),
    ] {
        let order = order(path, body);
        assert_eq!(order.fit(&free(1)).unwrap().hold, 1, "{path}");
        assert_eq!(order.fit(&free(0)).unwrap_err(), Unfit::TooDear { needed: 1 }, "{path}");
    }
}

#[test]
fn a_tight_crawl_gives_up_concurrency_then_its_sitemap_then_pages() {
    let crawl = order("/v2/crawl", json!({"url": URL}));
    assert_fills(&crawl, free(34), 31, "maxPages=1, limit=10, maxConcurrency=1");
    assert_fills(&crawl, free(30), 10, "maxPages=1, limit=10, maxConcurrency=1, sitemap=skip");
    assert_fills(&crawl, free(7), 7, "maxPages=1, limit=7, maxConcurrency=1, sitemap=skip");
    let fit = crawl.fit(&free(7)).unwrap();
    assert_eq!((fit.filled_limit, fit.skipped_sitemap, fit.pages, fit.page_ceiling), (Some(7), true, 7, 1));

    let v1 = order("/v1/crawl", json!({"url": URL, "scrapeOptions": {"parsePDF": false}}));
    assert_fills(&v1, free(30), 10, "limit=10, maxConcurrency=1, ignoreSitemap=true");
    let keeps_sitemap = order("/v2/crawl", json!({"url": URL, "sitemap": "include"}));
    assert_fills(&keeps_sitemap, free(25), 25, "maxPages=1, limit=4, maxConcurrency=1");
}

#[test]
fn an_account_shrinks_a_request_only_as_far_as_needed() {
    let within = |room| Terms { room, ..free(credits::UNLIMITED) };
    assert_fills(&order("/v2/scrape", json!({"url": URL})), within(40), 40, "maxPages=40");
    let crawl = order("/v2/crawl", json!({"url": URL}));
    assert_fills(&crawl, within(500), 500, "maxPages=1, limit=475, maxConcurrency=5");
}

#[test]
fn an_agent_gets_the_least_of_what_it_asked_and_what_is_free() {
    let default = order("/v2/agent", json!({"prompt": "p"}));
    assert_fills(&default, free(9000), 2500, "maxCredits=2500");
    let asking = order("/v2/agent", json!({"maxCredits": 10_000, "prompt": "p"}));
    assert_fills(&asking, free(20_000), 10_000, "");
    let fit = asking.fit(&Terms { strict: true, ..free(5) }).unwrap();
    assert_eq!(asking.body(&fit), br#"{"maxCredits":5,"prompt":"p"}"#);
}

#[test]
fn firecrawls_own_default_limit_draws_no_warning() {
    let mcp = json!({"query": "q", "sources": ["web", "alexandria"], "domainTools": true, "toolDetail": "compact"});
    let search = order("/v2/search", mcp);
    let fit = search.fit(&free(2)).unwrap();
    assert_eq!((fit.hold, fit.filled_limit, search.limits_header(&fit)), (2, None, None));
    assert_eq!(forwarded(&search, &fit)["limit"], 10);
}

#[test]
fn a_strict_key_is_forwarded_as_sent_or_refused() {
    let strict = Terms { strict: true, ..free(5000) };
    assert_eq!(unbounded_field(&order("/v2/scrape", json!({"url": URL})), strict), "parsers");
    assert_eq!(unbounded_field(&order("/v2/crawl", json!({"url": URL})), strict), "limit");
    assert_eq!(unbounded_field(&order("/v2/map", json!({"url": URL})), strict), "limit");
    for (path, body, hold) in [
        ("/v2/search", json!({"query": "q"}), 2),
        ("/v2/map", json!({"url": URL, "limit": 70}), 70),
        ("/v2/crawl", json!({"url": URL, "limit": 10, "scrapeOptions": {"parsers": []}}), 39 * 30),
    ] {
        let order = order(path, body.clone());
        let fit = order.fit(&strict).unwrap();
        assert_eq!((fit.hold, forwarded(&order, &fit)), (hold, body));
    }
}

#[test]
fn the_body_keeps_its_order_and_gets_one_pdf_entry() {
    let body = r#"{"parsers":["image","pdf",{"mode":"ocr","type":"pdf"},{"type":"pdf","maxPages":900}],"url":"x.com",
        "formats":[{"type":"json","schema":{"z":1,"a":2}}],"url":"a.org"}"#;
    let body = parse_body(body.as_bytes()).unwrap();
    let order = Order::new(Endpoint::Scrape, Version::V2, body, &Prices::built_in()).unwrap();
    for (credits, pages) in [(80, 6), (160, 16)] {
        let expected = format!(
            r#"{{"parsers":["image",{{"mode":"ocr","type":"pdf","maxPages":{pages}}}],"url":"a.org","formats":[{{"type":"json","schema":{{"z":1,"a":2}}}}]}}"#
        );
        assert_eq!(String::from_utf8(order.body(&order.fit(&free(credits)).unwrap())).unwrap(), expected);
    }
}

#[test]
fn a_quote_has_a_line_for_each_part() {
    let body = json!({"query": "q", "limit": 2, "scrapeOptions": {"formats": ["json"], "parsers": [{"type": "pdf", "maxPages": 5}]}});
    let search = order("/v2/search", body);
    let lines = search.breakdown(&search.fit(&free(500)).unwrap());
    assert_eq!(
        lines.iter().map(|line| (line.item.as_str(), line.credits)).collect::<Vec<_>>(),
        [
            ("search for up to 2 results", 2),
            ("2 pages", 2),
            ("json on 2 pages", 8),
            ("PDFs of up to 5 pages", 8),
            ("pages that may be on X or a provider's host", 50),
        ]
    );
}

#[test]
fn a_refusal_says_what_would_fit() {
    let cap = |pages| json!([{"type": "pdf", "maxPages": pages}]);
    let scraping = json!({"query": "q", "scrapeOptions": {"formats": ["markdown"]}});
    for (order, credits, advice) in [
        (order("/v2/crawl", json!({"url": URL, "limit": 100})), 50, "Send limit 50 or less, or omit limit."),
        (order("/v2/crawl", json!({"url": URL, "sitemap": "only"})), 9, "Send sitemap \"skip\" and limit 9."),
        (order("/v2/parse", json!({"parsers": cap(90)})), 18, "Send maxPages 18 or less, or omit maxPages."),
        (batch_of(20), 12, "Send at most 12 URLs."),
        (order("/v2/search", scraping), 20, "Search without scrapeOptions.formats."),
        (order("/v2/scrape", json!({"url": URL, "formats": ["json"]})), 3, "Leave out the priced formats: json."),
    ] {
        assert_eq!(order.advice(&free(credits)).as_deref(), Some(advice));
        assert_eq!(order.advice(&free(0)), None);
        assert_eq!(order.advice(&free(500)), None);
    }
}

#[test]
fn a_cost_that_the_reply_omits_is_rebuilt_only_where_it_is_exact() {
    let cost = |path, body, items, media| {
        let order = order(path, body);
        order.cost_of_items(&order.fit(&free(50_000)).unwrap(), items, media)
    };
    assert_eq!(cost("/v2/map", json!({"url": URL}), 70, false), Some(1));
    assert_eq!(cost("/v2/map", json!({"url": URL}), 70, true), Some(70));
    assert_eq!(cost("/v1/map", json!({"url": URL}), 70, true), Some(1));
    assert_eq!(cost("/v2/map", json!({"url": URL, "threatProtection": {}}), 70, false), None);
    assert_eq!(cost("/v2/search/developer", json!({"query": "q", "k": "30"}), 11, false), Some(4));
    assert_eq!(cost("/v1/search", json!({"query": "q"}), 0, false), Some(0));
    let scraping = json!({"query": "q", "scrapeOptions": {"formats": ["html"], "parsePDF": false}});
    assert_eq!(cost("/v1/search", scraping, 5, false), None);
}

#[test]
fn a_failure_is_free_unless_the_request_has_fees_for_failing() {
    let fee = |path, body, code| {
        let order = order(path, body);
        order.failure_fee(&order.fit(&Terms { allowance: Some(9), ..free(500) }).unwrap(), Some(code))
    };
    let timeout = "SCRAPE_TIMEOUT";
    assert_eq!(fee("/v2/scrape", json!({"url": URL}), timeout), Some(0));
    assert_eq!(fee("/v1/scrape", json!({"url": URL}), timeout), Some(0));
    assert_eq!(fee("/v2/scrape", json!({"url": URL, "lockdown": true}), "SCRAPE_LOCKDOWN_CACHE_MISS"), Some(1));
    for (path, body) in [
        ("/v2/scrape", json!({"url": URL, "checkPromptInjection": true})),
        ("/v2/scrape", json!({"url": URL, "threatProtection": {"mode": "normal"}})),
        ("/v1/scrape", json!({"url": URL, "jsonOptions": {"agent": {}}})),
        ("/v2/search", json!({"query": "q", "scrapeOptions": {"formats": ["html"]}})),
    ] {
        assert_eq!(fee(path, body.clone(), timeout), None, "{body}");
        assert_eq!(fee(path, body, "BAD_REQUEST"), Some(0));
    }
}

#[test]
fn a_queue_chunk_counts_the_options_once_for_each_url() {
    assert!(batch_of(250).fits_one_queue_chunk());
    assert!(!batch_of(251).fits_one_queue_chunk());
    let heavy = json!({"urls": vec![URL; 100], "headers": {"cookie": "c".repeat(8000)}});
    assert!(!order("/v2/batch/scrape", heavy).fits_one_queue_chunk());
}

#[test]
fn a_hold_does_not_shrink_where_the_running_total_would_mislead() {
    let ceiling = |body| order("/v2/batch/scrape", body).fit(&free(500)).unwrap().page_ceiling;
    assert_eq!(ceiling(json!({"urls": [URL, "x.com/a"], "parsers": []})), 30);
    assert_eq!(ceiling(json!({"urls": [URL], "appendToId": "id"})), 0);
    assert_eq!(ceiling(json!({"urls": [URL], "threatProtection": {"mode": "normal"}})), 0);
}
