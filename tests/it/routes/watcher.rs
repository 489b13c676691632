use super::*;

fn kinds(messages: impl Iterator<Item = String>) -> Vec<String> {
    messages.map(|message| message.split('"').nth(3).unwrap().to_owned()).collect()
}

#[test]
fn a_watcher_gets_each_document_once_as_it_comes_and_settles_the_job() {
    let scene = Scene::with(json!({"jobs": {"poll_interval_ms": 300_000, "max_poll_interval_ms": 300_000}}), 0);
    let api = scene.plain();
    scene.hold_jobs();
    let id = start(&api, "/v2/crawl", json!({"url": "https://example.com/?site=60&surrogate=1"}));
    let mut watcher = Watcher::open(&api, &format!("/v2/crawl/{id}"), false);
    scene.rig.simulator.step(&id, 2);
    assert_eq!(kinds(watcher.by_ref().take(3)), ["catchup", "document", "document"]);

    scene.finish_jobs();
    let rest: Vec<_> = watcher.collect();
    assert_eq!(std::collections::BTreeSet::from_iter(&rest[..58]).len(), 58);
    assert_eq!(kinds(rest[57..].iter().cloned()), ["document", "done", "done"]);
    assert_eq!((figure(&api, "spent"), figure(&api, "held")), (60, 0));
}

#[test]
fn a_watcher_is_told_of_a_cancel_a_failure_and_a_bad_key_after_the_upgrade() {
    let scene = Scene::new(500);
    let api = scene.agent.clone();
    let last = |api: &Api, id: &str| -> Value {
        serde_json::from_str(&Watcher::open(api, &format!("/v2/batch/scrape/{id}"), true).last().unwrap()).unwrap()
    };
    scene.rig.simulator.inject(Fault::job(JobFault::FailsToStart).times(1));
    let failed = start(&api, "/v2/batch/scrape", json!({"urls": [URL]}));
    assert_eq!(last(&api, &failed), json!({"type": "error", "error": "The job failed."}));

    scene.hold_jobs();
    let cancelled = start(&api, "/v2/batch/scrape", json!({"urls": [URL]}));
    api.delete(&format!("/v2/batch/scrape/{cancelled}")).expect(200);
    assert_eq!(last(&api, &cancelled)["data"]["status"], "cancelled");

    let refusal = last(&scene.server.with_token("fg_wrong"), &cancelled);
    assert!(refusal["error"].as_str().unwrap().starts_with("This key is not known"), "{refusal}");
}

#[test]
fn a_watcher_outlasts_failed_polls() {
    let scene = Scene::new(500);
    let api = scene.agent.clone();
    let id = start(&api, "/v2/batch/scrape", json!({"urls": [URL]}));
    scene.rig.settled();
    scene.rig.simulator.inject(Fault::new(Effect::reply(503, "", false)).route(Upstream::Status).times(2));
    let watcher = Watcher::open(&api, &format!("/v2/batch/scrape/{id}"), true);
    assert_eq!(kinds(watcher), ["catchup", "document", "done"]);
}
