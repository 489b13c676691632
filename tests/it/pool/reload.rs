//! SIGHUP, and what becomes of jobs when their credential changes under them.

use firegate::simulator::{JobFault, Route};
use serde_json::{Value, json};

use super::{bills, serving, two_accounts};
use crate::support::scene::{Scene, declared, secret_of};
use crate::support::{Rig, Signal, eventually};

pub fn reload(scene: &Scene, settings: Value) {
    let reloads = || scene.server.logs().matches("reloaded the accounts").count();
    let before = reloads();
    scene.configure(settings);
    scene.server.signal(Signal::HUP);
    eventually("the reload", || reloads() > before);
}

#[test]
fn a_reload_changes_accounts_and_prices_and_names_what_needs_a_restart() {
    let rig = Rig::pool(&[("a", 1000), ("b", 1000)]);
    let prices = rig.write("prices.yaml", "prices:\n  json: 4\n");
    rig.configure(json!({"accounts": [declared("a", json!({}))], "prices_file": prices}));
    let scene = serving(rig, "--unlimited");
    let body = json!({"url": "https://example.com", "parsers": [], "formats": [{"type": "json", "prompt": "Title"}]});
    assert_eq!(scene.agent.post("/v2/scrape", body.clone()).held(), 5);
    scene.write("prices.yaml", "prices:\n  json: 9\n");
    reload(&scene, json!({"accounts": [declared("b", json!({}))], "proxy": {"threads": 1}}));
    assert_eq!(scene.agent.post("/v2/scrape", body).held(), 10);
    assert_eq!(bills(&scene), [5, 5]);
    scene.server.wait_for_log("proxy.threads has changed, which needs a restart");
}

#[test]
fn a_bad_file_is_named_with_its_line_and_changes_nothing() {
    let scene = two_accounts(json!({}));
    let prices = scene.write("prices.yaml", "prices:\n  json: 4\n  jsno: 4\n");
    scene.configure(json!({"accounts": [declared("b", json!({}))], "prices_file": prices}));
    scene.server.signal(Signal::HUP);
    scene.server.wait_for_log("line 3");
    scene.write("firegate.yaml", "accounts:\n  - id: b\n    credentials: []\n\n    rpm_limt: 5\n");
    scene.server.signal(Signal::HUP);
    eventually("the fault's line", || {
        scene.server.logs().lines().any(|it| it.contains("rpm_limt") && it.contains(":5"))
    });
    scene.agent.page("").expect(200);
    assert_eq!(scene.simulator.bill().team("a"), 1);
}

#[test]
fn a_job_stays_on_its_credential_through_a_pause_a_new_secret_a_removal_and_a_restart() {
    let mut scene = two_accounts(json!({}));
    let id = scene.crawl(5, &[JobFault::Manual]);
    let poll = |scene: &Scene| drop(scene.agent.get(&format!("/v2/crawl/{id}")).expect(200));
    scene.run("account disable a");
    poll(&scene);
    scene.agent.page("").expect(200);
    let renewed = json!({"id": "a", "credentials": [{"id": "a-1", "api_key": "fc-of-another-team"}]});
    reload(&scene, json!({"accounts": [renewed, declared("b", json!({}))]}));
    poll(&scene);
    reload(&scene, json!({"accounts": [declared("b", json!({}))]}));
    poll(&scene);
    scene.restart();
    poll(&scene);
    scene.simulator.finish(&id);
    assert_eq!(bills(&scene), [5, 1]);
    let polls = scene.simulator.requests_to(Route::Status);
    assert!(polls.iter().all(|seen| seen.headers["authorization"].ends_with(&secret_of("a"))));
}
