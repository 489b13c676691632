//! An upstream that fails: what the caller is told, and what is booked.

use std::time::Duration;

use firegate::simulator::{Effect, Fault, Route};
use serde_json::json;

use crate::support::scene::{Scene, count, exact_crawl, page};
use crate::support::{eventually, in_parallel};

#[test]
fn an_unreachable_upstream_costs_nothing() {
    // Bound, so that nothing else can answer there, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let scene = Scene::with(json!({"upstream": {"url": format!("http://{}", closed.local_addr().unwrap())}}), 50);
    scene.agent.page("").refused(502, "upstream_unreachable");
    scene.agent.post("/v2/crawl", exact_crawl(5)).refused(502, "upstream_unreachable");
    assert_eq!((scene.balance(), scene.charges("unsent")), ((0, 0), vec![0, 0]));
    eventually("the failed refresh to show", || scene.account("main")["refresh_error"].is_string());
}

#[test]
fn a_call_with_no_usable_answer_is_sent_once_and_charged_its_hold() {
    let scene = Scene::with(json!({"upstream": {"timeout_ms": 3000}}), 500);
    let effects = [
        Effect::Reset { billed: true },
        Effect::Garbage { billed: true },
        Effect::CutBody,
        Effect::reply(200, "<html>", true),
        Effect::reply(200, "", true),
        Effect::reply(204, "", true),
        Effect::reply(502, json!({"success": false}), true),
        Effect::reply(503, "<html>", true),
        Effect::Reply {
            status: 200,
            headers: vec![("content-encoding".into(), "gzip".into())],
            body: "{}".into(),
            billed: true,
        },
    ];
    for (effect, round) in effects.into_iter().zip(1..) {
        for (route, path, body) in
            [(Route::Scrape, "/v2/scrape", page("")), (Route::Crawl, "/v2/crawl", exact_crawl(3))]
        {
            // Leaves a connection in the pool, since a reused one is where a proxy likes to resend.
            scene.agent.post("/v2/map", json!({"url": "https://example.com"})).expect(200);
            scene.strike_once(route, effect.clone());
            let reply = scene.agent.post(path, body);
            assert_eq!((reply.status, &reply.json["code"]), (504, &json!("upstream_no_answer")), "{effect:?}");
            assert_eq!(scene.arrived(route), round, "{effect:?}");
        }
    }
    assert_eq!(scene.charges("assumed"), [3, 1].repeat(9));
    scene.assert_books_match_bill();
}

#[test]
fn the_callers_timeout_is_waited_out_and_silence_beyond_it_is_assumed() {
    let scene = Scene::with(json!({"upstream": {"timeout_ms": 200, "timeout_margin_ms": 2000}}), 50);
    let body = json!({"url": "https://example.com/?delay_ms=5000", "parsers": [], "timeout": 1000});
    scene.agent.post("/v2/scrape", body.clone()).refused(408, "SCRAPE_TIMEOUT");
    assert_eq!(scene.balance(), (0, 0));
    scene.strike(Route::Scrape, Effect::Silence { billed: false });
    scene.agent.post("/v2/scrape", body).refused(504, "upstream_no_answer");
    assert_eq!((scene.charges("assumed"), scene.arrived(Route::Scrape)), (vec![1], 2));
}

#[test]
fn failures_that_bill_still_stop_at_the_budget() {
    let scene = Scene::new(50);
    let unknown = Effect::reply(500, json!({"success": false, "code": "UNKNOWN_ERROR"}), true);
    scene.simulator.inject(Fault::new(unknown).route(Route::Scrape).probability(0.5, 1));
    let replies: Vec<_> = (0..200).map(|_| scene.agent.page("status=500")).collect();
    assert_eq!((count(&replies, 402), scene.assert_books_match_bill()), (150, 50));
    assert_eq!(scene.charges("assumed").len(), count(&replies, 500));
}

#[test]
fn replies_are_read_through_gzip_and_tiny_chunks() {
    let scene = Scene::new(500);
    scene.simulator.inject(Fault::new(Effect::Gzip).routes(Route::BILLED));
    scene.simulator.inject(Fault::new(Effect::Chunks(3)).routes(Route::BILLED));
    assert_eq!(scene.agent.scrape("https://example.com/a.pdf").json["data"]["metadata"]["creditsUsed"], 3);
    assert_eq!(scene.agent.page("fail=site").expect(500).json["success"], false);
    scene.crawl(2, &[]);
    assert_eq!(scene.assert_books_match_bill(), 5);
}

#[test]
fn idle_connections_are_retired_before_the_upstream_closes_them() {
    let scene = Scene::with(json!({"upstream": {"idle_timeout_ms": 50}}), 500);
    scene.simulator.configure(|options| options.idle_timeout = Some(Duration::from_secs(1)));
    let replies = in_parallel(10, |n| {
        scene.agent.page("delay_ms=100").expect(200);
        std::thread::sleep(Duration::from_millis(995 + n as u64));
        scene.agent.page("")
    });
    assert_eq!((count(&replies, 200), scene.arrived(Route::Scrape), scene.assert_books_match_bill()), (10, 20, 20));
}

#[test]
fn a_connection_that_the_upstream_has_closed_is_not_used() {
    let scene = Scene::new(50);
    scene.simulator.configure(|options| options.idle_timeout = Some(Duration::from_millis(500)));
    scene.agent.page("").expect(200);
    std::thread::sleep(Duration::from_millis(1500));
    scene.agent.page("").expect(200);
    assert_eq!(scene.assert_books_match_bill(), 2);
}

#[test]
fn an_edited_body_is_framed_truly_and_its_connection_lives_on() {
    let scene = Scene::new(5);
    scene.strike(Route::Agent, Effect::Job(firegate::simulator::JobFault::FinalCost(0)));
    for body in [json!({"prompt": "Find it"}), json!({"prompt": "Find it", "maxCredits": 10_000})] {
        assert_eq!(scene.agent.post("/v2/agent", body).expect(200).held(), 5);
        scene.reaches(0, 0);
    }
    scene.agent.page("").expect(200);
    for seen in scene.simulator.requests_to(Route::Agent) {
        assert_eq!((&seen.body["maxCredits"], seen.body_bytes), (&json!(5), seen.body.to_string().len()));
    }
}

#[test]
fn an_upstream_that_redirects_costs_nothing_and_is_named_in_the_log() {
    let scene = Scene::new(50);
    for status in [301, 307, 308] {
        scene.strike_once(Route::Crawl, Effect::reply(status, "<html>", false));
        scene.agent.post("/v2/crawl", exact_crawl(5)).refused(502, "upstream_unreachable");
    }
    assert_eq!((scene.balance(), scene.charges("unsent")), ((0, 0), vec![0; 3]));
    scene.server.wait_for_log("upstream.url redirects");
}
