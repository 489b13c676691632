//! The fence must shut out the premium hosts and change nothing else about a crawl.

use regex::Regex;
use serde_json::json;

use super::*;

/// The price of a page, and the forwarded body, for a crawl with these fields.
fn crawl(mut fields: Value) -> (Credits, Value) {
    fields["scrapeOptions"] = json!({"parsers": []});
    fields.as_object_mut().unwrap().entry("url").or_insert(URL.into());
    let order = order("/v2/crawl", fields);
    let fit = order.fit(&free(5000)).unwrap();
    (fit.page_ceiling, forwarded(&order, &fit))
}

fn regex(pattern: &Value) -> Regex {
    Regex::new(pattern.as_str().unwrap()).unwrap()
}

#[test]
fn the_fence_covers_premium_hosts_and_no_others() {
    let (page, body) = crawl(json!({"regexOnFullURL": false}));
    assert_eq!((page, &body["regexOnFullURL"]), (1, &json!(true)));
    let fence = regex(&body["excludePaths"][0]);
    for url in ["https://x.com/a", "http://me@mobile.twitter.com.:81?a", "https://de.linkedin.com/in/a"] {
        assert!(fence.is_match(url), "{url}");
    }
    for url in ["https://box.com/", "https://x.com.example.com/", "https://example.com/?to=https://x.com/"] {
        assert!(!fence.is_match(url), "{url}");
    }
}

#[test]
fn a_strict_key_can_send_the_fence_that_the_manual_gives() {
    let (_, body) = crawl(json!({"limit": 10}));
    assert!(include_str!("../../../docs/pricing.md").contains(body["excludePaths"][0].as_str().unwrap()));
    assert_eq!(outcome(&order("/v2/crawl", body), Terms { strict: true, ..free(50) }), (39, String::new()));
}

#[test]
fn everyday_patterns_are_translated() {
    for pattern in ["blog/.*", "^/blog/.*$", r"\.pdf$", "^/(en|de)/docs(/|$)", r"^/?v\d+/[^/]+/?$", "(?i)login", "/a/*"]
    {
        assert_eq!(crawl(json!({"includePaths": [pattern], "excludePaths": [pattern]})).0, 1, "{pattern}");
    }
    assert_eq!(crawl(json!({"includePaths": ["^/blog"]})).1["includePaths"], json!(["^https?://[^/]+/blog"]));
    assert_eq!(crawl(json!({"excludePaths": ["^/a"], "regexOnFullURL": true})).1["excludePaths"][1], "^/a");
}

#[test]
fn a_crawl_that_cannot_be_fenced_is_left_alone_and_holds_the_x_price() {
    for fields in [
        json!({"prompt": "the blog"}),
        json!({"url": "https://x.com/a"}),
        json!({"includePaths": ["^/(?!admin)"]}),
        json!({"excludePaths": ["a$b?"]}),
        json!({"excludePaths": ["a".repeat(300)]}),
        json!({"excludePaths": ["^/a"], "allowExternalLinks": true}),
    ] {
        let (page, body) = crawl(fields.clone());
        assert_eq!((page, &body["excludePaths"], body.get("regexOnFullURL")), (30, &fields["excludePaths"], None));
    }
}

fn any_pattern(random: &mut fastrand::Rng, depth: u8) -> String {
    let atoms = ["a", "b", "/", "/", ".", "^", "$", r"\b", r"\?", r"\.", "[^/]", "[^a-]", "[/b]", r"\w", r"\W", "com"];
    let part = |_| {
        let atom = match random.u8(..6) {
            0 if depth > 0 => format!("({}|{})", any_pattern(random, depth - 1), any_pattern(random, depth - 1)),
            _ => random.choice(atoms).unwrap().to_owned(),
        };
        atom + random.choice(["", "", "", "", "", "*", "+", "?", "{2}", "{1,2}"]).unwrap()
    };
    (0..=depth).map(part).collect()
}

#[test]
fn a_translated_pattern_matches_a_url_exactly_when_the_original_matches_its_path() {
    let (mut random, mut translated) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..600 {
        let pattern = json!(any_pattern(&mut random, round as u8 % 3));
        let (page, body) = crawl(json!({"includePaths": [pattern]}));
        if page != 1 {
            continue;
        }
        translated += 1;
        let (on_path, on_url) = (regex(&pattern), regex(&body["includePaths"][0]));
        for _ in 0..30 {
            let rest: String = (0..random.u8(..6)).map(|_| random.choice(["a", "b", "/", ".", "-"]).unwrap()).collect();
            let url = format!("https://a.b.com/{rest}{}", random.choice(["", "?a/b", "#/ab.com", "?"]).unwrap());
            assert_eq!(on_url.is_match(&url), on_path.is_match(&format!("/{rest}")), "{pattern} as {on_url} on {url}");
        }
    }
    assert!(translated > 450, "{translated}");
}
