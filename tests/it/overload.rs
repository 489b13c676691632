//! Past its limits the gateway refuses and recovers, and one key's flood leaves room for another.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use firegate::simulator::{Effect, Fault, Route};
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::json;

use crate::support::*;

const PAGE: &str = "https://example.com/";

fn unlimited<const N: usize>(rig: &Rig, names: [&str; N]) -> [Key; N] {
    names.map(|name| rig.key(name, ["--unlimited"]))
}

/// Reads the head of a reply, and gives its status.
fn status_of(mut stream: &TcpStream) -> u16 {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    String::from_utf8_lossy(&head[9..12]).parse().unwrap()
}

fn send(server: &Server, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(bytes.as_bytes()).unwrap();
    stream
}

/// A scrape whose body is yet to be sent.
struct Upload(TcpStream, usize);

impl Upload {
    /// Once the gateway asks for the body, or else the status of its refusal.
    fn open(server: &Server, key: &Key, size: usize) -> Result<Self, u16> {
        let head = "POST /v2/scrape HTTP/1.1\r\nhost: gateway\r\nconnection: close\r\nexpect: 100-continue";
        let stream =
            send(server, &format!("{head}\r\nauthorization: Bearer {}\r\ncontent-length: {size}\r\n\r\n", key.token));
        match status_of(&stream) {
            100 => Ok(Self(stream, size)),
            status => Err(status),
        }
    }

    fn finish(mut self) -> u16 {
        let body = json!({"url": PAGE}).to_string();
        self.0.write_all((" ".repeat(self.1 - body.len()) + &body).as_bytes()).unwrap();
        status_of(&self.0)
    }
}

fn scrape(server: &Server, key: &Key, size: usize) -> u16 {
    Upload::open(server, key, size).map_or_else(|status| status, Upload::finish)
}

#[test]
fn one_key_gets_three_quarters_of_the_connections_and_past_them_all_are_refused() {
    let rig = Rig::with(json!({"proxy": {"max_connections": 20, "client_timeout_ms": 120_000}}));
    let ([greedy, other], server) = (unlimited(&rig, ["greedy", "other"]), rig.serve());
    let hold =
        |key, count| Vec::from_iter((0..count).map(|_| wait_for("a seat", || Upload::open(&server, key, 99).ok())));
    let mut held = hold(&greedy, 15);
    assert_eq!((scrape(&server, &greedy, 99), scrape(&server, &other, 99)), (429, 200));

    held.extend(hold(&other, 5));
    let refusal = raw(server.address(), "GET /healthz HTTP/1.1\r\nhost: gateway\r\nconnection: close\r\n\r\n");
    assert!(["429", "retry-after: 1", "overloaded"].iter().all(|part| refusal.contains(part)), "{refusal}");

    assert!(held.into_iter().all(|upload| upload.finish() == 200));
    eventually("room again", || scrape(&server, &greedy, 99) == 200);
    assert_eq!(rig.assert_books_match_bill(), 22);
}

#[test]
fn connections_held_open_make_way_for_a_call() {
    let rig = Rig::with(json!({"proxy": {"max_connections": 8, "client_timeout_ms": 120_000}}));
    let ([idler, other], server) = (unlimited(&rig, ["idler", "other"]), rig.serve());
    let answered =
        format!("GET /gateway/budget HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer {}\r\n\r\n", idler.token);
    let keyless_upload = "POST /v2/scrape HTTP/1.1\r\nhost: gateway\r\ncontent-length: 1000\r\n\r\n{";
    for opening in ["", "POST /v2/scrape HTTP/1.1\r\nhost: ga", keyless_upload, &answered] {
        let _held: Vec<_> = (0..8).map(|_| send(&server, opening)).collect();
        // Sooner than any of them would time out.
        let mut tries = (0..80).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(250)));
        assert!(tries.any(|_| scrape(&server, &other, 99) == 200), "kept out by {opening:?}");
    }
}

#[test]
fn one_keys_slow_uploads_take_half_of_the_buffers_and_small_calls_need_none() {
    const LARGE: usize = 1 << 20;
    let proxy = json!({"max_buffered_bytes": 8 * LARGE, "client_timeout_ms": 120_000});
    let rig = Rig::with(json!({"proxy": proxy, "queue": {"wait_ms": 2000}}));
    let ([first, second, third], server) = (unlimited(&rig, ["first", "second", "third"]), rig.serve());
    let stalled = Upload::open(&server, &first, LARGE).unwrap();
    assert_eq!(in_parallel(10, |_| scrape(&server, &first, LARGE)), [429; 10]);
    assert_eq!(scrape(&server, &second, LARGE), 200);

    let slow = Upload::open(&server, &second, LARGE).unwrap();
    assert_eq!((scrape(&server, &third, LARGE), scrape(&server, &third, 99)), (429, 200));
    drop(stalled);
    assert_eq!((slow.finish(), scrape(&server, &third, LARGE), scrape(&server, &first, LARGE)), (200, 200, 200));
    assert_eq!(rig.assert_books_match_bill(), 5);
}

#[test]
fn calls_past_the_queues_limits_are_refused_at_once_and_the_rest_go_later() {
    let rig = Rig::with(json!({"queue": {"wait_ms": 600_000, "max_waiting": 8, "max_waiting_per_key": 5}}));
    let (keys, server) = (["first", "second"].map(|name| rig.key(name, ["--lifetime-credits", "1"])), rig.serve());
    let silence = rig.simulator.inject(Fault::new(Effect::Silence { billed: true }).route(Route::Scrape).times(2));
    let _holding = keys.each_ref().map(|key| {
        let mut upload = Upload::open(&server, key, 30).unwrap();
        upload.0.write_all(json!({"url": PAGE}).to_string().as_bytes()).map(|()| upload).unwrap()
    });
    eventually("each key's credit to be held", || rig.simulator.fault_hits(silence) == 2);
    std::thread::scope(|scope| {
        let flood = |key, refused| {
            let server = &server;
            let calls: Vec<_> = (0..12).map(|_| scope.spawn(move || server.with_key(key).scrape(PAGE))).collect();
            eventually("refusals", || calls.iter().filter(|call| call.is_finished()).count() == refused);
            let (refused, waiting): (Vec<_>, Vec<_>) = calls.into_iter().partition(|call| call.is_finished());
            refused.into_iter().for_each(|call| drop(call.join().unwrap().refused(429, "budget_held")));
            waiting
        };
        let waiting = [flood(&keys[0], 12 - 5), flood(&keys[1], 12 - 3)];
        for key in &keys {
            rig.cli(["key", "update", &key.id, "--lifetime-credits", "100"]).success();
        }
        waiting.into_iter().flatten().for_each(|call| drop(call.join().unwrap().expect(200)));
    });
}

#[test]
fn a_call_goes_ahead_of_another_keys_waiting_flood() {
    let credentials = json!([{"id": "only", "api_key": UPSTREAM_KEY}]);
    let accounts = json!([{"id": ACCOUNT, "max_concurrency": 1, "credentials": credentials}]);
    let rig = Rig::with(json!({"accounts": accounts, "queue": {"wait_ms": 600_000}}));
    let ([greedy, other], server) = (unlimited(&rig, ["greedy", "other"]), rig.serve());
    let body = json!({"url": "https://example.com/?delay_ms=300"}).to_string();
    let head = format!("POST /v2/scrape HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer {}", greedy.token);
    let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let _flood: Vec<_> = (0..200).map(|_| send(&server, &request)).collect();
    let sent = || rig.simulator.requests_to(Route::Scrape).len();
    eventually("the flood to be under way", || sent() >= 3);
    let before = sent();
    (0..3).for_each(|_| drop(server.with_key(&other).scrape(PAGE).expect(200)));
    assert!(sent() - before < 50, "{} calls went first", sent() - before);
}

#[test]
fn a_flood_of_invalid_keys_keeps_no_valid_one_out() {
    let rig = Rig::new();
    let ([key], server) = (unlimited(&rig, ["agent"]), rig.serve());
    let (refused, done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let statuses = in_parallel(33, |index| {
        if index == 0 {
            eventually("the flood to be under way", || refused.load(SeqCst) > 100);
            let api = server.with_key(&key);
            let statuses = (0..10).flat_map(|_| [api.scrape(PAGE).status, api.get("/gateway/budget").status]).collect();
            done.store(true, SeqCst);
            return statuses;
        }
        while !done.load(SeqCst) && refused.fetch_add(1, SeqCst) < 100_000 {
            let token = format!("{}{:08x}", &key.token[..key.token.len() - 8], fastrand::u32(..));
            server.with_token(&token).scrape(PAGE).refused(401, "invalid_key");
        }
        Vec::new()
    });
    assert_eq!(statuses.concat(), [200; 20]);
    assert!(refused.into_inner() < 100_000, "the valid key had to wait for the flood to end");
    assert_eq!(rig.assert_books_match_bill(), 10);
}

/// The slow quarter's page is larger than a socket's buffers, so that what they leave unread has to wait upstream.
#[test]
fn memory_stays_bounded_over_five_bursts_of_large_pages() {
    const MIB: u64 = 1 << 20;
    let rig = Rig::with(json!({"proxy": {"client_timeout_ms": 120_000}}));
    let ([key], server) = (unlimited(&rig, ["agent"]), rig.serve());
    let api = server.with_key(&key);
    let started = api.post("/v2/batch/scrape", json!({"urls": [PAGE]})).expect(200);
    let path = format!("/v2/batch/scrape/{}", started.json["id"].as_str().unwrap());
    rig.settled();
    let at_rest = server.resident_bytes();
    // Written out beforehand, since an unoptimised simulator would take minutes over them.
    let ask_for = |clients: usize, bytes: u64| {
        let markdown = "a".repeat(bytes as usize);
        let page = format!(r#"{{"success": true, "status": "completed", "data": [{{"markdown": "{markdown}"}}]}}"#);
        rig.simulator.inject(Fault::new(Effect::reply(200, page, false)).route(Route::Status).times(clients as u64));
        in_parallel(clients, |_| Mutex::new((api.request(Method::GET, &path).send().unwrap(), bytes)))
    };
    let peaks = [(); 5].map(|()| {
        let (slow, fast) = (ask_for(50, 10 * MIB), ask_for(150, MIB));
        for replies in [fast, slow] {
            in_parallel(replies.len(), |index| {
                let (reply, bytes) = &mut *replies[index].lock();
                assert!(io::copy(reply, &mut io::sink()).unwrap() > *bytes);
            });
        }
        (server.peak_resident_bytes() - at_rest) / MIB
    });
    println!("{} MiB at rest, and this much more at the peak after each burst: {peaks:?}", at_rest / MIB);
    assert!(peaks[4] < 250, "{peaks:?}");
}
