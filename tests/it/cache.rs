//! Not paying twice for one page.

use firegate::simulator::Route;
use serde_json::{Value, json};

use crate::support::scene::{Scene, count, page};
use crate::support::{Api, Rig, in_parallel};

fn caching() -> Scene {
    Scene::on(Rig::new(), "--daily-credits 500 --cache")
}

fn is_hit(agent: &Api, body: &Value) -> bool {
    agent.post("/v2/scrape", body.clone()).header("x-firegate-cache") == Some("hit")
}

fn with(field: &str, value: Value) -> Value {
    let mut body = page("");
    body[field] = value;
    body
}

#[test]
fn a_thousand_identical_scrapes_cost_one() {
    let scene = caching();
    let scrape = |_| scene.agent.scrape("https://example.com/?delay_ms=300");
    let replies: Vec<_> = in_parallel(50, |_| (0..20).map(scrape).collect::<Vec<_>>()).into_iter().flatten().collect();
    assert_eq!((count(&replies, 200), scene.arrived(Route::Scrape), scene.assert_books_match_bill()), (1000, 1, 1));
    let stated: u64 = replies.iter().map(|it| it.json["data"]["metadata"]["creditsUsed"].as_u64().unwrap()).sum();
    assert!(replies.iter().all(|reply| reply.json["data"]["markdown"] == replies[0].json["data"]["markdown"]));
    assert_eq!((stated, &scene.run("usage --by key")["total"]["saved"]), (1, &json!(999)));
}

#[test]
fn private_requests_errors_and_partial_or_large_pages_are_never_kept() {
    let scene = caching();
    for body in [
        with("headers", json!({"Cookie": "a=1"})),
        with("actions", json!([{"type": "wait", "milliseconds": 1}])),
        with("profile", json!({"name": "mine"})),
        with("formats", json!(["markdown", "changeTracking"])),
        with("formats", json!(["markdown", {"type": "changeTracking"}])),
        with("zeroDataRetention", json!(true)),
        with("storeInCache", json!(false)),
        page("fail=site"),
        page("status=404"),
        page("bytes=2200000"),
        json!({"url": "https://gone.invalid"}),
        json!({"url": "https://example.com/?pages=200"}),
    ] {
        let before = scene.arrived(Route::Scrape);
        assert!(!is_hit(&scene.agent, &body) && !is_hit(&scene.agent, &body), "{body}");
        assert_eq!(scene.arrived(Route::Scrape), before + 2, "{body}");
    }
}

#[test]
fn max_age_decides_whether_a_kept_page_will_do() {
    let scene = caching();
    assert!(!is_hit(&scene.agent, &page("")));
    assert!(is_hit(&scene.agent, &with("maxAge", json!(3_600_000))));
    std::thread::sleep(std::time::Duration::from_millis(20));
    for other in [with("maxAge", json!(0)), with("maxAge", json!(10)), with("onlyMainContent", json!(false))] {
        assert!(!is_hit(&scene.agent, &other), "{other}");
    }
}

#[test]
fn replies_cross_keys_only_within_a_group_that_says_so() {
    let scene = caching();
    scene.run("group create shared --unlimited --share-cache");
    scene.run("group create apart --unlimited");
    let member = |name, group| scene.another(name, &format!("--unlimited --cache --group {group}"));
    let (first, second) = (member("first", "shared"), member("second", "shared"));
    let plain = scene.another("plain", "--unlimited --group shared");
    for agent in [&first, &scene.agent, &member("third", "apart"), &member("fourth", "apart"), &plain, &plain] {
        assert!(!is_hit(agent, &page("")));
    }
    assert!(is_hit(&second, &page("")));

    scene.run("key update first --group none");
    assert!(!is_hit(&first, &page("after-leaving")) && !is_hit(&second, &page("after-leaving")));
    scene.run("key update second --group none");
    assert!(!is_hit(&second, &page("")));
}

#[test]
fn a_hit_needs_a_key_in_good_standing_but_no_credits_rate_or_breaker_room() {
    let scene = Scene::on(Rig::new(), "--daily-credits 1 --cache --rpm 1 --breaker=max_repeats=2");
    assert_eq!((0..10).filter(|_| is_hit(&scene.agent, &page(""))).count(), 9);
    scene.run("key freeze agent");
    scene.agent.page("").refused(403, "key_frozen");
    scene.run("key revoke agent");
    scene.agent.page("").refused(401, "invalid_key");
}
