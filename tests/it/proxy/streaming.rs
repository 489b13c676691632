//! Large replies, and clients that take them slowly or not at all.

use std::io::Read;

use firegate::simulator::{Effect, Route};
use reqwest::Method;
use serde_json::json;

use crate::support::scene::{Scene, page};
use crate::support::{in_parallel, raw};

const MB: u64 = 1_000_000;

#[test]
fn a_reply_of_fifty_megabytes_adds_under_five_of_memory() {
    let scene = Scene::new(50);
    // The first calls map the program's own code.
    (0..3).for_each(|_| drop(scene.agent.page("bytes=300000").expect(200)));
    let before = scene.server.peak_resident_bytes();
    let mut reply = scene.agent.request(Method::POST, "/v2/scrape").json(&page("bytes=50000000")).send().unwrap();
    assert!(reply.copy_to(&mut std::io::sink()).unwrap() > 50 * MB);
    let added = scene.server.peak_resident_bytes() - before;
    assert!(added < 5 * MB, "{added} bytes");
    assert_eq!(scene.balance(), (4, 0));
}

/// Starts a batch whose first status page has ten documents and about this size, and gives its path.
fn large_job(scene: &Scene, bytes: u64) -> String {
    scene.simulator.configure(|options| options.status_page_size = 10);
    let urls: Vec<_> = (0..12).map(|n| format!("https://example.com/{n}?bytes={}", bytes / 10)).collect();
    let id = scene.agent.post("/v2/batch/scrape", json!({"urls": urls, "parsers": []})).id();
    scene.simulator.finish(&id);
    format!("/v2/batch/scrape/{id}")
}

#[test]
fn only_the_real_link_changes_in_a_large_status_page_however_it_is_framed() {
    let scene = Scene::new(50);
    let path = large_job(&scene, 10 * MB);
    let direct = crate::support::Api::new(&scene.simulator.url(), Some(crate::support::UPSTREAM_KEY));
    let mut expected = direct.get(&path).json;
    expected["next"] = format!("{}{path}?skip=10", scene.agent.url).into();
    for effect in [Effect::Chunks(4093), Effect::Gzip] {
        let fault = scene.strike(Route::Status, effect);
        let reply = scene.agent.get(&path).expect(200);
        assert!(reply.json == expected && reply.header("content-encoding").is_none());
        scene.simulator.clear_fault(fault);
    }
    assert_eq!(scene.balance(), (12, 0));
}

#[test]
fn a_client_that_stops_reading_is_cut_off_and_charged_the_true_cost() {
    let scene = Scene::with(json!({"proxy": {"client_timeout_ms": 500}}), 50);
    let mut stalled = scene.send(&scene.wire("/v2/scrape", "", &json!({"url": "https://example.com/?bytes=20000000"})));
    scene.reaches(1, 0);
    let mut got = Vec::new();
    let _ = stalled.read_to_end(&mut got);
    assert!(got.starts_with(b"HTTP/1.1 200") && !got.ends_with(b"0\r\n\r\n"));
}

#[test]
fn a_reply_that_breaks_off_never_looks_whole() {
    let scene = Scene::new(50);
    scene.strike(Route::Scrape, Effect::CutBody);
    let reply = raw(scene.server.address(), scene.wire("/v2/scrape", "", &page("bytes=2000000")));
    assert!(reply.starts_with("HTTP/1.1 200") && !reply.ends_with("0\r\n\r\n"));
    assert_eq!(scene.charges("assumed"), [1]);
}

#[test]
fn bursts_of_large_pages_and_stalled_readers_leave_memory_level() {
    const CLIENTS: usize = 8;
    let scene = Scene::with(json!({"proxy": {"client_timeout_ms": 5000}}), 50);
    let path = large_job(&scene, 10 * MB);
    let ask = format!("GET {path} HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer {}\r\n\r\n", scene.key.token);
    let before = scene.server.peak_resident_bytes();
    for _ in 0..3 {
        let _stalled: Vec<_> = (0..CLIENTS / 4).map(|_| scene.send(&ask)).collect();
        in_parallel(CLIENTS * 3 / 4, |_| {
            let mut reply = scene.agent.request(Method::GET, &path).send().unwrap();
            assert!(reply.copy_to(&mut std::io::sink()).unwrap() > 10 * MB);
        });
    }
    let added = scene.server.peak_resident_bytes() - before;
    assert!(added < CLIENTS as u64 * 5 * MB, "{added} bytes");
}
