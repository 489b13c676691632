use std::time::Duration;

use super::*;

fn interact_path(api: &Api, url: &str) -> String {
    format!("/v2/scrape/{}/interact", scrape_id(api, url))
}

#[test]
fn a_call_with_no_ceiling_needs_an_allowance_which_is_held_and_then_settled() {
    let scene = Scene::new(0);
    let (without, with) = (scene.key_with(json!({"allow": EVERY_SCOPE})).1, scene.trusted(60));
    let calls = [
        ("/v2/extract", json!({"urls": [URL], "prompt": "title"})),
        ("/v1/scrape", json!({"url": format!("{URL}/a.pdf")})),
        ("/v2/scrape", json!({"url": "https://www.linkedin.com/in/someone"})),
        ("/v2/browser", json!({})),
    ];
    for (path, body) in calls {
        without.post(path, body.clone()).refused(503, "unbounded_cost");
        let reply = with.post(path, body).expect(200);
        assert_eq!(reply.header("x-firegate-credits-held"), Some("60"), "{path}");
        if path == "/v2/browser" {
            with.delete(&format!("{path}/{}", text(&reply, "/id"))).expect(200);
        }
    }
    assert_eq!(scene.rig.assert_books_match_bill(), 23 + 3 + 30 + 2);
}

#[test]
fn a_bill_past_the_allowance_is_booked_in_full() {
    let scene = Scene::new(0);
    scene.trusted(5).post("/v1/scrape", json!({"url": format!("{URL}/a.pdf?pages=40")})).expect(200);
    assert_eq!(scene.rig.assert_books_match_bill(), 40);
}

#[test]
fn the_gateway_closes_sessions_whose_time_is_up_even_after_a_restart() {
    let mut scene = Scene::new(0);
    let (key, api) = scene.key_with(json!({"allow": EVERY_SCOPE, "allowance": 20}));
    let execute = format!("/v2/browser/{}/execute", start(&api, "/v2/browser", json!({"ttl": 30})));
    let interact = interact_path(&api, URL);
    api.post(&interact, json!({"prompt": "click", "ttl": 30})).expect(200);
    for path in [&execute, &interact] {
        api.post(path, json!({"code": "1"})).expect(200);
    }
    assert_eq!(figure(&api, "held"), 40);
    // So that only the gateway can end them.
    scene.rig.simulator.configure(|options| options.sessions_expire = false);

    scene.restart();
    assert_eq!(scene.rig.assert_books_match_bill(), 2 + 1 + 7);
    let sent = scene.bodies_sent_to(Upstream::Interact).len();
    for path in [&execute, &interact] {
        scene.server.with_key(&key).post(path, json!({"code": "1"})).refused(410, "session_closed");
    }
    assert_eq!(scene.bodies_sent_to(Upstream::Interact).len(), sent);
}

#[test]
fn a_session_that_nobody_closes_can_cost_no_more_than_its_hold() {
    let scene = Scene::new(0);
    let api = scene.trusted(14);
    let forever = json!({"prompt": "click", "ttl": 3600, "activityTtl": 3600});
    let browser = format!("/v2/browser/{}", start(&api, "/v2/browser", forever.clone()));
    let interact = interact_path(&api, URL);
    api.post(&interact, forever).expect(200);
    scene.rig.simulator.age_sessions(Duration::from_secs(7200));
    scene.rig.simulator.wait_idle();
    api.post(&interact, json!({"code": "1"})).expect(410);
    for path in [browser, interact] {
        api.delete(&path).expect(404);
    }
    scene.rig.simulator.wait_idle();
    assert_eq!((scene.rig.simulator.bill().total, figure(&api, "spent") + figure(&api, "held")), (29, 29));
}

#[test]
fn an_interact_session_does_not_lapse_while_its_hold_lasts() {
    let scene = Scene::new(0);
    let api = scene.trusted(70);
    let path = interact_path(&api, URL);
    api.post(&path, json!({"code": "1", "activityTtl": 10})).expect(200);
    scene.rig.simulator.age_sessions(Duration::from_secs(400));
    scene.rig.simulator.wait_idle();
    api.post(&path, json!({"code": "2"})).expect(200);
    let billed = api.delete(&path).expect(200).json["creditsBilled"].as_u64().unwrap();
    assert_eq!(scene.rig.assert_books_match_bill(), 1 + billed);
}

#[test]
fn calls_that_race_to_open_a_scrapes_session_share_one() {
    let scene = Scene::new(0);
    let api = scene.trusted(14);
    let path = interact_path(&api, "https://example.com/?delay_ms=300");
    in_parallel(8, |_| api.post(&path, json!({"code": "1"})).expect(200));
    assert_eq!((scene.bodies_sent_to(Upstream::Interact).len(), figure(&api, "held")), (8, 14));
    api.delete(&path).expect(200);
    scene.rig.simulator.age_sessions(Duration::from_secs(7200));
    assert_eq!(scene.rig.assert_books_match_bill(), 1 + 2);
}

#[test]
fn a_session_whose_first_call_got_no_answer_is_still_closed_and_booked_exactly() {
    let scene = Scene::new(0);
    let api = scene.trusted(70);
    let path = interact_path(&api, URL);
    api.post(&path, json!({"language": "cobol"})).expect(400);
    assert_eq!(figure(&api, "held"), 0);
    scene.rig.simulator.inject(Fault::new(Effect::reply(502, "{}", true)).route(Upstream::Interact).times(1));
    api.post(&path, json!({"code": "1"})).refused(504, "upstream_no_answer");
    api.delete(&path).expect(200);
    assert_eq!(scene.rig.assert_books_match_bill(), 1 + 2);
}
