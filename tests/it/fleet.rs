//! Many agents under one owner: groups, children, quotes, the breaker, giving back, and tags.

use std::process::Command;

use firegate::simulator::{Effect, JobFault, Route};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::scene::{Scene, count, exact_crawl, page};
use crate::support::{ACCOUNT, Api, Output, Reply, Rig, eventually, in_parallel};

fn mint(scene: &Scene, parent: &Api, settings: Value) -> Api {
    scene.server.with_token(parent.post("/gateway/keys", settings).expect(201).json["key"].as_str().unwrap())
}

#[test]
fn a_groups_budget_binds_its_members_on_top_of_their_own() {
    let rig = Rig::new();
    rig.cli(["group", "create", "team", "--daily-credits", "12"]).success();
    let scene = Scene::on(rig, "--daily-credits 3 --group team");
    let others = ["b", "c"].map(|name| scene.another(name, "--daily-credits 10 --group team"));
    assert_eq!(count(&in_parallel(10, |_| scene.agent.page("")), 200), 3);
    assert_eq!(count(&in_parallel(30, |n| others[n % 2].page("")), 200), 9);
    assert_eq!(others[0].page("").refused(402, "budget_exceeded").json["details"]["scope"], "group");
    assert_eq!(others[0].get("/gateway/budget").json["remaining"], 0);
    scene.run("group raise team 1");
    others[0].page("").expect(200);
    assert_eq!(scene.assert_books_match_bill(), 13);
}

#[test]
fn a_hundred_children_racing_spend_exactly_their_parents_budget() {
    let scene = Scene::on(Rig::new(), "--daily-credits 150 --can-delegate");
    let served = in_parallel(100, |n| {
        let child = mint(&scene, &scene.agent, json!({"name": format!("child-{n}"), "lifetime_credits": 3}));
        let last =
            std::iter::repeat_with(|| child.scrape("https://example.com")).enumerate().find(|it| it.1.status != 200);
        let (served, refusal) = last.unwrap();
        refusal.refused(402, "budget_exceeded");
        served
    });
    assert_eq!((served.iter().sum::<usize>(), scene.assert_books_match_bill()), (150, 150));
    assert!(served.iter().all(|&served| served <= 3));
}

#[test]
fn a_child_is_bound_by_its_ancestors_and_falls_with_them() {
    let scene = Scene::on(Rig::new(), "--daily-credits 50 --can-delegate --allow scrape,crawl --expires 1h");
    for wider in [json!({"allow": ["map"]}), json!({"expires": "2h"})] {
        let mut settings = wider;
        (settings["name"], settings["lifetime_credits"]) = ("wide".into(), 5.into());
        scene.agent.post("/gateway/keys", settings).refused(400, "invalid_request");
    }
    let child = mint(&scene, &scene.agent, json!({"name": "child", "lifetime_credits": 2, "can_delegate": true}));
    let leaf = mint(&scene, &child, json!({"name": "leaf", "lifetime_credits": 100}));
    leaf.post("/gateway/keys", json!({"name": "more", "lifetime_credits": 1})).expect(403);
    assert_eq!(count(&in_parallel(5, |_| leaf.page("")), 200), 2);
    assert_eq!(leaf.page("").json["details"]["scope"], "parent key");
    assert_eq!(scene.balance(), (2, 0));
    scene.run("key update agent --allow crawl");
    leaf.page("").refused(403, "endpoint_not_allowed");
    scene.run("key revoke agent");
    leaf.post("/v2/crawl", exact_crawl(1)).refused(401, "invalid_key");
}

#[test]
fn every_quote_is_the_hold_and_the_body_that_the_request_then_gets() {
    let scene = Scene::with(json!({"jobs": {"poll_interval_ms": 300_000}}), 0);
    scene.simulator.inject(firegate::simulator::Fault::job(JobFault::Manual));
    let url = "https://example.com/a";
    let calls = [
        (Route::Scrape, "/v2/scrape", json!({"url": url})),
        (Route::Scrape, "/v2/scrape", json!({"url": "https://x.com/someone"})),
        (
            Route::Scrape,
            "/v2/scrape",
            json!({"url": "https://example.com/a.pdf", "formats": [{"type": "json", "prompt": "Sum"}]}),
        ),
        (Route::Scrape, "/v1/scrape", json!({"url": url})),
        (Route::Map, "/v2/map", json!({"url": "https://youtube.com/@someone"})),
        (Route::Search, "/v2/search", json!({"query": "budgets", "scrapeOptions": {"formats": ["markdown"]}})),
        (Route::Batch, "/v2/batch/scrape", json!({"urls": [url, "https://example.com/b"]})),
        (Route::Crawl, "/v2/crawl", json!({"url": url, "limit": 100_000})),
        (Route::Crawl, "/v2/crawl", json!({"url": url, "includePaths": ["^/docs"]})),
        (Route::Agent, "/v2/agent", json!({"prompt": "Find it"})),
    ];
    let mut allowed = 0;
    for credits in [60, 500, 50_000] {
        let agent = scene.another(&format!("with-{credits}"), &format!("--daily-credits {credits}"));
        for (route, path, body) in &calls {
            let quote = agent.post("/gateway/quote", json!({"path": path, "body": body})).expect(200).json;
            if quote["allowed"] == false {
                // A call that would wait for held credits is not sent here, as it would wait in earnest.
                if quote["code"] != "budget_held" {
                    assert_eq!(agent.post(path, body.clone()).json["code"], quote["code"]);
                }
                continue;
            }
            let held = agent.post(path, body.clone()).expect(200).held();
            let lines: u64 =
                quote["breakdown"].as_array().unwrap().iter().map(|it| it["credits"].as_u64().unwrap()).sum();
            assert_eq!((&quote["max_credits"], lines), (&json!(held), held), "{body}");
            assert_eq!(quote["forwarded_body"], scene.simulator.requests_to(*route).pop().unwrap().body);
            allowed += 1;
        }
    }
    assert!(allowed >= 20, "{allowed} were allowed");
}

#[test]
fn the_breaker_stops_a_loop_within_a_tenth_of_its_day_and_cancels_its_jobs() {
    let scene = Scene::on(Rig::new(), "--daily-credits 500 --breaker --can-delegate");
    let child = mint(&scene, &scene.agent, json!({"name": "child", "lifetime_credits": 50}));
    scene.strike_once(Route::Crawl, Effect::Job(JobFault::Manual));
    let job = child.post("/v2/crawl", exact_crawl(10)).id();
    let run = |query: fn(usize) -> String| {
        let before = scene.balance().0;
        let refusal = (0..).map(|n| scene.agent.page(&query(n))).find(|reply| reply.status != 200).unwrap();
        assert!(scene.balance().0 - before < 50);
        refusal.refused(403, "key_frozen").text
    };
    assert!(run(|_| "same".into()).contains("same request"));
    child.page("").refused(403, "key_frozen");
    eventually("the job to be cancelled", || scene.simulator.job(&job).cancelled);
    child.get(&format!("/v2/crawl/{job}")).expect(200);
    scene.simulator.finish(&job);
    scene.assert_books_match_bill();

    scene.run("key unfreeze agent");
    assert!(run(|n| n.to_string()).contains("spent 25 credits"));
}

#[test]
fn a_raise_lets_calls_through_and_ends_by_itself() {
    let scene = Scene::on(Rig::new(), "--daily-credits 0");
    scene.run("key raise agent 2 --expires 1h");
    assert_eq!(count(&in_parallel(5, |_| scene.agent.page("")), 200), 2);
    scene.run("key raise agent 100 --expires 1s");
    eventually("the raise to end", || scene.agent.get("/gateway/budget").json["remaining"] == 0);
    scene.agent.page("").refused(402, "budget_exceeded");
}

#[test]
fn a_timed_out_call_is_given_back_only_if_firecrawl_never_billed_it() {
    let settings = json!({"upstream": {"timeout_ms": 1500}, "refresh": {"interval_ms": 1000, "quiet_period_ms": 500}});
    let scene = Scene::with(settings, 80);
    for (billed, spent) in [(false, 0), (true, 1)] {
        scene.strike_once(Route::Scrape, Effect::Silence { billed });
        assert_eq!(scene.agent.scrape("https://example.com").refused(504, "upstream_no_answer").held(), 10);
        scene.reaches(spent, 0);
    }
    assert_eq!(scene.charges("correction"), [-9, -10]);
    scene.assert_books_match_bill();

    scene.simulator.top_up(ACCOUNT, -7);
    eventually("the drift to show", || scene.account(ACCOUNT)["drift"] == 7);
    assert_eq!(scene.balance(), (1, 0));
}

#[test]
fn tags_split_the_bill() {
    let scene = Scene::new(50);
    let tagged = |tag: &str, path, body: Value| {
        Reply::to(scene.agent.request(Method::POST, path).header("x-firegate-tag", tag.as_bytes()).json(&body))
    };
    tagged("client é", "/v2/crawl", exact_crawl(4)).expect(200);
    tagged("=1+1", "/v2/scrape", page("")).expect(200);
    tagged(&"x".repeat(65), "/v2/scrape", page("")).refused(400, "invalid_request");
    scene.settled();
    let rows = scene.run("usage --by tag")["rows"].clone();
    assert_eq!(
        json!([0, 1].map(|row| [&rows[row]["name"], &rows[row]["credits"]])),
        json!([["client é", 4], ["=1+1", 1]])
    );
}

#[test]
fn the_walk_through_in_the_manual_prints_what_it_shows() {
    let manual = include_str!("../../docs/fleets.md");
    let blocks = |kind| manual.split("```").filter_map(|block| block.strip_prefix(kind)).collect::<String>();
    let rig = Rig::new();
    let server = rig.serve();
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_firegate")).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &blocks("sh\n")]).current_dir(rig.store.folder()).env_clear();
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    shell.env("FIREGATE_CONFIG", rig.config_file()).env("GATEWAY", &server.proxy.url);
    assert_eq!(Output::of(shell).success().stdout, blocks("text\n"));
}
