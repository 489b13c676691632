//! Every request recorded from the official clients, each on a fresh key of 500 credits.

use super::*;

/// The status and code that a recorded request must get. docs/api.md gives the reason for each refusal.
fn expected(recorded: &Value, trusted: bool) -> (u16, Option<&'static str>) {
    let (path, is_post) = (recorded["path"].as_str().unwrap(), recorded["method"] == "POST");
    let is = |words: &[&str]| words.iter().any(|word| path.contains(word));
    let scrapes_pages = is(&["/v1/scrape", "/v1/crawl", "/v1/batch"])
        || path == "/v1/search" && recorded["body"]["scrapeOptions"]["formats"][0].is_string();
    let (status, code) = match () {
        () if key_header(recorded).is_none() => (401, "invalid_key"),
        () if is(&["/monitor", "/support/"]) => (403, "unknown_endpoint"),
        () if trusted || path == "/v2/browser" && !is_post => return (200, None),
        () if is(&["/extract", "/deep-research", "/browser", "/interact"]) => match is_post {
            true => (403, "endpoint_not_allowed"),
            false => (404, "job_not_found"),
        },
        () if is_post && (scrapes_pages || recorded["body"].get("alexandria").is_some()) => (503, "unbounded_cost"),
        () => return (200, None),
    };
    (status, Some(code))
}

fn key_header(recorded: &Value) -> Option<&'static str> {
    ["authorization", "sec-websocket-protocol"].into_iter().find(|name| recorded["headers"].get(name).is_some())
}

/// Makes whatever the request's placeholder id stands for. A key that may not keeps the placeholder.
fn real_id(api: &Api, recorded: &Value) -> Option<String> {
    let (path, body) = (recorded["path"].as_str().unwrap(), &recorded["body"]);
    let made = |path: &str, body, pointer| Some(api.post(path, body).json.pointer(pointer)?.as_str()?.to_owned());
    let (version, family) = (&path[..3], path.split('/').nth(2).unwrap());
    let no_pdf = if version == "/v1" { json!({"parsePDF": false}) } else { json!({}) };
    match family {
        "crawl" => made(&format!("{version}/crawl"), json!({"url": URL, "limit": 3, "scrapeOptions": no_pdf}), "/id"),
        "batch" => made("/v2/batch/scrape", json!({"urls": [URL, URL], "parsers": []}), "/id"),
        "agent" => {
            let of_thread = path.contains("threads") || body.get("threadId").is_some();
            made("/v2/agent", json!({"prompt": "find", "maxCredits": 20}), if of_thread { "/threadId" } else { "/id" })
        }
        "extract" => made(&format!("{version}/extract"), json!({"urls": [URL], "prompt": "title"}), "/id"),
        "deep-research" => made("/v1/deep-research", json!({"query": "q"}), "/id"),
        "browser" => made("/v2/browser", json!({}), "/id"),
        "search" => made("/v2/search", json!({"query": "q"}), "/id"),
        _ => {
            let id = scrape_id(api, URL);
            if family == "scrape" && recorded["method"] == "DELETE" {
                api.post(&format!("/v2/scrape/{id}/interact"), json!({"code": "1"}));
            }
            Some(id)
        }
    }
}

fn send(api: &Api, recorded: &Value) -> Reply {
    let keyless = Api { token: None, ..api.clone() };
    let method = recorded["method"].as_str().unwrap().parse().unwrap();
    let mut request = keyless.request(method, recorded["path"].as_str().unwrap());
    for (name, value) in recorded["headers"].as_object().unwrap() {
        let token = api.token.as_deref().unwrap();
        request = request.header(name, value.as_str().unwrap().replace("fg_dummy", token).replace("fg_envkey", token));
    }
    Reply::to(match (&recorded["body"], recorded["body"]["multipart"].as_array()) {
        (Value::Null, _) => request,
        (body, None) => request.body(body.to_string()),
        (_, Some(parts)) => {
            let content = |part: &Value| part.get("json").map_or("<h1>Example</h1>".into(), Value::to_string);
            let contents: Vec<_> = parts.iter().map(content).collect();
            let names = parts.iter().map(|part| part["name"].as_str().unwrap());
            request.body(form(&names.zip(contents.iter().map(String::as_bytes)).collect::<Vec<_>>()))
        }
    })
}

/// Gives how many requests passed.
fn replay(scene: &Scene, trusted: bool) -> usize {
    scene.hold_jobs();
    let mut passed = 0;
    for line in include_str!("../../data/client-requests.jsonl").lines() {
        let api = if trusted { scene.trusted(100) } else { scene.plain() };
        let recorded: Value = serde_json::from_str(line).unwrap();
        let id = line.contains(NO_ID).then(|| real_id(&api, &recorded)).flatten().unwrap_or(NO_ID.into());
        let recorded: Value = serde_json::from_str(&line.replace(NO_ID, &id)).unwrap();
        let path = recorded["path"].as_str().unwrap();
        if recorded["method"] != "DELETE" {
            scene.finish_jobs();
        }
        if recorded["headers"]["upgrade"] == "websocket" {
            let watcher = Watcher::open(&api, path, key_header(&recorded) != Some("authorization"));
            assert_eq!(watcher.last().unwrap(), r#"{"type":"done"}"#, "{line}");
            passed += 1;
            continue;
        }
        let reply = send(&api, &recorded);
        assert_eq!((reply.status, reply.json["code"].as_str()), expected(&recorded, trusted), "{}\n{line}", reply.text);
        assert_eq!(reply.json["success"] == false, reply.status != 200, "{}\n{line}", reply.text);
        passed += usize::from(reply.status == 200);

        if path.ends_with("/interact") {
            api.delete(path);
        }
        for open in api.get("/v2/browser").json["sessions"].as_array().unwrap() {
            api.delete(&format!("/v2/browser/{}", open["id"].as_str().unwrap())).expect(200);
        }
    }
    scene.finish_jobs();
    passed
}

#[test]
fn every_default_call_with_a_ceiling_passes_on_an_ordinary_key() {
    let scene = Scene::new(0);
    assert_eq!(replay(&scene, false), 225);
    scene.rig.assert_books_match_bill();
}

#[test]
fn with_an_allowance_only_monitors_and_support_are_refused() {
    let scene = Scene::new(0);
    assert_eq!(replay(&scene, true), 274);
    // Deep research and a v1 search that scrapes report no cost, so their holds are charged.
    assert!(scene.rig.settled().total("spent") >= scene.rig.simulator.bill().total);
    scene.rig.cli(["ledger", "verify"]).success();
}
