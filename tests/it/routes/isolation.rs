use std::collections::BTreeSet;

use firegate::firecrawl::{Action, Endpoint, ROUTES, Route};

use super::*;

const PRIVATE: &str = "https://private.example";

/// Every kind of id that a key can come by. Its jobs and sessions stay open.
fn ids_of(owner: &Api) -> Vec<String> {
    let agent = owner.post("/v2/agent", json!({"prompt": "find", "urls": [PRIVATE], "maxCredits": 20}));
    let interacted = scrape_id(owner, PRIVATE);
    owner.post(&format!("/v2/scrape/{interacted}/interact"), json!({"code": "1"})).expect(200);
    let parsed = Reply::to(upload(owner).body(form(&[("file", b"%PDF")])));
    let calls = [
        ("/v2/crawl", json!({"url": PRIVATE, "limit": 2, "scrapeOptions": {"parsers": []}})),
        ("/v1/crawl", json!({"url": PRIVATE, "limit": 2})),
        ("/v2/batch/scrape", json!({"urls": [PRIVATE], "parsers": []})),
        ("/v1/batch/scrape", json!({"urls": [PRIVATE]})),
        ("/v2/extract", json!({"urls": [PRIVATE], "prompt": "title"})),
        ("/v1/deep-research", json!({"query": PRIVATE})),
        ("/v1/llmstxt", json!({"url": PRIVATE})),
        ("/v2/search", json!({"query": PRIVATE})),
        ("/v2/map", json!({"url": PRIVATE})),
        ("/v2/browser", json!({})),
    ];
    let mut ids = vec![text(&agent, "/id"), text(&agent, "/threadId"), text(&parsed, "/data/metadata/scrapeId")];
    ids.extend([interacted, scrape_id(owner, PRIVATE)]);
    ids.extend(calls.map(|(path, body)| start(owner, path, body)));
    ids
}

fn path_of(route: &Route, id: &str) -> String {
    route.template.replace("{id}", id).replace("{name}", NO_ID)
}

/// Marked by a header that reaches the upstream, to tell it from the gateway's own polls.
fn call(api: &Api, route: &Route, id: &str, body: &Value) -> Reply {
    let request = api.request(route.method.parse().unwrap(), &path_of(route, id)).header("x-origin", "caller");
    Reply::to(if route.method == "POST" { request.json(body) } else { request })
}

fn forwarded(scene: &Scene) -> usize {
    scene.rig.simulator.requests().iter().filter(|seen| seen.headers.contains_key("x-origin")).count()
}

#[test]
fn another_keys_id_is_like_one_that_never_was_on_every_route() {
    let scene = Scene::new(0);
    scene.hold_jobs();
    let (_, owner) = scene.key_with(json!({"allow": EVERY_SCOPE, "allowance": 30, "can_delegate": true}));
    let ids = ids_of(&owner);
    let minted = owner.post("/gateway/keys", json!({"name": "child", "lifetime_credits": 50})).expect(201);
    let books = || [figure(&owner, "spent"), figure(&owner, "held")];
    let (before, body) = (books(), json!({"code": "1", "rating": "good"}));
    let mut routes: Vec<_> = ROUTES.iter().filter(|route| route.template.contains("{id}")).collect();

    for other in [scene.trusted(30), scene.server.with_token(&text(&minted, "/key"))] {
        for route in &routes {
            let never = call(&other, route, NO_ID, &body).refused(404, "job_not_found");
            for id in &ids {
                assert_eq!(call(&other, route, id, &body).text, never.text, "{route:?}");
                if matches!(route.action, Action::Poll(endpoint) if endpoint.has_pages()) {
                    let told = json!({"type": "error", "error": never.json["error"]}).to_string();
                    assert_eq!(Vec::from_iter(Watcher::open(&other, &path_of(route, id), true)), [told]);
                }
            }
        }
        for route in ROUTES.iter().filter(|route| matches!(route.action, Action::Own(_) | Action::Budget)) {
            let view = call(&other, route, "", &body).expect(200).text;
            assert!(!view.contains("private") && !ids.iter().any(|id| view.contains(id)), "{route:?}: {view}");
        }
        assert_eq!([figure(&other, "spent"), figure(&other, "held")], [0, 0]);
    }
    assert_eq!((forwarded(&scene), books()), (0, before));

    // The same calls do get through for the owner, so the refusals above were about whose the ids are.
    routes.sort_by_key(|route| route.method == "DELETE");
    for route in routes {
        let passes =
            |id: &String| !matches!(call(&owner, route, id, &body).json["code"].as_str(), Some("job_not_found"));
        assert!(ids.iter().any(passes), "{route:?}");
    }
}

#[test]
fn another_keys_id_in_a_body_never_reaches_firecrawl() {
    let scene = Scene::new(0);
    scene.hold_jobs();
    let (owner, other) = (scene.trusted(30), scene.trusted(30));
    let ids = ids_of(&owner);
    let (opened, unopened) = (scrape_id(&other, URL), scrape_id(&other, URL));
    other.post(&format!("/v2/scrape/{opened}/interact"), json!({"code": "1"})).expect(200);
    let books = || [&owner, &other].map(|api| [figure(api, "spent"), figure(api, "held")]);
    let before = books();

    for route in ROUTES.iter().filter(|route| route.method == "POST") {
        let (fields, body): (&[&str], _) = match route.action {
            Action::Bill(Endpoint::Interact) => (&["existingSessionId"], json!({"code": "1"})),
            Action::Bill(Endpoint::BatchScrape) => (&["appendToId", "threadId"], json!({"urls": [URL]})),
            Action::Bill(Endpoint::Agent) => (&["appendToId", "threadId"], json!({"prompt": "go on"})),
            Action::Bill(_) => (&["appendToId", "threadId"], json!({"url": URL, "query": "q"})),
            Action::Revisit => (&["jobId"], json!({"rating": "good", "endpoint": "scrape"})),
            _ => continue,
        };
        for (field, own) in fields.iter().flat_map(|field| [(field, &opened), (field, &unopened)]) {
            let naming = |id: &str| {
                let mut body = body.clone();
                body[field] = id.into();
                call(&other, route, own, &body)
            };
            let never = naming(NO_ID);
            assert!(matches!(never.status, 400 | 404), "{route:?} {field}: {}", never.text);
            ids.iter().for_each(|id| assert_eq!(naming(id).text, never.text, "{route:?} {field}"));
        }
    }
    assert_eq!((forwarded(&scene), books()), (0, before));
}

#[test]
fn account_settings_monitors_and_activity_are_never_forwarded() {
    let scene = Scene::new(0);
    let api = scene.trusted(30);
    for path in ["team/threat-protection", "team/siem", "team/activity", "monitor", "parse/upload-url", "slack/x"] {
        for method in [Method::GET, Method::PUT, Method::POST] {
            let request = api.request(method, &format!("/v2/{path}")).header("x-origin", "caller");
            Reply::to(request.json(&json!({}))).refused(403, "unknown_endpoint");
        }
    }
    assert_eq!(forwarded(&scene), 0);
}

#[test]
fn a_webhook_is_passed_on_and_a_feedback_refund_is_not_credited() {
    let scene = Scene::new(500);
    let api = scene.agent.clone();
    start(&api, "/v2/batch/scrape", json!({"urls": [URL], "webhook": "https://example.com/hook"}));
    assert_eq!(scene.bodies_sent_to(Upstream::Batch)[0]["webhook"], "https://example.com/hook");
    let refund = Effect::reply(200, json!({"success": true, "creditsRefunded": 1}), false);
    scene.rig.simulator.inject(Fault::new(refund).route(Upstream::Feedback));
    let search = start(&api, "/v2/search", json!({"query": "q"}));
    api.post(&format!("/v2/search/{search}/feedback"), json!({"rating": "bad"})).expect(200);
    assert_eq!(scene.rig.assert_books_match_bill(), 1 + 2);
}

#[test]
fn profiles_and_tags_get_the_keys_prefix_wherever_they_stand() {
    let scene = Scene::new(0);
    let (key, api) = scene.key_with(json!({"allow": EVERY_SCOPE, "allowance": 30}));
    let named = json!({"formats": ["markdown", {"type": "changeTracking", "tag": "t"}], "profile": {"name": "t"}});
    let bare = json!({"formats": ["markdown", "changeTracking"]});
    let v1_named = json!({"formats": ["markdown", "changeTracking"], "changeTrackingOptions": {"tag": "t"}});
    let forms = [
        ("v2", &named, "/formats/1/tag", "-t"),
        ("v2", &named, "/profile/name", "-t"),
        ("v2", &bare, "/formats/1/tag", ""),
        ("v1", &v1_named, "/changeTrackingOptions/tag", "-t"),
        ("v1", &bare, "/changeTrackingOptions/tag", ""),
    ];
    for (version, options, field, suffix) in forms {
        let beside = |name: &str, value: Value| {
            let mut body = options.clone();
            body[name] = value;
            body
        };
        let places = [
            ("scrape", beside("url", json!(URL)), ""),
            ("batch/scrape", beside("urls", json!([URL])), ""),
            ("crawl", json!({"url": URL, "limit": 1, "scrapeOptions": options}), "/scrapeOptions"),
            ("search", json!({"query": "q", "limit": 1, "scrapeOptions": options}), "/scrapeOptions"),
            ("extract", json!({"urls": [URL], "scrapeOptions": options}), "/scrapeOptions"),
        ];
        for (name, body, under) in places {
            let quote = api.post("/gateway/quote", json!({"path": format!("/{version}/{name}"), "body": body}));
            assert_eq!(text(&quote, &format!("/forwarded_body{under}{field}")), format!("{}{suffix}", key.id));
        }
    }
    start(&api, "/v2/browser", json!({"profile": {"name": "t"}}));
    assert_eq!(scene.bodies_sent_to(Upstream::Browser)[0]["profile"]["name"], format!("{}-t", key.id));
}

#[test]
fn profiles_tags_threads_and_read_backs_stay_on_their_account() {
    let scene = Scene::pooled();
    let api = scene.plain();
    let tracked = json!({"url": URL, "formats": ["markdown", "changeTracking"]});
    let with_profile = json!({"url": URL, "profile": {"name": "login"}});
    scene
        .rig
        .simulator
        .inject(Fault::new(Effect::Latency(std::time::Duration::from_millis(100))).route(Upstream::Scrape));
    let replies =
        in_parallel(8, |index| api.post("/v2/scrape", [&tracked, &with_profile][index % 2].clone()).expect(200));
    let teams =
        |route| BTreeSet::from_iter(scene.rig.simulator.requests_to(route).into_iter().flat_map(|seen| seen.team));
    let home = teams(Upstream::Scrape);
    assert_eq!(home.len(), 1);

    // Turned away by its home, a tracked scrape waits where another would move.
    let home = home.first().unwrap();
    let limited = Fault::new(Effect::RateLimited { seconds: 1, header: false }).team(home).times(1);
    scene.rig.simulator.inject(limited.route(Upstream::Scrape));
    api.post("/v2/scrape", tracked).expect(200);
    assert_eq!(teams(Upstream::Scrape).len(), 1);

    let first = api.post("/v2/agent", json!({"prompt": "find", "maxCredits": 20}));
    let next = json!({"prompt": "go on", "maxCredits": 20, "threadId": text(&first, "/threadId")});
    in_parallel(6, |_| start(&api, "/v2/agent", next.clone()));
    assert_eq!(teams(Upstream::Agent).len(), 1);
    for reply in replies {
        api.get(&format!("/v2/scrape/{}", text(&reply, "/data/metadata/scrapeId"))).expect(200);
    }
    assert_eq!(scene.rig.assert_books_match_bill(), 9 + 7 * 17);
}
