//! Requests as they really arrive: odd, broken or too large.

use std::io::{Read, Write};

use firegate::simulator::Route;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use reqwest::Method;
use reqwest::blocking::Body;
use serde_json::json;

use crate::support::scene::{Scene, page};
use crate::support::{Reply, raw};

const CLOSE: &str = "Connection: close\r\n";

fn post(scene: &Scene, encoding: &str, body: impl Into<Body>) -> Reply {
    Reply::to(scene.agent.request(Method::POST, "/v2/scrape").header("content-encoding", encoding).body(body))
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn chunked(body: impl Into<Vec<u8>>) -> Body {
    Body::new(std::io::Cursor::new(body.into()))
}

#[track_caller]
fn assert_nothing_left(scene: &Scene) {
    assert!(Route::BILLED.iter().all(|&route| scene.arrived(route) == 0));
    assert_eq!(scene.balance(), (0, 0));
}

#[test]
fn a_body_that_is_no_request_gets_400() {
    let scene = Scene::new(50);
    let nested = |depth| format!(r#"{{"url":"https://example.com","a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let texts = ["", "{", "[]", "null", "{}", r#"{"url": 7}"#, r#"{"url":"https://example.com"} x"#];
    let bodies = texts.map(Vec::from).into_iter().chain([nested(65).into(), nested(200_000).into(), vec![0xff; 9]]);
    for body in bodies {
        post(&scene, "identity", body).refused(400, "invalid_request");
    }
    post(&scene, "gzip", "plain").refused(400, "invalid_request");
    post(&scene, "br", "plain").refused(400, "invalid_request");
    assert_nothing_left(&scene);
}

#[test]
fn a_body_past_the_limit_gets_413_however_it_comes() {
    let scene = Scene::new(50);
    let large = page(&"a".repeat(3 << 20)).to_string();
    post(&scene, "identity", large.clone()).refused(413, "body_too_large");
    post(&scene, "identity", chunked(large.clone())).refused(413, "body_too_large");
    post(&scene, "gzip", gzip(large.as_bytes())).refused(413, "body_too_large");
    scene.agent.post("/v2/batch/scrape", json!({"urls": ["a".repeat(10 << 20)]})).refused(413, "body_too_large");
    assert_nothing_left(&scene);
}

#[test]
fn chunked_and_compressed_bodies_arrive_plain_and_freshly_written() {
    let scene = Scene::new(50);
    let body = r#"{"url": "https://x.com/dear", "parsers": [], "\u0075rl": "https://example.com/"}"#;
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(body.as_bytes()).unwrap();
    post(&scene, "identity", chunked(format!("{}{body}", " ".repeat(100_000)))).expect(200);
    post(&scene, "Identity", format!("\u{feff}{body}")).expect(200);
    post(&scene, "GZIP", chunked(gzip(body.as_bytes()))).expect(200);
    post(&scene, "deflate", deflated.finish().unwrap()).expect(200);
    let sent = json!({"url": "https://example.com/", "parsers": []});
    for seen in scene.simulator.requests_to(Route::Scrape) {
        assert_eq!((&seen.body, seen.body_bytes), (&sent, sent.to_string().len()));
    }
    assert_eq!(scene.assert_books_match_bill(), 4);
}

#[test]
fn a_client_that_expects_100_is_told_to_go_on_or_refused_unread() {
    let scene = Scene::new(50);
    let request = scene.wire("/v2/scrape", &format!("Expect: 100-continue\r\n{CLOSE}"), &page(""));
    let (head, body) = request.split_at(request.find('{').unwrap());
    let (mut stream, mut go_on, mut reply) = (scene.send(head), [0; 12], String::new());
    stream.read_exact(&mut go_on).unwrap();
    assert_eq!(&go_on, b"HTTP/1.1 100");
    stream.write_all(body.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.contains("HTTP/1.1 200"), "{reply}");

    let head = head.replace(CLOSE, "");
    for (from, to, status) in [("Bearer fg_", "Bearer fg_x", 401), ("Length: ", "Length: 99999", 413)] {
        let reply = raw(scene.server.address(), head.replace(from, to));
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{reply}");
    }
}

#[test]
fn absurd_numbers_are_refused_or_harmless() {
    let scene = Scene::new(500);
    for number in ["-1", "1.5", "1e308", "1e999", "9007199254740993", "18446744073709551615", "18446744073709551616"] {
        for (path, field) in [
            ("crawl", r#""limit": N"#),
            ("crawl", r#""limit": 2, "maxConcurrency": N, "delay": N"#),
            ("scrape", r#""parsers": [{"type": "pdf", "maxPages": N}]"#),
            ("scrape", r#""parsers": [], "timeout": N"#),
            ("batch/scrape", r#""parsers": [], "timeout": N"#),
        ] {
            let url = r#""https://example.com""#;
            let target =
                if path == "batch/scrape" { format!(r#""urls": [{url}]"#) } else { format!(r#""url": {url}"#) };
            let body = format!("{{{target}, {}}}", field.replace('N', number));
            let reply = Reply::to(scene.agent.request(Method::POST, &format!("/v2/{path}")).body(body.clone()));
            assert!([200, 400, 402, 408, 503].contains(&reply.status), "{body}: {}", reply.text);
        }
    }
    assert!(scene.assert_books_match_bill() <= 500);
    assert!(!scene.server.logs().contains("panic"));
}

#[test]
fn a_body_that_stalls_or_is_badly_framed_holds_nothing() {
    let scene = Scene::with(json!({"proxy": {"client_timeout_ms": 300}}), 50);
    let request = scene.wire("/v2/scrape", "", &page(""));
    let head = &request[..request.find("Content-Length").unwrap()];
    for broken in [
        request[..request.len() - 5].into(),
        format!("{head}Transfer-Encoding: chunked\r\n\r\nzz\r\n"),
        format!("{head}Content-Length: 2\r\nContent-Length: 3\r\n\r\n{{}}"),
        format!("{head}Content-Length: -1\r\n\r\n"),
        "not HTTP\r\n\r\n".into(),
    ] {
        let reply = raw(scene.server.address(), &broken);
        assert!(reply.starts_with("HTTP/1.1 400"), "{broken}: {reply}");
    }
    assert_nothing_left(&scene);
}

#[test]
fn an_http_1_0_client_gets_short_and_long_replies_unchunked() {
    let scene = Scene::new(50);
    for (headers, query) in [("", ""), ("", "bytes=500000"), ("Connection: keep-alive\r\n", "bytes=500000")] {
        let request = scene.wire("/v2/scrape", headers, &page(query)).replace("HTTP/1.1\r\nHost: gateway", "HTTP/1.0");
        let reply = raw(scene.server.address(), request);
        let body: serde_json::Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
        assert_eq!(body["success"], true);
    }
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let scene = Scene::new(2);
    let scrape = |headers, query| scene.wire("/v2/scrape", headers, &page(query));
    let requests =
        [scrape("", "delay_ms=100"), scene.wire("/v2/nothing", "", &page("")), scrape("", ""), scrape(CLOSE, "")];
    let replies = raw(scene.server.address(), requests.concat());
    let statuses: Vec<_> = replies.split("HTTP/1.1 ").skip(1).map(|reply| &reply[..3]).collect();
    assert_eq!(statuses, ["200", "403", "200", "402"]);
}
