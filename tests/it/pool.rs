//! Several accounts behind one endpoint: routing, limits and failover.

mod churn;
mod reload;

use std::time::Duration;

use firegate::simulator::{Effect, Fault, Route};
use serde_json::json;

use crate::support::scene::{Scene, count, declared, exact_crawl, secret_of};
use crate::support::{Rig, eventually, in_parallel};

const BUSY: Effect = Effect::RateLimited { seconds: 600, header: true };

/// Serves, and waits until every account has been asked for its balance.
fn serving(rig: Rig, flags: &str) -> Scene {
    let scene = Scene::on(rig, flags);
    eventually("the first refresh", || {
        let accounts = scene.run("account list");
        accounts["accounts"].as_array().unwrap().iter().all(|account| !account["refreshed_at"].is_null())
    });
    scene
}

fn two_accounts(settings: serde_json::Value) -> Scene {
    let rig = Rig::pool(&[("a", 10_000), ("b", 10_000)]);
    rig.configure(settings);
    serving(rig, "--unlimited")
}

fn bills(scene: &Scene) -> [u64; 2] {
    scene.assert_books_match_bill();
    ["a", "b"].map(|team| scene.simulator.bill().team(team))
}

#[test]
fn the_pool_is_used_to_its_last_credit_from_the_very_first_call() {
    let rig = Rig::pool(&[("a", 5), ("b", 7)]);
    rig.simulator.inject(Fault::new(Effect::Latency(Duration::from_millis(300))).route(Route::CreditUsage));
    let scene = Scene::on(rig, "--unlimited");
    let replies = in_parallel(40, |_| scene.agent.scrape("https://example.com/?delay_ms=50"));
    assert_eq!((count(&replies, 200), count(&replies, 503), scene.arrived(Route::Scrape)), (12, 28, 12));
    assert_eq!(bills(&scene), [5, 7]);
}

#[test]
fn a_large_job_goes_where_it_fits_even_when_a_balance_is_stale() {
    let scene = serving(Rig::pool(&[("a", 50), ("b", 5000)]), "--unlimited");
    scene.simulator.configure(|options| options.round_time = Duration::ZERO);
    let first = scene.crawl(200, &[]);
    assert_eq!(scene.simulator.job(&first).team, "b");

    scene.simulator.top_up("a", 100_000);
    scene.run("account refresh a");
    scene.simulator.update_team("a", |team| team.credits = 50);
    let urls: Vec<_> = (0..200).map(|n| format!("https://example.com/{n}")).collect();
    let second = scene.agent.post("/v2/batch/scrape", json!({"urls": urls, "parsers": []})).id();
    assert_eq!((&*scene.simulator.job(&second).team, scene.charges("failover")), ("b", vec![0]));
    [first, second].iter().for_each(|job| scene.simulator.finish(job));

    scene.another("small", "--unlimited --accounts a").page("").expect(200);
    assert_eq!(bills(&scene), [1, 400]);
    let capped = scene.agent.post("/v2/crawl", json!({"url": "https://example.com"})).expect(200);
    assert!(capped.held() <= 4600 && capped.header("x-firegate-limits").unwrap().contains("limit="));
}

#[test]
fn a_429_cools_one_endpoint_of_one_account_and_then_callers_wait() {
    let scene = two_accounts(json!({"queue": {"wait_ms": 2000}}));
    scene.simulator.inject(Fault::new(BUSY).team("a").route(Route::Scrape));
    assert_eq!(count(&in_parallel(20, |_| scene.agent.page("")), 200), 20);
    scene
        .another("tied", "--unlimited --accounts a")
        .post("/v2/map", json!({"url": "https://example.com"}))
        .expect(200);

    scene.simulator.inject(Fault::new(BUSY).team("b").route(Route::Scrape));
    for reply in in_parallel(5, |_| scene.agent.page("")) {
        assert!(reply.refused(429, "pool_busy").header("retry-after").unwrap().parse::<u32>().unwrap() > 500);
    }
    assert_eq!(bills(&scene), [1, 20]);
}

#[test]
fn a_call_waits_out_a_short_cooldown() {
    let scene = Scene::on(Rig::new(), "--daily-credits 5 --rpm 1 --breaker=max_repeats=1");
    scene.strike_once(Route::Scrape, Effect::RateLimited { seconds: 1, header: false });
    scene.agent.page("").expect(200);
    assert_eq!((scene.charges("failover"), scene.assert_books_match_bill()), (vec![0], 1));
}

#[test]
fn bodies_of_any_allowed_size_fail_over_intact() {
    for kib in [63, 65, 900] {
        let scene = two_accounts(json!({}));
        scene.simulator.inject(Fault::new(BUSY).team("a").route(Route::Batch));
        let urls: Vec<_> = (0..kib).map(|n| format!("https://example.com/{n:01001}")).collect();
        let body = json!({"urls": urls, "parsers": []});
        scene.agent.post("/v2/batch/scrape", body.clone()).expect(200);
        let seen = scene.simulator.requests_to(Route::Batch);
        assert_eq!(seen.iter().map(|seen| seen.team.as_deref().unwrap()).collect::<Vec<_>>(), ["a", "b"]);
        assert!(seen[1].body == body);
        assert_eq!(scene.charges("failover"), [0]);
    }
}

#[test]
fn a_call_that_may_have_been_billed_never_goes_to_another_account() {
    let scene = two_accounts(json!({}));
    let unknown = Effect::reply(500, json!({"success": false}), true);
    for (effect, status) in [(unknown, 500), (Effect::Reset { billed: true }, 504)] {
        scene.strike_once(Route::Scrape, effect);
        scene.agent.page("").expect(status);
    }
    assert_eq!((scene.arrived(Route::Scrape), scene.assert_books_match_bill()), (2, 2));
}

#[test]
fn a_rejected_credential_gives_way_to_the_next_and_returns_by_itself() {
    let rig = Rig::pool(&[("a", 1000)]);
    rig.simulator.update_team("a", |team| team.keys.push("fc-spare-key".into()));
    let credentials = json!([{"id": "first", "api_key": secret_of("a")}, {"id": "spare", "api_key": "fc-spare-key"}]);
    rig.configure(json!({"accounts": [{"id": "a", "credentials": credentials}], "refresh": {"interval_ms": 1000}}));
    let scene = serving(rig, "--unlimited");
    let job = scene.crawl(2, &[]);
    scene.simulator.revoke(&secret_of("a"));
    scene.agent.page("").expect(200);
    scene.agent.get(&format!("/v2/crawl/{job}")).expect(200);
    scene.simulator.revoke("fc-spare-key");
    assert!(!scene.agent.page("").refused(503, "no_account").text.contains("Unauthorized"));
    scene.simulator.restore(&secret_of("a"));
    eventually("the credential to return", || scene.agent.page("").status == 200);
    assert_eq!(scene.assert_books_match_bill(), 4);
}

#[test]
fn an_accounts_budget_rate_and_concurrency_bind() {
    let a = declared("a", json!({"monthly_budget_credits": 6, "max_concurrency": 2}));
    let scene = two_accounts(json!({"accounts": [a, declared("b", json!({"rpm_limit": 4}))]}));
    assert_eq!(count(&in_parallel(10, |_| scene.agent.page("delay_ms=100")), 200), 10);
    assert_eq!(bills(&scene), [6, 4]);
    assert!(scene.simulator.peak_concurrency("a") <= 2);
    assert_eq!(scene.account("a")["skipped"]["reason"], "credits");
    assert_eq!(scene.account("b")["skipped"]["reason"], "rate");
}

#[test]
fn one_keys_flood_leaves_room_in_the_queue_for_another() {
    let rig = Rig::pool(&[("a", 1000)]);
    rig.simulator.update_team("a", |team| team.concurrency = Some(1));
    rig.configure(json!({"queue": {"max_waiting": 6, "max_waiting_per_key": 4}}));
    let scene = serving(rig, "--unlimited");
    let other = scene.another("other", "--unlimited");
    let replies = in_parallel(31, |n| if n == 0 { &other } else { &scene.agent }.page("delay_ms=300"));
    assert!(replies[0].status == 200 && count(&replies, 429) > 0);
    assert_eq!(scene.simulator.peak_concurrency("a"), 1);
}

#[test]
fn a_self_hosted_upstream_works_without_team_routes() {
    let rig = Rig::new();
    rig.simulator.configure(|options| options.team_routes = false);
    let scene = Scene::on(rig, "--daily-credits 50");
    scene.agent.page("").expect(200);
    scene.crawl(2, &[]);
    assert_eq!(scene.assert_books_match_bill(), 3);
    assert!(scene.account("main")["refresh_error"].as_str().unwrap().contains("no team/credit-usage"));
}

#[test]
fn a_tied_key_never_spills_over_and_its_hold_has_the_accounts_surcharge() {
    let dear = declared("b", json!({"surcharges": {"per_page": 4}}));
    let scene = two_accounts(json!({"accounts": [declared("a", json!({})), dear]}));
    scene.simulator.update_team("b", |team| team.surcharges.per_page = 4);
    let tied = scene.another("tied", "--daily-credits 12 --accounts b");
    assert_eq!([tied.page("").held(), tied.page("").held(), scene.agent.page("").held()], [5, 5, 1]);
    assert_eq!(tied.page("").refused(402, "budget_exceeded").json["details"]["needed"], 5);
    scene.run("account disable b");
    tied.page("").refused(503, "no_account");
    assert_eq!(bills(&scene), [1, 10]);
}

#[test]
fn surcharges_refuse_a_call_only_if_every_account_has_them() {
    let names: Vec<_> = (0..12).map(|n| format!("team-{n}")).collect();
    let rig = Rig::pool(&names.iter().map(|name| (name.as_str(), 10_000)).collect::<Vec<_>>());
    let scanned = |name: &String| declared(name, json!({"surcharges": {"threat_protection": *name != names[11]}}));
    rig.configure(json!({"accounts": names.iter().map(scanned).collect::<Vec<_>>()}));
    let scene = serving(rig, "--daily-credits 3");
    assert_eq!(scene.agent.page("").expect(200).held(), 1);
    assert_eq!(scene.simulator.job(&scene.crawl(1, &[])).team, names[11]);
    scene.run("account disable team-11");
    scene.agent.post("/v2/crawl", exact_crawl(1)).refused(503, "unbounded_cost");
}

#[test]
fn without_a_balance_a_402_stops_only_calls_as_large() {
    let rig = Rig::pool(&[("a", 50)]);
    rig.simulator.configure(|options| options.team_routes = false);
    let scene = Scene::on(rig, "--unlimited");
    scene.strike_once(Route::Crawl, Effect::reply(402, json!({"success": false}), false));
    for pages in [200, 200, 300] {
        scene.agent.post("/v2/crawl", exact_crawl(pages)).refused(503, "no_account");
    }
    assert_eq!(scene.arrived(Route::Crawl), 1);
    scene.agent.page("").expect(200);
}

#[test]
fn a_balance_that_can_no_longer_be_refreshed_is_forgotten() {
    for switched_off in [false, true] {
        let mut scene = serving(Rig::pool(&[("a", 1)]), "--unlimited");
        scene.agent.page("").expect(200);
        scene.agent.page("").refused(503, "no_account");
        scene.server.stop();
        scene.simulator.top_up("a", 100);
        scene.simulator.configure(|options| options.team_routes = switched_off);
        scene.configure(json!({"refresh": {"enabled": !switched_off}}));
        scene.restart();
        eventually("the balance to be unknown", || scene.account("a")["remaining_credits_live"].is_null());
        scene.agent.page("").expect(200);
    }
}
