//! What a key may do, as the proxy enforces it. Every change is made while the gateway runs.

use std::io::Read;

use firegate::simulator::{JobFault, Route};
use reqwest::Method;
use serde_json::json;

use crate::support::scene::{Scene, count, exact_crawl, page};
use crate::support::{Reply, Rig, eventually, in_parallel, raw};

#[test]
fn the_tightest_window_refuses_and_says_when_credit_returns() {
    let scene = Scene::on(Rig::new(), "--daily-credits 1 --monthly-credits 2 --lifetime-credits 3");
    let other = scene.another("other", "--daily-credits 50");
    for (window, advice) in [("daily", "It resets at"), ("monthly", "It resets at"), ("lifetime", "does not reset")] {
        scene.agent.page("").expect(200);
        let refusal = scene.agent.page("").refused(402, "budget_exceeded").json;
        assert_eq!((&refusal["details"]["window"], &refusal["agent_hints"][0]), (&json!(window), &refusal["error"]));
        assert!(refusal["error"].as_str().unwrap().contains(advice), "{refusal}");
        other.page("").expect(200);
        scene.run(&format!("key update agent --{window}-credits 100"));
    }
}

#[test]
fn a_stated_limit_that_is_too_dear_is_refused_with_one_that_fits() {
    let scene = Scene::new(50);
    let refusal = scene.agent.post("/v2/crawl", exact_crawl(100)).refused(402, "budget_exceeded").json;
    assert!(refusal["error"].as_str().unwrap().contains("limit"), "{refusal}");
    assert_eq!((&refusal["details"]["needed"], scene.arrived(Route::Crawl)), (&json!(100), 0));
}

#[test]
fn a_token_is_taken_in_each_of_its_spellings_and_no_other() {
    let scene = Scene::new(50);
    let token = &scene.key.token;
    let with = |value: String| {
        Reply::to(
            scene
                .server
                .proxy
                .request(Method::POST, "/v2/scrape")
                .header("authorization", value.as_bytes())
                .json(&page("")),
        )
    };
    for good in [format!("bearer  {token}"), format!("Bearer fc-{token}")] {
        with(good).expect(200);
    }
    for bad in ["Bearer".into(), format!("Bearer {token}x"), format!("Basic {token}"), "Bearer fg_é".into()] {
        with(bad).refused(401, "invalid_key");
    }
    scene.server.proxy.page("").refused(401, "invalid_key");
}

#[test]
fn scopes_strictness_and_allowances_apply_from_the_next_call() {
    let scene = Scene::on(Rig::new(), "--daily-credits 500 --allow scrape");
    scene.agent.post("/v2/crawl", exact_crawl(1)).refused(403, "endpoint_not_allowed");
    scene.run("key update agent --allow scrape,crawl,extract --strict");
    assert_eq!(
        scene.agent.scrape("https://example.com").refused(503, "unbounded_cost").json["details"]["field"],
        "parsers"
    );
    scene.agent.page("").expect(200);

    let extract = || scene.agent.post("/v2/extract", json!({"urls": ["https://example.com"], "prompt": "Prices"}));
    scene.run("key update agent --strict=false");
    extract().refused(503, "unbounded_cost");
    scene.run("key update agent --allowance 100");
    assert_eq!(extract().expect(200).held(), 100);
    assert_eq!(scene.assert_books_match_bill(), 1 + 23);
}

#[test]
fn concurrency_counts_jobs_and_the_rate_counts_billed_calls_but_polls_always_pass() {
    let scene = Scene::on(Rig::new(), "--daily-credits 500 --max-concurrency 1 --rpm 5");
    let job = scene.crawl(2, &[JobFault::Manual]);
    assert!(scene.agent.page("").refused(429, "concurrency_exceeded").header("retry-after").is_some());
    scene.run("key update agent --max-concurrency none");
    assert_eq!(count(&in_parallel(20, |_| scene.agent.page("")), 200), 4);
    assert!(scene.agent.page("").refused(429, "rate_limited").header("retry-after").is_some());
    scene.agent.get(&format!("/v2/crawl/{job}")).expect(200);
    scene.agent.delete(&format!("/v2/crawl/{job}")).expect(200);
}

#[test]
fn a_key_stops_when_it_expires() {
    let scene = Scene::new(5000);
    scene.agent.page("").expect(200);
    scene.run("key update agent --expires 1s");
    eventually("the expiry", || scene.agent.page("").status == 401);
    assert!(scene.agent.get("/gateway/budget").expect(401).text.contains("has expired"));
    scene.run("key update agent --expires none");
    scene.agent.page("").expect(200);
}

#[test]
fn rotation_keeps_the_balance_and_the_jobs_and_ends_the_old_token_after_its_grace() {
    let scene = Scene::new(5000);
    let job = scene.crawl(2, &[]);
    let rotate =
        |flags: &str| scene.server.with_token(scene.run(&format!("key rotate agent{flags}"))["key"].as_str().unwrap());
    let second = rotate(" --grace 1h");
    scene.agent.page("").expect(200);
    second.page("").expect(200);
    let third = rotate("");
    for old in [&scene.agent, &second] {
        old.page("").refused(401, "invalid_key");
        old.get(&format!("/v2/crawl/{job}")).refused(401, "invalid_key");
    }
    third.get(&format!("/v2/crawl/{job}")).expect(200);
    scene.reaches(4, 0);
    rotate(" --grace 1s");
    eventually("the grace to end", || third.page("").status == 401);
}

#[test]
fn revocation_is_immediate_and_open_work_still_settles() {
    let scene = Scene::new(50);
    let job = scene.crawl(5, &[JobFault::Manual]);
    let mut slow = scene.send(&scene.wire("/v2/scrape", "Connection: close\r\n", &page("delay_ms=1500")));
    scene.await_arrivals(Route::Scrape, 1);
    scene.run("key revoke agent");
    scene.agent.page("").refused(401, "invalid_key");
    scene.agent.get(&format!("/v2/crawl/{job}")).expect(200);
    let unsent_body = scene.wire("/v2/scrape", "Expect: 100-continue\r\n", &json!(0));
    assert!(raw(scene.server.address(), &unsent_body[..unsent_body.len() - 1]).starts_with("HTTP/1.1 401"));

    let mut reply = String::new();
    slow.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    scene.simulator.finish(&job);
    assert_eq!(scene.assert_books_match_bill(), 6);
    scene.agent.page("").refused(401, "invalid_key");
}

#[test]
fn keyless_callers_are_paid_for_by_the_named_key_and_only_from_the_named_addresses() {
    let mut scene = Scene::with(json!({"proxy": {"keyless": {"key": "agent", "from": ["127.0.0.0/8"]}}}), 2);
    let revoked = scene.another("revoked", "--unlimited");
    scene.run("key revoke revoked");
    for bad in [revoked, scene.server.with_token("fg_wrong")] {
        bad.page("").refused(401, "invalid_key");
    }
    let from_a_page = scene.server.proxy.request(Method::POST, "/v2/scrape").header("origin", "https://example.com");
    Reply::to(from_a_page.json(&page(""))).refused(401, "invalid_key");
    scene.server.proxy.page("").expect(200);
    scene.server.with_token("fc-dummy").page("").expect(200);
    scene.server.proxy.page("").refused(402, "budget_exceeded");
    assert_eq!(scene.balance(), (2, 0));

    scene.configure(json!({"proxy": {"keyless": {"from": ["10.0.0.0/8"]}}}));
    scene.restart();
    scene.server.proxy.page("").refused(401, "invalid_key");
}
