//! Bad bodies, and the operator's price file.

use serde_json::json;

use super::*;

#[test]
fn a_body_is_an_object_nested_at_most_64_deep() {
    let nested = |depth: usize| format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert!(parse_body(nested(64).as_bytes()).is_ok());
    for depth in [65, 500_000] {
        assert!(parse_body(nested(depth).as_bytes()).unwrap_err().0.contains("nested past 64"));
    }
    for empty in ["", " \r\n", "\u{feff}{}"] {
        assert!(parse_body(empty.as_bytes()).unwrap().is_empty());
    }
    for bad in [&b"[]"[..], b"null", b"{}{}", b"{\"a\":1e999}", b"{\"a\":\"\xff\"}", b"url=x"] {
        assert!(parse_body(bad).is_err());
    }
}

#[test]
fn no_key_has_a_meaning_of_its_own_to_the_parser() {
    let body = parse_body(br#"{"a":{"$serde_json::private::RawValue":"[1]"}}"#).unwrap();
    assert_eq!(body["a"]["$serde_json::private::RawValue"], "[1]");
}

#[test]
fn a_wrong_or_internal_field_is_named() {
    for (path, body, field) in [
        ("/v2/scrape", json!({}), "url"),
        ("/v2/scrape", json!({"url": "file:///a"}), "url"),
        ("/v2/scrape", json!({"url": URL, "formats": "json"}), "formats"),
        ("/v2/scrape", json!({"url": URL, "lockdown": "true"}), "lockdown"),
        ("/v2/scrape", json!({"url": URL, "redactPII": null}), "redactPII"),
        ("/v2/scrape", json!({"url": URL, "parsers": [{"type": "pdf", "maxPages": 1.5}]}), "maxPages"),
        ("/v2/scrape", json!({"url": URL, "__forceFirePDF": true}), "__forceFirePDF"),
        ("/v2/crawl", json!({"url": URL, "scrapeOptions": {"useMock": "a"}}), "useMock"),
        ("/v2/crawl", json!({"url": URL, "limit": -1}), "limit"),
        ("/v2/crawl", json!({"url": URL, "maxConcurrency": 0}), "maxConcurrency"),
        ("/v2/crawl", json!({"url": URL, "excludePaths": [1]}), "excludePaths"),
        ("/v2/search", json!({"query": "q", "limit": 1e300}), "limit"),
        ("/v2/search/developer", json!({"query": "q", "k": "many"}), "k"),
        ("/v2/batch/scrape", json!({"urls": ["not a url"]}), "urls"),
        ("/v2/agent", json!({"prompt": "p", "maxCredits": 0.5}), "maxCredits"),
        ("/v2/extract", json!({"overrideWhitelist": "a"}), "overrideWhitelist"),
        ("/v2/parse", json!({"uploadRef": "a"}), "uploadRef"),
    ] {
        let Invalid(message) = try_order(path, &body).err().expect(field);
        assert!(message.starts_with(field), "{message}");
    }
}

#[test]
fn huge_figures_are_bounded() {
    let crawl = order(
        "/v2/crawl",
        json!({"url": URL, "limit": 1e300, "sitemap": "include", "scrapeOptions": {"timeout": 1e300}}),
    );
    assert_eq!(crawl.fit(&free(credits::UNLIMITED)).unwrap_err(), Unfit::TooDear { needed: credits::MAX + 1 });
    assert_eq!(crawl.timeout_ms(), Some(3_600_000));
    let long = order("/v2/scrape", json!({"url": format!("{}Example.com", "Ab.".repeat(200))}));
    assert!(long.host().is_some_and(|host| host.len() == 253 && host.ends_with("ab.example.com")));
    let batch = order("/v2/batch/scrape", json!({"urls": vec![URL; 100_000]}));
    assert_eq!(outcome(&batch, free(100_000)), (100_000, "maxPages=1".into()));
}

#[test]
fn an_override_changes_only_what_it_names() {
    let file = "prices:\n  json: 7\nother_formats:\n  hologram: 20\nimage_parser: true\n\n\
                fields:\n  scrape: [turbo]\nhosts:\n  x: [WWW.Example.com]\nfilling:\n  pdf_pages: 3\n";
    for file in [file.to_owned(), format!("\u{feff}{}", file.replace('\n', "\r\n"))] {
        let body = json!({"url": URL, "turbo": true, "formats": ["json", "audio", "hologram"]});
        let prices = Prices::with_overrides(&file).unwrap();
        let order = Order::new(Endpoint::Scrape, Version::V2, body.as_object().unwrap().clone(), &prices).unwrap();
        let fit = order.fit(&free(5000)).unwrap();
        assert_eq!(fit.hold, 1 + 7 + 4 + 20 + 29);
        assert_eq!(forwarded(&order, &fit)["parsers"], json!([{"type": "pdf", "maxPages": 3}, "image"]));
    }
    for empty in ["", "# nothing yet\n", "prices:\n"] {
        Prices::with_overrides(empty).unwrap();
    }
}

#[test]
fn a_fault_in_an_override_names_its_line() {
    for (file, cause) in [
        ("prices:\n  page: 1\n  jsn: 4\n", "jsn"),
        ("prices:\n  page: 1\n  json: 2000000\n", "2000000"),
        ("prices:\n  page: 1\n  json: -1\n", "-1"),
        ("prices:\n  page: 1\n  page: 2\n", "page"),
        ("filling:\n  pdf_pages: 1\n  divisor: 0\n", "between 1 and"),
        ("hosts:\n  x:\n    - https://x.com/\n", "not a host name"),
        ("prices:\n  page: 1\nhost: {}\n", "host"),
    ] {
        let error = Prices::with_overrides(file).unwrap_err();
        assert!(error.contains("line 3") && error.contains(cause), "{error}");
    }
}
