use jiff::ToSpan;

use super::*;

#[test]
fn usage_shows_the_tightest_budget_and_queues_show_the_keys_own_work() {
    let scene = Scene::new(0);
    let (_, api) = scene.key_with(json!({"daily_credits": 100, "max_concurrency": 3}));
    scene.hold_jobs();
    api.scrape(URL).expect(200);
    start(&api, "/v2/batch/scrape", json!({"urls": [URL, URL], "parsers": []}));
    start(&scene.plain(), "/v2/crawl", json!({"url": URL}));

    let usage = api.get("/v2/team/credit-usage").json;
    assert_eq!([&usage["data"]["remainingCredits"], &usage["remainingCredits"], &usage["planCredits"]], [97, 97, 100]);
    assert!(usage["billingPeriodStart"].as_str().unwrap() < usage["billingPeriodEnd"].as_str().unwrap());
    assert_eq!(api.get("/v1/team/credit-usage").json["data"]["remaining_credits"], 97);
    assert_eq!(api.get("/v2/team/token-usage").json["data"]["remainingTokens"], 97 * 15);
    let queue = api.get("/v2/team/queue-status").json;
    assert_eq!([&queue["jobsInQueue"], &queue["maxConcurrency"]], [1, 3]);
    assert_eq!(api.get("/v2/concurrency-check").json["concurrency"], 1);
}

#[test]
fn history_has_the_earlier_months_of_a_key_and_of_its_child() {
    let mut scene = Scene::new(0);
    let (key, parent) = scene.key_with(json!({"can_delegate": true}));
    let minted = parent.post("/gateway/keys", json!({"name": "child", "lifetime_credits": 50})).expect(201);
    let child = scene.server.with_token(&text(&minted, "/key"));
    for (api, pages) in [(&parent, 3), (&child, 2), (&scene.plain(), 7)] {
        api.scrape(&format!("{URL}/a.pdf?pages={pages}")).expect(200);
    }
    let periods = |api: &Api| api.get("/v2/team/credit-usage/historical").expect(200).json["periods"].take();
    let now = periods(&parent);
    assert_eq!((&now[0]["creditsUsed"], &now[0]["endDate"], &now[1]), (&json!(5), &Value::Null, &Value::Null));

    // Makes the keys old, and moves their calls to the first of last month.
    scene.server.stop();
    let this_month = now[0]["startDate"].as_str().unwrap();
    let then = this_month[..10].parse::<jiff::civil::Date>().unwrap() - 1.month();
    scene.rig.store.execute(&format!(
        "UPDATE scopes SET document = replace(document, '\"created_at\":', '\"created_at\":0,\"was\":');
         UPDATE entries SET day = {}; DELETE FROM rollups; UPDATE folds SET entry_id = 0",
        then.strftime("%Y%m%d")
    ));
    scene.restart();
    let start = format!("{then}T00:00:00.000Z");
    assert_eq!(
        periods(&scene.server.with_key(&key))[0],
        json!({"startDate": start, "endDate": this_month, "apiKey": key.name, "creditsUsed": 5})
    );
    let earlier = &periods(&scene.server.with_token(&text(&minted, "/key")))[0];
    assert_eq!((&earlier["startDate"], &earlier["creditsUsed"]), (&json!(start), &json!(2)));
}

#[test]
fn developer_search_is_billed_by_its_results_and_papers_are_free() {
    let scene = Scene::new(500);
    let api = scene.agent.clone();
    api.post("/v2/search/developer", json!({"query": "rust", "k": 11})).expect(200);
    api.get("/v2/developer/search?query=a%26b+c&k=21").expect(200);
    api.get("/v2/search/research/github?query=rust").expect(200);
    api.get("/v2/search/research/papers/arxiv:2401.00001/similar?intent=x").expect(200);
    assert_eq!(scene.bodies_sent_to(Upstream::DeveloperSearch).len(), 3);
    assert!(scene.rig.simulator.bill().mentioning("a&b c") == 6);
    api.get("/v2/search/developer?query=rust&k=1&k=100").refused(400, "invalid_request");
    scene
        .key_with(json!({"allow": ["scrape"]}))
        .1
        .get("/v2/research/papers?query=x")
        .refused(403, "endpoint_not_allowed");
    assert_eq!(scene.rig.assert_books_match_bill(), 4 + 6 + 2);
}

#[test]
fn v1_needs_no_allowance_once_pdf_parsing_is_off_and_its_links_stay_v1() {
    let scene = Scene::new(500);
    let api = scene.agent.clone();
    scene.rig.simulator.configure(|options| options.status_page_size = 2);
    let refusal = api.post("/v1/scrape", json!({"url": URL})).refused(503, "unbounded_cost");
    assert!(text(&refusal, "/error").contains("parsePDF"));
    api.post("/v1/scrape", json!({"url": format!("{URL}/a.pdf"), "parsePDF": false})).expect(200);
    api.post("/v1/search", json!({"query": "rust"})).expect(200);
    let started = api.post("/v1/crawl", json!({"url": URL, "limit": 5, "scrapeOptions": {"parsePDF": false}}));
    assert_eq!(scene.rig.assert_books_match_bill(), 1 + 2 + 5);
    let link = format!("{}/v1/crawl/{}", api.url, text(&started, "/id"));
    assert_eq!(text(&started, "/url"), link);
    assert_eq!(text(&api.get(&link), "/next"), format!("{link}?skip=2"));
}
