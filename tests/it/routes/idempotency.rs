use std::time::Duration;

use super::*;

fn submit(api: &Api, path: &str, token: &str, body: &Value) -> Reply {
    Reply::to(api.request(Method::POST, path).header("x-idempotency-key", token).json(body))
}

#[test]
fn twenty_submissions_at_once_through_two_gateways_start_one_job() {
    let scene = Scene::new(0);
    let (key, api) = scene.key_with(json!({}));
    let second = scene.rig.serve();
    let apis = [api, second.with_key(&key)];
    scene.rig.simulator.inject(Fault::new(Effect::Latency(Duration::from_millis(200))).routes(Upstream::BILLED));
    let jobs = [
        ("/v2/crawl", json!({"url": URL, "limit": 4})),
        ("/v2/batch/scrape", json!({"urls": [URL]})),
        ("/v2/agent", json!({"prompt": "find", "maxCredits": 20})),
    ];
    for (path, body) in &jobs {
        let ids = in_parallel(20, |index| text(&submit(&apis[index % 2], path, "once", body), "/id"));
        assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
        scene.rig.settled();
        let late = submit(&apis[0], path, "once", body);
        assert_eq!((text(&late, "/id"), late.header("x-firegate-credits-held")), (ids[0].clone(), Some("0")));
        apis[0].get(&text(&late, "/url")).expect(200);
    }
    assert_eq!(scene.rig.assert_books_match_bill(), 4 + 1 + 17);
    assert!(scene.rig.simulator.requests().iter().all(|seen| !seen.headers.contains_key("x-idempotency-key")));
}

#[test]
fn two_keys_that_use_the_same_token_get_a_job_each() {
    let scene = Scene::new(0);
    let body = json!({"urls": [URL]});
    let [first, second] = [(); 2].map(|()| text(&submit(&scene.plain(), "/v2/batch/scrape", NO_ID, &body), "/id"));
    assert_ne!(first, second);
}

#[test]
fn a_rejected_try_leaves_the_token_unused_and_an_unanswered_one_does_not() {
    let scene = Scene::new(500);
    let api = scene.agent.clone();
    let good = json!({"url": URL, "limit": 2});
    submit(&api, "/v2/crawl", "a", &json!({"url": URL, "limit": 9000})).refused(402, "budget_exceeded");
    submit(&api, "/v2/crawl", "a", &json!({"url": URL, "limit": 2, "webhook": 7})).refused(400, "BAD_REQUEST");
    submit(&api, "/v2/crawl", "a", &good).expect(200);
    assert_eq!(scene.rig.assert_books_match_bill(), 2);

    scene.rig.simulator.inject(Fault::new(Effect::Reset { billed: true }).route(Upstream::Crawl).times(1));
    submit(&api, "/v2/crawl", "b", &good).refused(504, "upstream_no_answer");
    submit(&api, "/v2/crawl", "b", &good).refused(409, "idempotency_conflict");
    assert_eq!(scene.rig.simulator.jobs().len(), 2);
}

#[test]
fn an_append_is_charged_only_its_increase_and_only_once() {
    let scene = Scene::pooled();
    let api = scene.plain();
    let id = start(&api, "/v2/batch/scrape", json!({"urls": [URL, URL, URL]}));
    assert_eq!(scene.rig.assert_books_match_bill(), 3);

    let more = json!({"urls": [URL, URL], "appendToId": id, "parsers": []});
    for _ in 0..2 {
        assert_eq!(text(&submit(&api, "/v2/batch/scrape", "more", &more), "/id"), id);
    }
    assert_eq!(scene.rig.assert_books_match_bill(), 5);

    in_parallel(10, |_| start(&api, "/v2/batch/scrape", more.clone()));
    api.post("/v2/batch/scrape", json!({"urls": [URL], "appendToId": id, "webhook": 7})).expect(400);
    assert_eq!(scene.rig.assert_books_match_bill(), 25);
    assert_eq!(api.get(&format!("/v2/batch/scrape/{id}")).json["creditsUsed"], 25);
}
