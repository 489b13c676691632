use std::io::Cursor;
use std::time::Duration;

use reqwest::blocking::Body;

use super::*;

const MIB: usize = 1 << 20;

fn pdf(pages: u32, bytes: usize) -> Vec<u8> {
    let mut file = format!("%PDF ?pages={pages} ").into_bytes();
    file.resize(bytes, b'x');
    file
}

/// With no `Content-Length`.
fn chunked(body: Vec<u8>) -> Body {
    Body::new(Cursor::new(body))
}

#[test]
fn the_parts_come_in_either_order_and_the_options_are_priced() {
    let scene = Scene::new(500);
    let api = scene.agent.clone();
    let pdf = pdf(400, 100);
    let (file, options) = (("file", &pdf[..]), ("options", &br#"{"parsers":[{"type":"pdf","maxPages":7}]}"#[..]));
    for parts in [[file, options], [options, file]] {
        let reply = Reply::to(upload(&api).body(form(&parts))).expect(200);
        assert_eq!(reply.header("x-firegate-credits-held"), Some("7"));
    }
    let cut = Reply::to(upload(&api).body(form(&[file]))).expect(200);
    assert!(text(&cut, "/data/warning").contains("243"), "{}", cut.text);
    assert_eq!(scene.rig.assert_books_match_bill(), 7 + 7 + 243);
}

#[test]
fn a_malformed_upload_is_refused_with_its_cause() {
    let scene = Scene::new(500);
    let api = scene.agent.clone();
    let (file, options) = (("file", &b"%PDF"[..]), ("options", &b"{}"[..]));
    let cases = [
        (form(&[options]), "no file"),
        (form(&[file, file]), "twice"),
        (form(&[options, file, options]), "twice"),
        (form(&[file, ("parsers", b"pdf")]), "parsers"),
        (form(&[file, ("options", b"{")]), "JSON"),
        (form(&[file])[..110].to_vec(), "incomplete"),
    ];
    for (body, cause) in cases {
        let refusal = Reply::to(upload(&api).body(body)).refused(400, "invalid_request");
        assert!(text(&refusal, "/error").contains(cause), "{cause}: {}", refusal.text);
    }
    api.post("/v2/parse", json!({"uploadRef": NO_ID})).refused(400, "invalid_request");
    assert!(scene.bodies_sent_to(Upstream::Parse).is_empty());
}

#[test]
fn fifty_mib_pass_whole_or_chunked_through_a_failover_and_a_byte_more_is_refused() {
    let scene = Scene::pooled();
    let api = scene.plain();
    let turned_away = Effect::RateLimited { seconds: 60, header: false };
    scene.rig.simulator.inject(Fault::new(turned_away).route(Upstream::Parse).times(1));
    let largest = form(&[("file", &pdf(2, 50 * MIB))]);
    Reply::to(upload(&api).body(largest.clone())).expect(200);
    Reply::to(upload(&api).body(chunked(largest))).expect(200);
    let too_large = form(&[("file", &pdf(2, 50 * MIB + 1))]);
    Reply::to(upload(&api).body(chunked(too_large))).refused(413, "body_too_large");

    let declared = format!(
        "POST /v2/parse HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer {}\r\nExpect: 100-continue\r\n\
         Content-Type: multipart/form-data; boundary=B\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        api.token.as_ref().unwrap(),
        60 * MIB
    );
    assert!(raw(scene.server.address(), declared).starts_with("HTTP/1.1 413"));

    let seen = scene.rig.simulator.requests_to(Upstream::Parse);
    assert!(seen.len() == 3 && seen[0].team != seen[1].team && seen.iter().all(|it| it.body_bytes > 50 * MIB));
    assert_eq!(scene.rig.assert_books_match_bill(), 4);
}

#[test]
fn uploads_past_the_memory_bound_wait_their_turn() {
    let scene = Scene::with(json!({"proxy": {"max_buffered_bytes": 20 * MIB}, "queue": {"wait_ms": 55_000}}), 0);
    let apis = [(); 4].map(|()| scene.plain());
    let body = form(&[("options", br#"{"parsers":[]}"#), ("file", &pdf(1, 8 * MIB))]);
    scene.rig.simulator.inject(Fault::new(Effect::Latency(Duration::from_millis(200))).route(Upstream::Parse));
    let before = scene.server.resident_bytes();
    in_parallel(24, |index| Reply::to(upload(&apis[index % 4]).body(body.clone())).expect(200));
    assert!(scene.rig.simulator.peak_concurrency(ACCOUNT) <= 2);
    let grown = (scene.server.peak_resident_bytes() - before) as usize / MIB;
    assert!(grown < 96, "{grown} MiB for 192 MiB of uploads");
}
