//! Starting, stopping, dying, and running twice.

use std::io::Read;
use std::net::TcpListener;

use firegate::simulator::{Effect, JobFault, Route};
use serde_json::json;

use crate::support::scene::{Scene, count, page};
use crate::support::{Rig, eventually, in_parallel, raw};

#[test]
fn after_a_kill_jobs_settle_exactly_and_only_calls_in_flight_are_assumed() {
    let mut scene = Scene::with(json!({"replicas": {"dead_after_ms": 2000}}), 50);
    (0..30).for_each(|_| drop(scene.agent.page("").expect(200)));
    let job = scene.crawl(10, &[JobFault::Manual]);
    scene.strike_once(Route::Scrape, Effect::Silence { billed: true });
    let _in_flight = scene.send(&scene.wire("/v2/scrape", "", &page("")));
    scene.await_arrivals(Route::Scrape, 31);
    scene.server.kill();
    let usage = scene.usage();
    assert_eq!((usage.spent(&scene.key), usage.held(&scene.key)), (30, 11));

    scene.simulator.finish(&job);
    scene.restart();
    scene.reaches(41, 0);
    assert_eq!((scene.simulator.bill().total, scene.charges("assumed")), (41, vec![1]));
    assert_eq!(count(&in_parallel(20, |_| scene.agent.page("")), 200), 9);
    scene.run("ledger verify");
}

#[test]
fn sigterm_answers_and_settles_what_is_open_and_waits_for_no_idle_connection() {
    let mut scene = Scene::new(50);
    let job = scene.crawl(10, &[JobFault::Manual]);
    let _idle = scene.send("");
    let mut busy = scene.send(&scene.wire("/v2/scrape", "", &page("delay_ms=2500")));
    scene.await_arrivals(Route::Scrape, 1);
    scene.server.stop().success();
    let mut reply = String::new();
    busy.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200") && reply.to_lowercase().contains("connection: close"), "{reply}");
    assert_eq!(scene.charges("settled"), [1]);

    scene.restart();
    assert_eq!(scene.balance(), (1, 10));
    scene.simulator.finish(&job);
    assert_eq!(scene.assert_books_match_bill(), 11);
}

#[test]
fn a_call_that_outlasts_the_drain_is_assumed() {
    let scene = Scene::with(json!({"shutdown": {"drain_timeout_ms": 200}}), 50);
    scene.strike(Route::Scrape, Effect::Silence { billed: true });
    let _in_flight = scene.send(&scene.wire("/v2/scrape", "", &page("")));
    scene.await_arrivals(Route::Scrape, 1);
    scene.server.stop().success();
    assert_eq!((scene.charges("assumed"), scene.usage().held(&scene.key)), (vec![1], 0));
}

#[test]
fn two_gateways_on_one_store_share_one_budget_and_each_others_jobs() {
    let scene = Scene::new(13);
    let second = scene.serve();
    let agents = [scene.agent.clone(), second.with_key(&scene.key)];
    let job = scene.crawl(3, &[]);
    agents[1].get(&format!("/v2/crawl/{job}")).expect(200);
    let replies = in_parallel(100, |n| agents[n % 2].page("delay_ms=100"));
    assert_eq!((count(&replies, 200), count(&replies, 402)), (10, 90));
    assert_eq!(scene.assert_books_match_bill(), 13);
}

#[test]
fn a_taken_port_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for listener in ["proxy", "admin"] {
        let error = Rig::with(json!({listener: {"listen": address}})).cli(["serve"]).failure();
        assert!(error.contains(&format!("{address} ({listener}.listen)")), "{error}");
    }
}

#[test]
fn connections_past_the_limit_are_turned_away_until_idle_ones_are_closed() {
    let scene = Scene::with(json!({"proxy": {"max_connections": 1, "client_timeout_ms": 120}}), 50);
    let mut idle = scene.send("GET /healthz HTTP/1.1\r\nHost: gateway\r\n\r\n");
    idle.read_exact(&mut [0]).unwrap();
    let ask = || raw(scene.server.address(), "GET /healthz HTTP/1.1\r\nHost: gateway\r\nConnection: close\r\n\r\n");
    assert!(ask().contains("overloaded"));
    idle.read_to_end(&mut Vec::new()).unwrap();
    eventually("the place to be free", || ask().starts_with("HTTP/1.1 200"));
}
