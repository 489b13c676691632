//! `/v2/admin/firecrawl`: firecrawl-lb's contract, and what it lacks.

use firegate::simulator::{Effect, Fault, Team};

use super::*;
use crate::support::{ACCOUNT, eventually};

const SECOND_KEY: &str = "fc-22222222222222222222222222222222";

fn pool(server: &Server) -> Api {
    Api { url: format!("{}{POOL}", server.admin.url), ..server.admin.clone() }
}

#[test]
fn accounts_and_credentials_keep_firecrawl_lbs_statuses_and_shapes() {
    let (_rig, server) = serve(json!({"refresh": {"enabled": false}}));
    let pool = pool(&server);
    let sent = json!({
        "id": "b", "team_label": "Team B", "plan_type": "hobby", "monthly_budget_credits": 3000,
        "remaining_credits_live": 2500, "plan_credits_live": 5000, "rpm_limit": 100, "max_concurrency": 5,
    });
    let created = pool.post("/accounts", sent.clone()).expect(201).json;
    assert_has(&created, sent);
    assert_has(&created, json!({"status": "active", "cooldown_until": null, "credentials": []}));
    assert_eq!(each(&pool.get("/accounts").json["accounts"], "id"), ["b", ACCOUNT]);
    pool.post("/accounts", json!({"id": "b", "team_label": "Other"})).blames(409, "id");
    let taken = pool.post("/accounts", json!({"id": "c", "team_label": "Team B"})).blames(409, "team_label");
    assert!(taken.json["detail"].is_string() && pool.get("/accounts/c").expect(404).json["detail"].is_string());
    let invalid = pool.post("/accounts", json!({"id": "c", "rpm_limit": 0})).expect(422).json;
    assert_has(
        &invalid["detail"][0],
        json!({"loc": ["body", "rpm_limit"], "msg": "must be at least 1", "input": null}),
    );
    pool.post("/accounts", json!({"id": "c", "monthly_budget": 5})).blames(422, "monthly_budget");

    let patched = pool.patch("/accounts/b", json!({"rpm_limit": null, "cooldown_until": "2099-07-01T08:39:38"}));
    assert_has(
        &patched.json,
        json!({"rpm_limit": null, "max_concurrency": 5, "cooldown_until": "2099-07-01T08:39:38Z"}),
    );
    assert_eq!(pool.patch("/accounts/b", json!({"status": "paused"})).json["status"], "paused");

    let add = |account: &str| {
        pool.post(&format!("/accounts/{account}/credentials"), json!({"id": "b1", "api_key": SECOND_KEY}))
    };
    add("c").expect(404);
    assert_eq!(add("b").expect(201).json, json!({"id": "b1", "name": null, "status": "active"}));
    add("b").blames(409, "id");
    pool.patch("/accounts/main/credentials/b1", json!({"status": "paused"})).expect(404);
    pool.patch("/accounts/b/credentials/b1", json!({})).blames(422, "status");
    assert_eq!(pool.patch("/accounts/b/credentials/b1", json!({"status": "paused"})).json["status"], "paused");
    for shown in [pool.get("/accounts"), server.admin.get("/api/audit-logs")] {
        assert!(!shown.text.contains("2222222") && !shown.text.contains("v1."), "{}", shown.text);
    }

    pool.delete("/accounts/b/credentials/b1").expect(200);
    assert_eq!(pool.delete("/accounts/b").expect(200).json["credentials"], json!([]));
    pool.get("/accounts/b").expect(404);
    pool.delete("/accounts/main").denied(409, "conflict");
}

#[test]
fn testing_a_pasted_key_fills_in_a_form_and_stores_nothing() {
    let (rig, server) = serve(json!({}));
    let pool = pool(&server);
    rig.simulator.add_team(Team::new("b").key(SECOND_KEY).credits(5000).concurrency(7));
    let test = |key: &str| pool.post("/credentials/test", json!({"api_key": key}));
    let known =
        json!({"outcome": "accepted", "remaining_credits_live": 5000, "plan_type": "hobby", "max_concurrency": 7});
    assert_has(&test(&format!(" {SECOND_KEY}\r\n")).expect(200).json, known.clone());
    assert!(!test("fc-s3cret and more").blames(422, "api_key").text.contains("s3cret"));
    pool.post("/accounts", json!({"id": "b", "api_key": "fc-two words"})).blames(422, "api_key");
    assert_eq!(each(&pool.get("/accounts").json["accounts"], "id"), [ACCOUNT]);

    let created = pool.post("/accounts", json!({"id": "b", "api_key": SECOND_KEY})).expect(201).json;
    assert_eq!(each(&created["credentials"], "id"), ["b-1"]);
    pool.post("/accounts", json!({"id": "c", "apiKey": SECOND_KEY})).blames(409, "api_key");
    let test_stored = || pool.post("/accounts/b/credentials/b-1/test", json!({})).expect(200).json;
    assert_has(&test_stored(), known);
    rig.simulator.revoke(SECOND_KEY);
    assert_has(&test_stored(), json!({"outcome": "rejected", "remaining_credits_live": null}));
    rig.simulator.inject(Fault::new(Effect::reply(500, "down", false)));
    assert_eq!(test("fc-another").json["outcome"], "unreachable");
}

#[test]
fn a_refresh_brings_back_a_topped_up_account_and_keeps_the_operators_limit() {
    let (rig, server) = serve(json!({}));
    let pool = pool(&server);
    rig.simulator.add_team(Team::new("b").key(SECOND_KEY).credits(0).concurrency(7));
    pool.post("/accounts", json!({"id": "b", "api_key": SECOND_KEY, "max_concurrency": 3})).expect(201);
    eventually("the first refresh", || pool.get("/accounts/b").json["status"] == "credit_exhausted");
    rig.simulator.top_up("b", 800);
    let refreshed = pool.post("/accounts/b/refresh", json!({})).expect(200).json;
    assert_has(&refreshed, json!({"status": "active", "remaining_credits_live": 800, "max_concurrency": 3}));
    pool.post("/accounts/c/refresh", json!({})).expect(404);
}

#[test]
fn a_cooldown_ends_by_itself() {
    let (rig, server) = serve(json!({}));
    let pool = pool(&server);
    assert_eq!(pool.patch("/accounts/main", json!({"cooldown_until": "1s"})).json["status"], "rate_limited");
    eventually("the cooldown to end", || pool.get("/accounts/main").json["status"] == "active");
    server.with_key(&rig.key("agent", ["--unlimited"])).scrape("https://example.com").expect(200);
}

#[test]
fn jobs_are_listed_cancelled_and_settled() {
    let (rig, server) = serve(json!({}));
    let (pool, agent) = (pool(&server), server.with_key(&rig.key("agent", ["--daily-credits", "500"])));
    let slow = "https://example.com/?delay_ms=600000";
    let start = |path, body| agent.post(path, body).expect(200).json["id"].as_str().unwrap().to_owned();
    let crawl = start("/v2/crawl", json!({"url": "https://example.com/?site=50000", "limit": 20, "delay": 60}));
    let stuck = start("/v2/agent", json!({"prompt": "wait", "urls": [slow], "maxCredits": 40}));

    assert_eq!(each(&pool.get("/jobs").json["jobs"], "upstream_job_id"), [&*stuck, &*crawl]);
    let listed = &pool.get("/jobs?endpoint=crawl&limit=1&offset=0").json["jobs"][0];
    assert_has(listed, json!({"account_id": ACCOUNT, "credential_id": "main-primary", "key_name": "agent"}));
    pool.get("/jobs?limit=501").blames(422, "limit");
    pool.get("/jobs?endpoint=scrape").blames(422, "endpoint");

    pool.post(&format!("/jobs/{}/cancel", listed["id"]), json!({"reason": "wrong site"})).expect(200);
    let ended = wait_for("the crawl to end", || {
        Some(pool.get(&format!("/jobs/{crawl}")).json).filter(|job| job["open"] == false)
    });
    assert_has(&ended, json!({"status": "cancelled", "credits_used_final": rig.simulator.bill().job(&crawl)}));

    let settled = pool.post(&format!("/jobs/{stuck}/settle"), json!({"credits": 17})).expect(200).json;
    assert_has(&settled, json!({"open": false, "credits_used_final": 17, "held": 0}));
    pool.post(&format!("/jobs/{stuck}/settle"), json!({"credits": 17})).expect(409);
    pool.post("/jobs/nothing/cancel", json!({})).expect(404);
    rig.cli(["ledger", "verify"]).success();
}
