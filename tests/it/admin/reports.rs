//! Usage, the request log, corrections and quotes.

use super::*;
use crate::support::{ACCOUNT, Key, eventually, in_parallel};

/// A key that has scraped a page and a PDF of 3 pages, out of 40 credits.
fn after_two_calls() -> (Rig, Server, Key) {
    let (rig, server) = serve(json!({"alerts": {"thresholds": [10]}}));
    let key = rig.key("=agent, \"one\"", ["--daily-credits", "40"]);
    for url in ["https://example.com/?private=1", "https://docs.example.org/a.pdf"] {
        server.with_key(&key).scrape(url).expect(200);
    }
    (rig, server, key)
}

fn rows(reply: &Reply) -> Vec<std::collections::HashMap<String, String>> {
    assert_eq!(reply.header("content-type"), Some("text/csv; charset=utf-8"), "{}", reply.text);
    csv::Reader::from_reader(reply.text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn every_report_shows_the_same_spending() {
    let (rig, server, key) = after_two_calls();
    let get = |path: &str| server.admin.get(path).expect(200).json;
    let usage = get("/admin/usage");
    assert_has(&usage["keys"][0]["daily"], json!({"limit": 40, "spent": 4, "held": 0, "remaining": 36}));
    assert_has(&usage, json!({"keys": rig.usage().0["keys"], "ledger": rig.usage().0["ledger"]}));

    let overview = get(&format!("{POOL}/overview"));
    let recent = json!({"total": 2, "success": 2, "error": 0});
    assert_has(
        &overview,
        json!({"total_accounts": 1, "active_accounts": 1, "active_jobs": 0, "recent_requests": recent}),
    );
    assert_has(
        &overview["endpoint_breakdown"],
        json!({"scrape": 2, "map": 0, "search": 0, "crawl": 0, "batch_scrape": 0}),
    );
    let report = get(&format!("/admin/keys/{}/report?range=7d", key.id));
    assert_eq!([&overview["total"]["credits"], &report["total"]["credits"], &report["credits_left"]], [4, 4, 36]);

    assert_eq!(each(&get("/admin/usage/chargeback?by=host")["rows"], "name"), ["docs.example.org", "example.com"]);
    let exported = rows(&server.admin.get("/admin/usage/chargeback.csv"));
    assert_eq!([&exported[0]["name"], &exported[0]["credits"]], ["'=agent, \"one\"", "4"]);
    eventually("the threshold's alert", || each(&get("/admin/alerts")["alerts"], "subject_id") == [&*key.id]);

    for (path, field) in [
        ("/admin/usage/chargeback?by=colour", "by"),
        ("/admin/usage/chargeback.csv?form=2030-01-01", "form"),
        ("/admin/alerts?limt=1", "limt"),
        ("/api/audit-logs?limit=0", "limit"),
        ("/v2/admin/firecrawl/overview?range=1y", "range"),
        ("/v2/admin/firecrawl/logs?limit=501", "limit"),
        ("/v2/admin/firecrawl/logs.csv?from=yesterday", "from"),
    ] {
        server.admin.get(path).blames(422, field);
    }
}

#[test]
fn the_log_has_firecrawl_lbs_fields_with_true_costs_and_a_correction_is_a_new_entry() {
    let (rig, server, key) = after_two_calls();
    let logs = |query: &str| server.admin.get(&format!("{POOL}/logs?{query}")).expect(200);
    assert!(!logs("").text.contains("private"));
    assert_eq!(each(&logs("endpoint=scrape&status=success&offset=1").json["logs"], "host"), ["example.com"]);
    let entry = logs("limit=1").json["logs"][0].take();
    let fields = json!({
        "account_id": ACCOUNT, "credential_id": "main-primary", "endpoint": "scrape",
        "status": "success", "upstream_status_code": 200, "credits_used_final": 3, "error_code": null,
        "error_message": null,
    });
    assert_has(&entry, fields);
    assert!(entry["created_at"].as_str().unwrap().ends_with('Z'));

    let path = format!("{POOL}/logs/{}", entry["id"]);
    let correct = |body| server.admin.post(&format!("{path}/correct"), body);
    correct(json!({"credits": 1})).blames(422, "reason");
    assert_has(&correct(json!({"credits": 1, "reason": "refunded"})).json, json!({"previous_total": 3, "total": 1}));
    let detail = server.admin.get(&path).expect(200).json;
    assert_has(&detail, json!({"charge": 3, "total": 1}));
    assert_eq!(each(&detail["corrections"], "charge"), [-2]);
    assert_eq!(rig.usage().spent(&key), 2);
    rig.cli(["ledger", "verify"]).success();
    server.admin.get(&format!("{POOL}/logs/999")).expect(404);
}

#[test]
fn an_export_streams_past_one_page() {
    let (rig, server) = serve(json!({}));
    let agent = server.with_key(&rig.key("agent", ["--unlimited"]));
    in_parallel(20, |_| (0..26).for_each(|_| drop(agent.scrape("https://example.com").expect(200))));
    let export = server.admin.get(&format!("{POOL}/logs.csv?key=agent"));
    assert_eq!(export.header("transfer-encoding"), Some("chunked"));
    let ids: std::collections::HashSet<_> = rows(&export).into_iter().map(|row| row["id"].clone()).collect();
    assert_eq!(ids.len(), 520);
}

#[test]
fn the_operator_gets_a_keys_own_quote_and_the_reason_for_its_route() {
    let (rig, server) = serve(json!({}));
    let key = rig.key("agent", ["--daily-credits", "50"]);
    let (path, body) = ("/v2/crawl", json!({"url": "https://example.com"}));
    let own = server.with_key(&key).post("/gateway/quote", json!({"path": path, "body": body})).expect(200).json;
    let question = json!({"key": "agent", "path": path, "body": body});
    assert_eq!(server.admin.post("/admin/quote", question.clone()).json, own);

    server.admin.post(&format!("{POOL}/accounts"), json!({"id": "bare"})).expect(201);
    let routing = server.admin.post("/admin/routing", question.clone()).expect(200).json;
    assert_eq!(routing["max_credits"], own["max_credits"]);
    assert_has(&routing["accounts"][0], json!({"id": ACCOUNT, "chosen": true}));
    assert_eq!(routing["accounts"][1]["skipped"]["reason"], "no_credential");

    for route in ["/admin/quote", "/admin/routing"] {
        assert_eq!(server.admin.post(route, json!({"path": path, "body": body})).json["allowed"], true);
        server.admin.post(route, json!({"key": "nobody", "path": path})).blames(404, "key");
        server.admin.post(route, json!({"key": "agent", "path": "/v2/nothing"})).blames(422, "path");
        server.admin.post(route, json!({"key": "agent", "path": path, "body": {"limit": "x"}})).blames(422, "body");
    }
    server.admin.delete("/admin/keys/agent").expect(200);
    server.admin.post("/admin/quote", question).blames(422, "key");
    assert_eq!(rig.simulator.bill().total, 0);
}
