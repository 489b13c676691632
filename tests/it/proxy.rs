//! Calls through the gateway: what is held, what is booked, and what each side gets to see.

mod lifecycle;
mod streaming;
mod tls;

use std::io::Read;

use firegate::simulator::{Effect, JobFault, Route};
use reqwest::Method;
use serde_json::json;

use crate::support::scene::{Scene, count, exact_crawl, page, reset};
use crate::support::{Reply, Rig, UPSTREAM_KEY, eventually, in_parallel};

#[test]
fn three_hundred_parallel_retries_spend_fifty_credits_exactly() {
    let scene = Scene::new(50);
    let replies = in_parallel(300, |_| scene.agent.scrape("https://example.com"));
    assert_eq!((count(&replies, 200), count(&replies, 402)), (50, 250));
    assert_eq!(scene.assert_books_match_bill(), 50);
}

#[test]
fn only_as_many_calls_leave_as_the_budget_covers() {
    let scene = Scene::new(10);
    let replies = in_parallel(100, |_| {
        let (spent, held) = scene.balance();
        assert!(spent + held <= 10);
        scene.agent.page("delay_ms=1000")
    });
    assert_eq!((count(&replies, 200), count(&replies, 402), scene.arrived(Route::Scrape)), (10, 90, 10));
}

#[test]
fn ordinary_work_fits_a_key_of_fifty_credits() {
    let scene = Scene::new(50);
    let dead = scene.agent.scrape("https://gone.invalid").expect(200);
    assert_eq!((&dead.json["success"], scene.balance()), (&json!(false), (0, 0)));

    scene.strike_once(Route::Crawl, Effect::Job(JobFault::Manual));
    let other = scene.another("crawler", "--daily-credits 50");
    let crawl = other.post("/v2/crawl", json!({"url": "https://example.com"}));
    assert_eq!(crawl.held(), 35);
    other.scrape("https://example.com").expect(200);

    let replies = in_parallel(20, |n| scene.agent.scrape(&format!("https://example.com/{n}?delay_ms=3000")));
    assert_eq!((count(&replies, 200), scene.balance()), (20, (20, 0)));
    scene.simulator.finish(&crawl.id());
    scene.assert_books_match_bill();
}

#[test]
fn a_reply_tells_of_its_hold_and_is_booked_before_it_arrives() {
    let scene = Scene::new(50);
    let reply = scene.agent.scrape("https://example.com/report.pdf?pages=40").expect(200);
    assert_eq!((reply.held(), reply.header("x-firegate-credits-remaining")), (25, Some("25")));
    assert_eq!(reply.header("x-firegate-limits"), Some("maxPages=25"));
    assert!(reply.json["data"]["warning"].as_str().unwrap().contains("25"), "{}", reply.text);
    assert_eq!(scene.balance(), (25, 0));

    let entry = &scene.entries("settled")[0];
    let told = ["key", "account_id", "endpoint", "host", "hold", "charge", "request_id"].map(|field| &entry[field]);
    let id = reply.header("x-firegate-request-id");
    assert_eq!(json!(told), json!(["agent", "main", "scrape", "example.com", 25, 25, id]));
    assert!(entry["latency_ms"].is_u64());
}

#[test]
fn each_synchronous_endpoint_books_what_was_billed() {
    let scene = Scene::new(5000);
    for (path, body) in [
        ("/v2/scrape", json!({"url": "https://x.com/someone"})),
        ("/v2/scrape", json!({"url": "https://example.com/?surrogate=1&status=404"})),
        ("/v2/scrape", json!({"url": "https://example.com/?fail=timeout"})),
        ("/v2/scrape", json!({"url": "https://example.com/?fail=site"})),
        ("/v2/scrape", json!({"url": "https://example.com/?fail=cache", "lockdown": true})),
        ("/v2/map", json!({"url": "https://example.com"})),
        ("/v2/map", json!({"url": "https://youtube.com/@someone"})),
        ("/v2/search", json!({"query": "budgets"})),
        ("/v2/search", json!({"query": "budgets", "limit": 3, "scrapeOptions": {"formats": ["markdown"]}})),
    ] {
        assert!(scene.agent.post(path, body.clone()).held() > 0);
        assert_eq!(scene.balance(), (scene.simulator.bill().total, 0), "{body}");
    }
    assert_eq!(scene.charges("assumed"), [0; 0]);
}

#[test]
fn clients_that_vanish_are_still_charged_exactly() {
    let scene = Scene::new(50);
    scene.strike(Route::Crawl, Effect::Latency(std::time::Duration::from_secs(1)));
    let scrape = scene.wire("/v2/scrape", "", &page("delay_ms=1000&bytes=300000"));
    let mut clients: Vec<_> = (0..20).map(|_| scene.send(&scrape)).collect();
    clients.push(scene.send(&scene.wire("/v2/crawl", "", &exact_crawl(5))));
    scene.await_arrivals(Route::Scrape, 20);
    scene.await_arrivals(Route::Crawl, 1);
    clients.drain(..10).for_each(drop);
    clients.into_iter().for_each(reset);
    assert_eq!(scene.assert_books_match_bill(), 25);
    assert_eq!(scene.charges("assumed"), [0; 0]);
}

#[test]
fn a_client_that_leaves_the_queue_is_never_sent() {
    let scene = Scene::new(5);
    let job = scene.crawl(5, &[JobFault::Manual]);
    drop(scene.send(&scene.wire("/v2/scrape", "", &page("left"))));
    eventually("the leaving to show", || scene.entries("refused").iter().any(|row| row["code"] == "client_closed"));
    let mut patient = scene.send(&scene.wire("/v2/scrape", "Connection: close\r\n", &page("stayed")));

    scene.agent.delete(&format!("/v2/crawl/{job}")).expect(200);
    scene.simulator.finish(&job);
    let mut reply = String::new();
    patient.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    assert_eq!((scene.arrived(Route::Scrape), scene.assert_books_match_bill()), (1, 2));
}

#[test]
fn held_credits_give_429_once_the_wait_runs_out() {
    let scene = Scene::with(json!({"queue": {"wait_ms": 300}}), 5);
    eventually("the account's balance", || !scene.account("main")["refreshed_at"].is_null());
    scene.crawl(5, &[JobFault::Manual]);
    assert!(scene.agent.page("").refused(429, "budget_held").header("retry-after").is_some());
}

#[test]
fn only_listed_headers_cross_in_either_direction() {
    let scene = Scene::new(50);
    let headers = vec![("set-cookie".into(), "team=1".into()), ("x-ratelimit-remaining".into(), "7".into())];
    let body = json!({"success": true, "data": {"metadata": {"creditsUsed": 1}}}).to_string();
    scene.strike(Route::Scrape, Effect::Reply { status: 200, headers, body, billed: true });
    let mut request = scene.agent.request(Method::POST, "/v2/scrape?token=1").json(&page(""));
    for name in ["cookie", "x-forwarded-for", "x-api-key", "x-firegate-tag", "user-agent", "x-request-id"] {
        request = request.header(name, "mine");
    }
    let reply = Reply::to(request).expect(200);
    assert_eq!((reply.header("set-cookie"), reply.header("x-ratelimit-remaining")), (None, None));
    assert_eq!(reply.header("x-request-id"), Some("mine"));

    let seen = &scene.simulator.requests_to(Route::Scrape)[0];
    let names: Vec<_> = seen.headers.keys().map(String::as_str).collect();
    assert_eq!(
        names.join(" "),
        "accept-encoding authorization content-length content-type host user-agent x-request-id"
    );
    assert_eq!((&*seen.path, &seen.headers["authorization"]), ("/v2/scrape", &format!("Bearer {UPSTREAM_KEY}")));
}

#[test]
fn other_routes_are_never_forwarded() {
    let scene = Scene::with(json!({"refresh": {"enabled": false}}), 50);
    for path in ["/v2/monitor", "/v0/scrape", "/admin/keys", "/v2/scrape/x/y", "/v2/crawl/..%2Fteam", "/"] {
        scene.agent.post(path, page("")).refused(403, "unknown_endpoint");
    }
    scene.server.proxy.get("/v2/monitor").refused(401, "invalid_key");
    assert_eq!(scene.simulator.request_count(), 0);
}

#[test]
fn path_prefixes_are_kept_on_both_sides() {
    for slash in ["", "/"] {
        let rig = Rig::new();
        rig.simulator.configure(|options| (options.prefix, options.status_page_size) = ("/firecrawl".into(), 2));
        let (upstream, public) = (rig.simulator.url() + slash, format!("https://gateway.example/fg{slash}"));
        rig.configure(json!({"upstream": {"url": upstream}, "proxy": {"public_url": public}}));
        let scene = Scene::on(rig, "--daily-credits 50");
        let started = scene.agent.post("/v2/crawl", exact_crawl(5)).expect(200).json;
        let path = format!("/v2/crawl/{}", started["id"].as_str().unwrap());
        assert_eq!(started["url"], format!("https://gateway.example/fg{path}"));
        assert_eq!(scene.assert_books_match_bill(), 5);
        assert_eq!(scene.agent.get(&path).json["next"], format!("https://gateway.example/fg{path}?skip=2"));
        assert!(scene.simulator.requests().iter().all(|seen| seen.path.starts_with("/firecrawl/v2/")));
        scene.server.wait_for_log("public_url");
    }
}

#[test]
fn no_secret_reaches_a_log_a_reply_or_the_ledger() {
    let mut rig = Rig::with(json!({"log": {"level": "trace"}}));
    rig.env.push(("RUST_LOG".into(), "trace".into()));
    let scene = Scene::on(rig, "--daily-credits 500");
    let clipped = &scene.key.token[..scene.key.token.len() - 4];
    let private = json!({"url": "https://me:hush-1@example.com/hush-2?t=hush-3", "headers": {"Cookie": "hush-4"}});
    let mut shown = String::new();
    for token in [clipped, "fc-hush-5"] {
        shown += &scene.server.with_token(token).page("").refused(401, "invalid_key").text;
    }
    scene.agent.post("/v2/scrape", private.clone()).expect(200);
    let job = format!("/v2/crawl/{}", scene.crawl(5, &[JobFault::Manual]));
    for status in [400, 403, 500] {
        scene.strike_once(Route::Scrape, Effect::EchoKey { status });
        shown += &scene.agent.post("/v2/scrape", private.clone()).expect(status).text;
    }
    scene.strike_once(Route::Errors, Effect::EchoKey { status: 400 });
    shown += &scene.agent.get(&format!("{job}/errors")).expect(400).text;
    scene.strike_once(Route::Scrape, Effect::Garbage { billed: false });
    shown += &scene.agent.post("/v2/scrape", private.clone()).expect(504).text;
    crate::support::raw(scene.server.address(), scene.wire("/v2/scrape?hush-6", "Bad Header: hush-7\r\n", &private));
    scene.strike_once(Route::Scrape, Effect::EchoKey { status: 401 });
    shown += &scene.agent.page("").refused(503, "no_account").text;

    shown += &(scene.server.admin.get("/metrics").text + &scene.server.admin.get("/admin/usage").text);
    shown += &scene.server.kill().stderr;
    assert!(shown.contains("DEBUG") && shown.contains("[redacted]"));
    for file in std::fs::read_dir(scene.path("data")).into_iter().flatten() {
        shown += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    for secret in [UPSTREAM_KEY, clipped, "hush-"] {
        assert_eq!(shown.lines().find(|line| line.contains(secret)), None);
    }
}

#[test]
fn a_flood_of_refusals_is_counted_in_few_rows() {
    let scene = Scene::new(0);
    in_parallel(4, |thread| {
        for n in 0..100 {
            scene.agent.scrape(&format!("https://host-{thread}-{n}.example")).expect(402);
            scene.server.with_token(&format!("fg_{thread}_{n}")).page("").expect(401);
            scene.agent.get(&format!("/v2/crawl/{thread}-{n}")).expect(404);
        }
    });
    scene.server.stop().success();
    let rows = scene.entries("refused");
    assert_eq!(rows.iter().map(|row| row["calls"].as_u64().unwrap()).sum::<u64>(), 1200);
    assert!(rows.len() < 40, "{} rows", rows.len());
}
