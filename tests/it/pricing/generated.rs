//! Seeded random requests, budgets and accounts.

use fastrand::Rng;
use firegate::simulator::{self, WorstCase};
use serde_json::json;

use super::*;

const URLS: [&str; 7] = [
    URL,
    "example.com/a.pdf",
    "HTTP://me@WWW.X.COM/a",
    "twitter.com/a/status/1",
    "youtube.com/@a",
    "x.com/a/b.pdf",
    URL,
];

/// Adds some of these fields, each with one of the values listed for it.
fn add_some(random: &mut Rng, body: &mut Value, choices: Value) {
    for (key, values) in choices.as_object().unwrap() {
        if random.u8(..4) == 0 {
            body[key] = random.choice(values.as_array().unwrap()).unwrap().clone();
        }
    }
}

fn page_options(random: &mut Rng, v1: bool) -> Value {
    let mut options = json!({});
    let choices = if v1 {
        options = json!({"parsePDF": false, "jsonOptions": {}, "extract": {}});
        json!({"formats": [["json"], ["extract", "html"], []], "changeTrackingOptions": [{"modes": ["json"]}]})
    } else {
        let formats = json!([
            "json", "audio", "video", "deterministicJson", {"type": "question", "question": "q"},
            {"type": "query", "prompt": "q"}, {"type": "highlights", "query": "q"}, "summary",
            {"type": "changeTracking", "modes": ["json"]}, {"type": "json", "checkPromptInjection": true},
        ]);
        let chosen = formats.as_array().unwrap().iter().filter(|_| random.u8(..8) == 0).cloned();
        options["formats"] = chosen.chain([json!("markdown")]).collect();
        let cap = json!({"type": "pdf", "maxPages": random.u16(1..60)});
        json!({
            "parsers": [[], ["pdf"], [cap], ["pdf", cap], [{"type": "pdf"}, cap], ["image"]],
            "lockdown": [true, false], "redactPII": [true, false, {}], "checkPromptInjection": [true, false],
            "threatProtection": [{"mode": "normal"}, {"mode": "off"}, {}],
        })
    };
    add_some(random, &mut options, choices);
    options
}

fn any_request(random: &mut Rng) -> (String, Value) {
    let v1 = random.u8(..5) == 0;
    let (url, options) = (random.choice(URLS).unwrap(), page_options(random, v1));
    let (limit, urls) = (random.u8(1..=100), random.choose_multiple(URLS, 4));
    let scans = json!([{"mode": "normal"}]);
    let (route, mut body, choices) = match random.u8(..if v1 { 6 } else { 9 }) {
        0 => ("scrape", options, json!({"zeroDataRetention": [true]})),
        1 => ("batch/scrape", options, json!({"zeroDataRetention": [true]})),
        2 => ("map", json!({"url": url}), json!({"limit": [limit, 100_000], "threatProtection": scans})),
        3 => {
            let mut choices = json!({"limit": [limit], "scrapeOptions": [options], "threatProtection": scans});
            if !v1 {
                choices["sources"] = json!([["web", "news", "web"], [{"type": "images"}], ["web", "alexandria"]]);
                choices["enterprise"] = json!([["zdr"], ["anon"], ["default"]]);
            }
            ("search", json!({"query": "q"}), choices)
        }
        4 | 5 => {
            let mut choices = json!({
                "limit": [limit, 0, 1, 2.5, 3000], "maxConcurrency": [1, 3, 500], "delay": [0, 0.5, 60],
                "zeroDataRetention": [true], "allowExternalLinks": [true], "regexOnFullURL": [true, false],
                "includePaths": [["^/blog"], ["(?=a)"]], "excludePaths": [["a$"], [""], []],
            });
            if v1 {
                choices["ignoreSitemap"] = json!([true, false]);
            } else {
                choices["sitemap"] = json!(["skip", "include", "only"]);
                choices["prompt"] = json!(["p"]);
            }
            let options = if v1 || random.bool() { options } else { json!({}) };
            ("crawl", json!({"url": url, "scrapeOptions": options}), choices)
        }
        6 => ("parse", options, json!({"zeroDataRetention": [true]})),
        7 => ("search/developer", json!({"query": "q"}), json!({"k": [limit]})),
        _ => ("agent", json!({"prompt": "p"}), json!({"maxCredits": [limit, 7.9, 1e300]})),
    };
    match route {
        "scrape" => body["url"] = url.into(),
        "batch/scrape" => body["urls"] = urls.into(),
        _ => {}
    }
    add_some(random, &mut body, choices);
    (format!("/{}/{route}", if v1 { "v1" } else { "v2" }), body)
}

fn any_terms(random: &mut Rng) -> Terms {
    let mut amount = || match random.u32(..7) {
        0 | 1 => credits::UNLIMITED,
        digits => random.u64(..10u64.pow(digits - 1)),
    };
    let (free, room) = (amount(), amount().max(amount()));
    let mut rarely = || random.u8(..12) == 0;
    let surcharges = Surcharges {
        zero_data_retention: rarely(),
        search_zero_data_retention: rarely(),
        threat_protection: rarely(),
        lockdown: rarely(),
        per_page: 3 * u64::from(rarely()),
        ..Surcharges::default()
    };
    Terms { free, room, strict: rarely(), allowance: None, surcharges }
}

/// Fits an order, and checks what must hold for any request at all.
fn checked_fit(order: &Order, terms: &Terms) -> Option<Fit> {
    let (most, advice) = (terms.free.min(terms.room).min(credits::MAX), order.advice(terms));
    match order.fit(terms) {
        Ok(fit) => {
            assert!(fit.hold <= most && advice.is_none());
            assert_eq!(order.breakdown(&fit).iter().map(|line| line.credits).sum::<Credits>(), fit.hold);
            assert!(fit.page_ceiling == 0 || fit.pages * fit.page_ceiling >= fit.hold);
            assert!(order.limits_header(&fit).is_none_or(|header| http::HeaderValue::try_from(header).is_ok()));
            return Some(fit);
        }
        Err(Unfit::TooDear { needed }) if needed <= credits::MAX => {
            let with = |free| order.fit(&Terms { free, room: credits::UNLIMITED, ..*terms }).map(|fit| fit.hold);
            assert!(needed > most && with(needed - 1).is_err());
            assert_eq!(with(needed), Ok(needed));
        }
        Err(_) => {}
    }
    None
}

#[test]
fn no_forwarded_body_can_be_billed_above_its_hold() {
    let (mut random, mut judged) = (Rng::with_seed(1), 0);
    for _ in 0..6000 {
        let ((path, body), terms) = (any_request(&mut random), any_terms(&mut random));
        let order = order(&path, body.clone());
        let Some(fit) = checked_fit(&order, &terms) else { continue };
        let Surcharges {
            zero_data_retention, search_zero_data_retention, threat_protection, lockdown, per_page, ..
        } = terms.surcharges;
        let team = simulator::Surcharges {
            zero_data_retention,
            search_zero_data_retention,
            threat_protection,
            lockdown,
            per_page,
        };
        let sent = forwarded(&order, &fit);
        match team.worst_case(&path, &sent) {
            WorstCase::Credits(worst) if worst <= fit.hold => judged += 1,
            WorstCase::Rejected => assert_eq!(team.worst_case(&path, &body), WorstCase::Rejected, "{path} {sent}"),
            worst => panic!("{path} {sent} holds {} but can cost {worst:?} on {terms:?}", fit.hold),
        }
        for key in ["limit", "maxConcurrency", "k"].into_iter().filter(|key| body[key].is_number()) {
            assert_eq!(sent[key].as_f64(), body[key].as_f64().map(f64::ceil), "{key} was the caller's");
        }
    }
    assert!(judged > 3000, "{judged}");
}

#[test]
fn a_limit_that_is_advised_fits_and_the_next_does_not() {
    let (mut random, mut followed) = (Rng::with_seed(2), 0);
    for _ in 0..6000 {
        let ((path, mut body), terms) = (any_request(&mut random), any_terms(&mut random));
        let advice = order(&path, body.clone()).advice(&terms).unwrap_or_default();
        let Some(rest) = advice.strip_prefix("Send limit ").filter(|rest| !rest.contains("Also")) else { continue };
        let limit: u64 = rest.split([' ', ',', '.']).next().unwrap().parse().unwrap();
        for (limit, fits) in [(limit, true), (limit + 1, false)] {
            body["limit"] = limit.into();
            assert_eq!(order(&path, body.clone()).fit(&terms).is_ok(), fits, "{advice} {body}");
        }
        body.as_object_mut().unwrap().remove("limit");
        assert_eq!(order(&path, body).fit(&terms).is_ok(), advice.contains("omit"));
        followed += 1;
    }
    assert!(followed > 30, "{followed}");
}

/// Replaces one value somewhere in a body.
fn spoil(random: &mut Rng, value: &mut Value) {
    let children: Vec<_> = match value {
        Value::Object(object) => object.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children).filter(|_| random.u8(..8) > 0) {
        return spoil(random, child);
    }
    let odd =
        json!([null, -1, -0.0, 0, 1e-300, 1e300, u64::MAX, "", "é\u{0}", "://", "[", [], [[]], {}, {"type": 1}, true]);
    *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
}

#[test]
fn damaged_bodies_get_an_error_or_a_sound_price() {
    let (mut random, mut priced) = (Rng::with_seed(3), 0);
    for _ in 0..10_000 {
        let (path, mut body) = any_request(&mut random);
        spoil(&mut random, &mut body);
        let mut bytes = body.to_string().into_bytes();
        for _ in 0..random.u8(..5).saturating_sub(2) {
            let (from, to) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
            bytes[to] = if random.bool() { bytes[from] } else { random.u8(..) };
        }
        let (endpoint, version) = route(&path).unwrap();
        let endpoint = if random.bool() { endpoint } else { random.choice(Endpoint::ALL).unwrap() };
        let Ok(order) = parse_body(&bytes).and_then(|body| Order::new(endpoint, version, body, &Prices::built_in()))
        else {
            continue;
        };
        let mut terms = Terms { allowance: random.choice([0, 1, 50, u64::MAX]), ..any_terms(&mut random) };
        terms.surcharges.per_page = random.choice([0, 0, 0, u64::MAX]).unwrap();
        if let Some(fit) = checked_fit(&order, &terms) {
            assert!(parse_body(&order.body(&fit)).is_ok());
            priced += 1;
        }
    }
    assert!(priced > 500, "{priced}");
}
