//! Quotes, and the explanation of a route.

use serde_json::json;

use super::{assert_has, column, refused, run};
use crate::support::Rig;

const CRAWL: &str = r#"/v2/crawl {"url":"https://example.com"}"#;

#[test]
fn a_quote_is_the_hold_that_the_call_then_gets() {
    let rig = Rig::new();
    let key = rig.key("agent", ["--daily-credits", "50"]);
    let quote = run(&rig, &format!("quote {CRAWL} --key agent"));
    assert_has(&quote, json!({"allowed": true, "max_credits": 35}));
    assert_eq!(quote["forwarded_body"]["limit"], 10);
    assert_eq!(run(&rig, "key show agent")["daily"]["held"], 0);

    let server = rig.serve();
    let reply = server.with_key(&key).post("/v2/crawl", json!({"url": "https://example.com"})).expect(200);
    assert_eq!(reply.header("x-firegate-credits-held"), Some("35"));
}

#[test]
fn a_quote_says_why_a_call_would_be_refused() {
    let rig = Rig::new();
    rig.key("agent", ["--daily-credits", "50"]);
    let dear = run(&rig, r#"quote /v2/crawl {"url":"https://example.com","limit":100} --key agent"#);
    assert_has(&dear, json!({"allowed": false, "code": "budget_exceeded"}));
    refused(&rig, "quote /v2/monitor", "must name a billed route");
    refused(&rig, "quote /v2/scrape {url}", "JSON");
    refused(&rig, "quote --key nobody", "There is no key");
}

#[test]
fn a_price_needs_neither_a_key_nor_an_account() {
    let rig = Rig::with(json!({"accounts": null}));
    assert_has(&run(&rig, "quote"), json!({"allowed": false, "code": "no_account", "max_credits": 100}));
}

#[test]
fn an_explanation_gives_each_account_its_reason() {
    let rig = Rig::with(json!({"refresh": {"enabled": false}, "accounts": null}));
    for (id, flags) in [
        ("best", "--remaining-credits-live 900"),
        ("cooling", "--cooldown-until 1h"),
        ("dry", "--remaining-credits-live 0"),
        ("lower", "--remaining-credits-live 300"),
        ("other", "--rpm-limit 5"),
        ("paused", "--rpm-limit 5"),
    ] {
        rig.write("key", format!("fc-{id}"));
        run(&rig, &format!("account add {id} --api-key-file key --plan-credits-live 1000 {flags}"));
    }
    run(&rig, "account disable paused");
    run(&rig, "key create agent --daily-credits 50 --accounts best,cooling,dry,lower,paused");

    let explained = run(&rig, "account explain --key agent");
    assert_has(&explained, json!({"allowed": true, "max_credits": 6}));
    assert_eq!(column(&explained["accounts"], "id"), json!(["best", "lower", "cooling", "other", "paused", "dry"]));
    assert_eq!(column(&explained["accounts"], "chosen"), json!([true, false, false, false, false, false]));
    let reasons = column(&column(&explained["accounts"], "skipped"), "reason");
    assert_eq!(reasons, json!([null, null, "cooling", "not_allowed", "paused", "credits"]));
}
