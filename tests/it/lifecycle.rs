//! The process: what it tells its service manager and its logs, and how it reloads, stops and is replaced.

mod unit;
mod upgrade;

use std::fs::{self, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;

use firegate::simulator::{Effect, Fault, JobFault, Route};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, client::IntoClientRequest};

use crate::support::{Api, PATIENCE, Receiver, Rig, Signal, Store, UPSTREAM_KEY, eventually, http_client};

const PAGE: &str = "https://example.com";

/// systemd's end of the notify protocol.
struct Manager(UnixDatagram);

impl Manager {
    fn of(rig: &mut Rig) -> Self {
        let socket = UnixDatagram::bind(rig.path("notify")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        rig.env.push(("NOTIFY_SOCKET".into(), rig.path("notify").display().to_string()));
        Self(socket)
    }

    /// The next notice, which must start so.
    #[track_caller]
    fn expect(&self, start: &str) -> String {
        let mut buffer = [0; 4096];
        let length = self.0.recv(&mut buffer).unwrap();
        let notice = String::from_utf8_lossy(&buffer[..length]).into_owned();
        assert!(notice.starts_with(start), "expected {start}, got {notice}");
        notice
    }
}

/// Turns on TLS for both listeners, and gives a client that trusts them.
fn secure(rig: &Rig) -> reqwest::blocking::Client {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let certificate = rig.write("cert.pem", identity.cert.pem());
    rig.write("key.pem", identity.signing_key.serialize_pem());
    let tls = json!({"tls": {"cert_file": "cert.pem", "key_file": "key.pem"}});
    rig.configure(json!({"proxy": tls, "admin": tls}));
    http_client(Some(&certificate))
}

#[test]
fn the_manager_hears_of_readiness_reloads_and_the_stop() {
    let mut rig = Rig::new();
    let manager = Manager::of(&mut rig);
    let server = rig.serve();
    manager.expect("READY=1");

    rig.configure(json!({"accounts": [{"id": "other", "credentials": [{"id": "one", "api_key": "fc-other"}]}]}));
    rig.configure(json!({"queue": {"wait_ms": 1}}));
    server.signal(Signal::HUP);
    manager.expect("RELOADING=1\nMONOTONIC_USEC=");
    assert!(!manager.expect("READY=1").contains("failed"));
    server.wait_for_log("reloaded the accounts and prices");
    assert!(server.logs().contains("queue.wait_ms has changed, which needs a restart"));

    rig.configure(json!({"acounts": [], "another_typo": 1}));
    server.signal(Signal::HUP);
    manager.expect("RELOADING=1");
    let notice = manager.expect("READY=1");
    assert!(notice.contains("the reload failed") && notice.contains("acounts") && notice.lines().count() == 2);
    assert!(server.admin.get("/metrics").text.contains(r#"account="other""#));

    server.stop().success();
    manager.expect("STOPPING=1");
}

#[test]
fn the_watchdog_is_fed_again_and_again() {
    let mut rig = Rig::new();
    let manager = Manager::of(&mut rig);
    rig.env.push(("WATCHDOG_USEC".into(), "60000".into()));
    let _server = rig.serve();
    manager.expect("READY=1");
    (0..3).for_each(|_| drop(manager.expect("WATCHDOG=1")));
}

/// The drain limit is far beyond the tests' patience, so waiting it out would fail this.
#[test]
fn idle_connections_and_watchers_do_not_hold_up_a_stop() {
    let rig = Rig::new();
    let key = rig.key("agent", ["--unlimited"]);
    let server = rig.serve();
    rig.simulator.inject(Fault::job(JobFault::Manual));
    let job = server.with_key(&key).post("/v2/crawl", json!({"url": PAGE, "limit": 5})).expect(200).json;
    let url = format!("ws://{}/v2/crawl/{}", server.address(), job["id"].as_str().unwrap());
    let mut request = url.into_client_request().unwrap();
    request.headers_mut().insert("authorization", format!("Bearer {}", key.token).parse().unwrap());
    let (mut watcher, _) = tungstenite::client(request, TcpStream::connect(server.address()).unwrap()).unwrap();
    assert!(watcher.read().unwrap().to_text().unwrap().contains("catchup"));
    server.admin.get("/metrics").expect(200);
    let _silent = [&server.proxy, &server.admin].map(|api| TcpStream::connect(&api.url["http://".len()..]).unwrap());

    server.stop().success();
    assert!(watcher.read().unwrap().is_close());
}

#[test]
fn a_stop_answers_and_settles_running_and_waiting_calls() {
    let rig = Rig::with(json!({"queue": {"key_limit_wait_ms": 50_000}}));
    let key = rig.key("agent", ["--daily-credits", "50", "--max-concurrency", "1"]);
    let server = rig.serve();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| server.with_key(&key).scrape("https://example.com/?delay_ms=3000").expect(200));
        }
        eventually("a call to wait", || server.admin.get("/metrics").text.contains("waiting_requests 1"));
        server.stop().success();
    });
    assert_eq!(rig.assert_books_match_bill(), 2);
}

#[test]
fn a_call_that_outlasts_the_drain_limit_is_charged_as_assumed() {
    let rig = Rig::with(json!({"shutdown": {"drain_timeout_ms": 100}}));
    let key = rig.key("agent", ["--daily-credits", "80"]);
    let server = rig.serve();
    rig.simulator.inject(Fault::new(Effect::Silence { billed: true }).route(Route::Scrape));
    std::thread::scope(|scope| {
        let request = server.with_key(&key).request(http::Method::POST, "/v2/scrape").json(&json!({"url": PAGE}));
        scope.spawn(|| request.send().unwrap_err());
        eventually("the call to arrive", || rig.simulator.bill().total == 1);
        server.stop().success();
    });
    let usage = rig.usage();
    assert_eq!((usage.spent(&key), usage.held(&key), &usage.entries()[0]["outcome"]), (10, 0, &json!("assumed")));
}

#[test]
fn both_listeners_speak_tls_and_links_say_so() {
    let rig = Rig::new();
    let (client, key) = (secure(&rig), rig.key("agent", ["--unlimited"]));
    let server = rig.serve();
    let agent = Api { client: client.clone(), ..server.with_key(&key) };
    let job = agent.post("/v2/crawl", json!({"url": PAGE, "limit": 1})).expect(200).json;
    assert!(job["url"].as_str().unwrap().starts_with(&format!("https://{}/", server.address())), "{job}");
    Api { client: client.clone(), ..server.admin.clone() }.get("/metrics").expect(200);
    for api in [&server.proxy, &server.admin] {
        assert!(client.get(format!("{}/healthz", api.url.replace("https:", "http:"))).send().is_err());
    }
}

#[test]
fn json_logs_and_traces_carry_the_request_id_and_no_secret() {
    let collector = Receiver::start();
    let otel = json!({"enabled": true, "endpoint": collector.url("")});
    let rig = Rig::with(json!({"log": {"level": "debug", "format": "json"}, "otel": otel}));
    let server = rig.serve();
    let key = rig.key("agent", ["--unlimited"]);
    let reply = server.with_key(&key).scrape("https://example.com/private-page").expect(200);
    let id = reply.header("x-firegate-request-id").unwrap();

    let logs = server.stop().success().stderr;
    let lines: Vec<Value> = logs.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(
        lines.iter().any(|line| line["request_id"] == id && line["route"] == "/v2/scrape" && line["status"] == 200)
    );
    let traces: String =
        collector.posts().iter().map(|post| String::from_utf8_lossy(&post.body).into_owned()).collect();
    assert!(traces.contains(id) && traces.contains("/v2/scrape"), "{traces}");
    for secret in [&key.token, UPSTREAM_KEY, "private-page"] {
        assert!(!logs.contains(secret) && !traces.contains(secret));
    }
}

#[test]
fn a_restored_backup_serves_and_its_files_become_private() {
    let rig = Rig::on(Store::sqlite());
    let key = rig.key("agent", ["--daily-credits", "50"]);
    let server = rig.serve();
    server.with_key(&key).scrape(PAGE).expect(200);
    rig.cli(["backup", "saved"]).success();
    server.stop().success();

    fs::remove_dir_all(rig.path("data")).and_then(|()| fs::create_dir(rig.path("data"))).unwrap();
    for (saved, place) in [("saved", "data/gateway.sqlite"), ("saved.key", "encryption.key")] {
        fs::set_permissions(rig.write(place, fs::read(rig.path(saved)).unwrap()), Permissions::from_mode(0o664))
            .unwrap();
    }
    let server = rig.serve();
    server.with_key(&key).scrape(PAGE).expect(200);
    assert_eq!(rig.assert_books_match_bill(), 2);
    let files = fs::read_dir(rig.path("data")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.chain([rig.path("encryption.key")]) {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
}
