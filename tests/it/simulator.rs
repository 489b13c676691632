//! The simulator on its own, through real sockets.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use firegate::simulator::*;
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, Message};

const KEY: &str = "fc-test";

struct Firecrawl {
    simulator: Simulator,
    client: Client,
}

impl std::ops::Deref for Firecrawl {
    type Target = Simulator;

    fn deref(&self) -> &Simulator {
        &self.simulator
    }
}

impl Firecrawl {
    fn new() -> Self {
        #[allow(deprecated, reason = "reqwest needs a provider even for plain HTTP, and ring is the only one built")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let options = Options { round_time: Duration::ZERO, ..Options::default() };
        let simulator = Simulator::start(([127, 0, 0, 1], 0).into(), options).unwrap();
        Self { simulator, client: Client::builder().no_proxy().build().unwrap() }
    }

    fn request(&self, key: &str, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url())).bearer_auth(key)
    }

    fn post(&self, path: &str, body: Value) -> (u16, Value) {
        answer(self.request(KEY, Method::POST, path).json(&body))
    }

    fn get(&self, path: &str) -> (u16, Value) {
        answer(self.request(KEY, Method::GET, path))
    }

    fn delete(&self, path: &str) -> (u16, Value) {
        answer(self.request(KEY, Method::DELETE, path))
    }

    fn scrape(&self, key: &str, url: &str) -> RequestBuilder {
        self.request(key, Method::POST, "/v2/scrape").json(&json!({"url": url}))
    }

    fn status_for(&self, key: &str) -> u16 {
        answer(self.scrape(key, "example.com")).0
    }

    /// Starts a job or session, and gives its id and its path.
    fn begin(&self, path: &str, body: Value) -> (String, String) {
        let (status, reply) = self.post(path, body);
        assert_eq!(status, 200, "{reply}");
        let id = reply["id"].as_str().unwrap();
        (id.into(), format!("{path}/{id}"))
    }

    /// A call's status, and what it is billed in the end.
    fn cost(&self, path: &str, body: Value) -> (u16, u64) {
        let before = self.bill().total;
        let status = self.post(path, body).0;
        self.wait_idle();
        (status, self.bill().total - before)
    }

    /// Sends a scrape by hand, on a connection that is kept alive.
    fn raw_scrape(&self, url: &str) -> TcpStream {
        let body = json!({"url": url}).to_string();
        let mut stream = TcpStream::connect(self.address()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let head =
            format!("authorization: Bearer {KEY}\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
        stream.write_all(format!("POST /v2/scrape HTTP/1.1\r\nhost: test\r\n{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream
    }

    fn wait_for_requests(&self, count: u64) {
        let started = std::time::Instant::now();
        while self.request_count() < count {
            assert!(started.elapsed() < Duration::from_secs(60));
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

fn answer(request: RequestBuilder) -> (u16, Value) {
    let reply = request.send().unwrap();
    (reply.status().as_u16(), reply.json().unwrap())
}

fn read_all(mut stream: TcpStream) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn keys(object: &Value) -> String {
    object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn price_vectors_are_billed_their_typical_cost_and_in_worst_case_mode_their_maximum() {
    let firecrawl = Firecrawl::new();
    for vector in serde_json::from_str::<Vec<Value>>(include_str!("../data/price-vectors.json")).unwrap() {
        let Some(most) = vector["true_max"].as_u64() else { continue };
        let (path, status) = (vector["path"].as_str().unwrap(), if most == 0 { 400 } else { 200 });
        firecrawl.configure(|options| options.worst_case = true);
        assert_eq!(firecrawl.cost(path, vector["body"].clone()), (status, most), "{}", vector["name"]);

        let Some(typical) = vector["typical"].as_u64() else { continue };
        let mut body = vector["body"].clone();
        if body["url"] == "https://example.com" {
            body["url"] = json!("https://example.com?site=1000");
        }
        firecrawl.configure(|options| options.worst_case = false);
        assert_eq!(firecrawl.cost(path, body), (status, typical), "{}", vector["name"]);
    }
}

#[test]
fn the_url_picks_what_a_call_returns_and_costs() {
    let firecrawl = Firecrawl::new();
    for (path, body, expected) in [
        ("/v2/scrape", json!({"url": "example.com/a.pdf"}), (200, 3)),
        ("/v2/scrape", json!({"url": "example.com/a?pages=4", "redactPII": true}), (200, 20)),
        ("/v2/scrape", json!({"url": "example.com?status=404"}), (200, 1)),
        ("/v2/scrape", json!({"url": "www.linkedin.com/in/a"}), (200, 30)),
        ("/v2/scrape", json!({"url": "gone.invalid"}), (200, 0)),
        ("/v2/scrape", json!({"url": "example.com?fail=timeout"}), (408, 0)),
        ("/v2/scrape", json!({"url": "example.com?delay_ms=99000", "timeout": 1000}), (408, 0)),
        ("/v2/scrape", json!({"url": "example.com?fail=site"}), (500, 0)),
        ("/v2/scrape", json!({"url": "example.com?fail=cache", "lockdown": true}), (404, 1)),
        ("/v2/scrape", json!({"url": "example.com?fail=injection", "checkPromptInjection": true}), (403, 5)),
        ("/v2/map", json!({"url": "youtube.com/@a", "limit": 7}), (200, 7)),
        ("/v1/map", json!({"url": "youtube.com/@a", "limit": 7}), (200, 1)),
        (
            "/v2/search",
            json!({"query": "https://x.com/a", "limit": 2, "scrapeOptions": {"formats": ["html"]}}),
            (200, 62),
        ),
        ("/v2/search/developer", json!({"query": "a", "k": 11}), (200, 4)),
        ("/v2/crawl", json!({"url": "example.com?site=9", "includePaths": ["^/blog"]}), (200, 5)),
        ("/v2/crawl", json!({"url": "example.com?site=3&redirect=x.com", "excludePaths": ["x\\.com/"]}), (200, 61)),
        (
            "/v2/crawl",
            json!({"url": "example.com?site=3&redirect=x.com", "excludePaths": ["x\\.com/"], "regexOnFullURL": true}),
            (200, 1),
        ),
        ("/v2/crawl", json!({"url": "example.com?site=3&links_to=tiktok.com", "allowExternalLinks": true}), (200, 32)),
        ("/v1/llmstxt", json!({"url": "example.com", "maxUrls": 2}), (200, 2)),
        ("/v1/deep-research", json!({"query": "a"}), (200, 8)),
        ("/v2/extract", json!({"urls": ["example.com/*"]}), (200, 23)),
    ] {
        assert_eq!(firecrawl.cost(path, body.clone()), expected, "{path} {body}");
    }
}

#[test]
fn a_document_reports_its_cut_and_carries_traps() {
    let firecrawl = Firecrawl::new();
    let body = json!({"url": "example.com/a.pdf?pages=40", "parsers": [{"type": "pdf", "maxPages": 5}]});
    let reply = firecrawl.post("/v2/scrape", body).1;
    let metadata = &reply["data"]["metadata"];
    assert_eq!([&metadata["numPages"], &metadata["totalPages"], &metadata["creditsUsed"]], [5, 40, 5]);
    assert_eq!(firecrawl.get(&format!("/v2/scrape/{}", metadata["scrapeId"].as_str().unwrap())).1, reply);

    let text = firecrawl.scrape(KEY, "example.com?surrogate=1&bytes=300000").send().unwrap().text().unwrap();
    assert!(text.len() > 300_000 && text.contains(r"\ud83d\n") && text.contains(r#"\"creditsUsed\":9999"#));
}

#[test]
fn parse_reads_its_parts_in_either_order() {
    let firecrawl = Firecrawl::new();
    let file = "name=\"file\"; filename=\"a.pdf\"\r\n\r\n%PDF ?pages=9";
    let options = "name=\"options\"\r\n\r\n{\"parsers\":[{\"type\":\"pdf\",\"maxPages\":4}]}";
    for parts in [[file, options], [options, file]] {
        let body =
            parts.map(|part| format!("--b\r\nContent-Disposition: form-data; {part}\r\n")).concat() + "--b--\r\n";
        let request = firecrawl.request(KEY, Method::POST, "/v2/parse");
        let reply = answer(request.header("content-type", "multipart/form-data; boundary=b").body(body)).1;
        assert_eq!(reply["data"]["metadata"]["creditsUsed"], 4);
    }
    assert_eq!(firecrawl.requests_to(Route::Parse)[0].body["parsers"][0]["maxPages"], 4);
}

#[test]
fn a_crawl_bills_unpolled_and_pages_under_a_prefix() {
    let firecrawl = Firecrawl::new();
    firecrawl.configure(|options| options.prefix = "/base/".into());
    let (id, path) = firecrawl.begin("/v2/crawl", json!({"url": "a.example?site=300&fail_every=50", "limit": 150}));
    firecrawl.wait_idle();
    let bill = firecrawl.bill();
    assert_eq!([bill.job(&id), bill.team(KEY), bill.mentioning("a.example")], [150; 3]);

    let first = firecrawl.get(&path).1;
    assert_eq!(
        keys(&first),
        "success status completed total creditsUsed expiresAt next data createdAt completedAt duration"
    );
    assert_eq!(first["next"], format!("http://{}/base{path}?skip=100", firecrawl.address()));
    let last = firecrawl.get(&format!("{path}?skip=100")).1;
    assert_eq!((last["data"].as_array().unwrap().len(), last.get("next")), (50, None));
    assert_eq!(firecrawl.get(&format!("{path}/errors")).1["errors"].as_array().unwrap().len(), 3);
    assert_eq!(firecrawl.delete(&path).0, 409);
    assert_eq!(answer(firecrawl.request("fc-other", Method::GET, &path)).0, 404);
    assert_eq!(firecrawl.get("/_simulator/bill").1["total"], 150);
}

#[test]
fn a_cancelled_crawl_bills_on_past_its_limit() {
    let firecrawl = Firecrawl::new();
    firecrawl.inject(Fault::job(JobFault::Manual));
    firecrawl.inject(Fault::job(JobFault::Overrun(20)));
    let (id, path) = firecrawl.begin("/v2/crawl", json!({"url": "example.com", "limit": 10, "maxConcurrency": 2}));
    firecrawl.step(&id, 14);
    assert_eq!(firecrawl.get("/v2/crawl/active").1["crawls"][0]["id"], id);
    assert_eq!(firecrawl.delete(&path).1, json!({"status": "cancelled"}));
    let status = firecrawl.get(&format!("{path}?skip=14")).1;
    assert_eq!([&status["completed"], &status["total"], &status["creditsUsed"]], [14, 16, 14]);
    assert!(status["next"].as_str().unwrap().ends_with("?skip=14"));
    firecrawl.finish(&id);
    assert_eq!(firecrawl.get(&path).1["creditsUsed"], 16);
}

#[test]
fn a_job_can_hide_stall_and_expire() {
    let firecrawl = Firecrawl::new();
    firecrawl.inject(Fault::job(JobFault::UnknownForPolls(1)));
    firecrawl.inject(Fault::job(JobFault::NeverEnds));
    let (id, path) = firecrawl.begin("/v2/crawl", json!({"url": "example.com", "limit": 10}));
    firecrawl.wait_idle();
    assert_eq!(firecrawl.get(&path).0, 404);
    assert_eq!(firecrawl.get(&path).1["status"], "scraping");
    assert_eq!((firecrawl.job(&id).done, firecrawl.job(&id).left), (5, 5));
    firecrawl.fault_job(&id, JobFault::CreditsUnknown);
    assert_eq!(firecrawl.get(&path).1["creditsUsed"], -1);
    firecrawl.fault_job(&id, JobFault::CreditsAbsent);
    assert_eq!(firecrawl.get(&path).1.get("creditsUsed"), None);
    firecrawl.fault_job(&id, JobFault::Expired);
    assert_eq!(firecrawl.get(&path).0, 404);
}

#[test]
fn an_appended_batch_reports_a_running_total() {
    let firecrawl = Firecrawl::new();
    let (id, path) = firecrawl.begin("/v2/batch/scrape", json!({"urls": ["a.example", "b.example"]}));
    firecrawl.wait_idle();
    assert_eq!(firecrawl.cost("/v2/batch/scrape", json!({"urls": ["c.example/a.pdf"], "appendToId": id})), (200, 3));
    assert_eq!(firecrawl.get(&path).1["creditsUsed"], 5);
}

#[test]
fn an_agent_states_its_cost_only_at_the_end_and_keeps_its_thread() {
    let firecrawl = Firecrawl::new();
    firecrawl.inject(Fault::job(JobFault::Manual).times(1));
    firecrawl.inject(Fault::job(JobFault::FinalCost(61)).times(1));
    let (id, path) = firecrawl.begin("/v2/agent", json!({"prompt": "a", "maxCredits": 50}));
    let running = firecrawl.get(&path).1;
    assert_eq!((&running["status"], running.get("creditsUsed")), (&json!("processing"), None));
    firecrawl.finish(&id);
    assert_eq!(firecrawl.get(&path).1["creditsUsed"], 61);

    let thread = running["threadId"].as_str().unwrap();
    assert_eq!(firecrawl.cost("/v2/agent", json!({"prompt": "b", "threadId": thread})), (200, 17));
    assert_eq!(firecrawl.get(&format!("/v2/agent/threads/{thread}")).1["thread"]["runs"][1]["prompt"], "b");
    assert_eq!(firecrawl.post("/v2/agent", json!({"prompt": "b", "threadId": id})).0, 404);
}

#[test]
fn sessions_bill_when_they_close_or_expire() {
    let firecrawl = Firecrawl::new();
    let (_, path) = firecrawl.begin("/v2/browser", json!({}));
    assert_eq!(firecrawl.delete(&path).1["creditsBilled"], 2);
    assert_eq!(firecrawl.delete(&path).0, 404);

    let scrape = answer(firecrawl.scrape(KEY, "example.com")).1;
    let path = format!("/v2/scrape/{}/interact", scrape["data"]["metadata"]["scrapeId"].as_str().unwrap());
    assert_eq!(firecrawl.cost(&path, json!({"prompt": "click"})), (200, 0));
    firecrawl.age_sessions(Duration::from_secs(600));
    firecrawl.wait_idle();
    assert_eq!(firecrawl.bill().total, 2 + 1 + 35, "it lapses after five idle minutes");
    assert_eq!(firecrawl.cost(&path, json!({"code": "1"})), (410, 0));
}

#[test]
fn a_team_runs_dry_loses_a_key_and_comes_back() {
    let firecrawl = Firecrawl::new();
    let surcharges = Surcharges { per_page: 1, ..Surcharges::default() };
    firecrawl.add_team(Team::new("a").key(KEY).key("second").credits(5).surcharges(surcharges));
    assert_eq!(firecrawl.cost("/v2/crawl", json!({"url": "example.com", "limit": 20})), (200, 10));
    assert_eq!(firecrawl.get("/v1/team/credit-usage").1["data"]["remaining_credits"], -5);
    assert_eq!(firecrawl.status_for("second"), 402);
    firecrawl.renew("a");
    firecrawl.revoke(KEY);
    assert_eq!([KEY, "second", "fc-fg_virtual", "other"].map(|key| firecrawl.status_for(key)), [401, 200, 401, 401]);
    firecrawl.restore(KEY);
    firecrawl.drain("a");
    firecrawl.top_up("a", 1);
    assert_eq!([KEY, KEY].map(|key| firecrawl.status_for(key)), [200, 402]);
    firecrawl.update_team("a", |team| team.banned = true);
    assert_eq!(firecrawl.status_for(KEY), 403);
    firecrawl.configure(|options| options.team_routes = false);
    assert_eq!(firecrawl.get("/v2/team/queue-status").0, 404);
}

#[test]
fn rate_limits_count_per_bucket() {
    let firecrawl = Firecrawl::new();
    firecrawl.add_team(Team::new("a").key(KEY).rate_limit(Bucket::Scrape, 1));
    assert_eq!(firecrawl.status_for(KEY), 200);
    let (status, reply) = firecrawl.post("/v2/batch/scrape", json!({"urls": ["example.com"]}));
    assert_eq!(status, 429);
    assert!(reply["error"].as_str().unwrap().starts_with("Rate limit exceeded. Consumed (req/min): 2,"));
    assert_eq!(firecrawl.cost("/v2/map", json!({"url": "example.com"})), (200, 1));
}

#[test]
fn calls_past_the_concurrency_wait_and_count_towards_the_peak() {
    let firecrawl = Firecrawl::new();
    firecrawl.add_team(Team::new("a").key(KEY).concurrency(1));
    let _slow = firecrawl.raw_scrape("example.com?delay_ms=59000");
    firecrawl.wait_for_requests(1);
    let (_, reply) = firecrawl.post("/v2/scrape", json!({"url": "example.com", "timeout": 1000}));
    assert_eq!(reply["code"], "CONCURRENCY_QUEUE_TIMEOUT");
    assert_eq!(firecrawl.peak_concurrency("a"), 2);
}

#[test]
fn a_call_is_billed_after_its_client_has_left_and_the_balance_may_lag() {
    let firecrawl = Firecrawl::new();
    firecrawl.add_team(Team::new("a").key(KEY).credits(10));
    firecrawl.inject(Fault::new(Effect::Latency(Duration::from_millis(200))).times(1));
    firecrawl.inject(Fault::new(Effect::LateBilling(Duration::from_millis(50))).times(1));
    let stream = firecrawl.raw_scrape("example.com");
    firecrawl.wait_for_requests(1);
    drop(stream);
    firecrawl.wait_idle();
    assert_eq!(firecrawl.balance("a"), 9);

    firecrawl.inject(Fault::new(Effect::LateBilling(Duration::from_secs(3600))));
    assert_eq!(firecrawl.status_for(KEY), 200);
    assert_eq!((firecrawl.bill().total, firecrawl.balance("a"), firecrawl.is_idle()), (2, 9, false));
}

#[test]
fn faults_break_the_connection_as_asked() {
    let firecrawl = Firecrawl::new();
    let struck = |effect| {
        firecrawl.inject(Fault::new(effect).times(1));
        firecrawl.raw_scrape("example.com")
    };
    for billed in [false, true] {
        let error = read_all(struck(Effect::Reset { billed })).unwrap_err();
        assert_eq!((error.kind(), firecrawl.bill().total), (std::io::ErrorKind::ConnectionReset, billed.into()));
    }
    assert!(read_all(struck(Effect::Garbage { billed: false })).unwrap().contains("not HTTP"));
    let cut = read_all(struck(Effect::CutBody)).unwrap();
    assert!(cut.contains(r#"{"success":true"#) && !cut.contains("concurrencyLimited"), "{cut}");

    let silent = struck(Effect::Silence { billed: true });
    firecrawl.wait_for_requests(5);
    firecrawl.wait_idle();
    silent.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert_eq!((read_all(silent).unwrap_err().kind(), firecrawl.bill().total), (std::io::ErrorKind::WouldBlock, 3));

    firecrawl.configure(|options| options.idle_timeout = Some(Duration::from_secs(1)));
    let chunked = read_all(struck(Effect::Chunks(2))).unwrap();
    assert!(chunked.contains("2\r\n{\"\r\n2\r\nsu\r\n") && chunked.ends_with("0\r\n\r\n"), "{chunked}");
}

#[test]
fn faults_change_the_reply_for_the_chosen_requests_only() {
    let firecrawl = Firecrawl::new();
    let limited = Fault::new(Effect::RateLimited { seconds: 5, header: true }).team(KEY).route(Route::Scrape);
    let limited = firecrawl.inject(limited);
    firecrawl.inject(Fault::new(Effect::EchoKey { status: 500 }).team(KEY).routes(Route::BILLED).times(1));
    assert_eq!((firecrawl.status_for("fc-other"), firecrawl.get("/v2/team/credit-usage").0), (200, 200));
    assert_eq!(firecrawl.scrape(KEY, "example.com").send().unwrap().headers()["retry-after"], "5");
    firecrawl.clear_fault(limited);
    assert!(answer(firecrawl.scrape(KEY, "example.com")).1["error"].as_str().unwrap().contains(KEY));
    assert_eq!((firecrawl.fault_hits(limited), firecrawl.bill().team(KEY)), (1, 0));

    let draw = || {
        firecrawl.inject(Fault::new(Effect::reply(503, "{}", true)).probability(0.5, 7));
        let statuses = [KEY; 20].map(|key| firecrawl.status_for(key));
        firecrawl.clear_faults();
        statuses
    };
    let statuses = draw();
    assert!(statuses.contains(&200) && statuses.contains(&503) && statuses == draw());
    assert_eq!(firecrawl.bill().team(KEY), 40);

    firecrawl.inject(Fault::new(Effect::Gzip));
    let compressed = firecrawl.scrape(KEY, "example.com").send().unwrap();
    let reply: Value = serde_json::from_reader(flate2::read::GzDecoder::new(compressed)).unwrap();
    assert_eq!(reply["success"], true);
}

#[test]
fn the_socket_catches_up_streams_and_ends_in_its_close_reason() {
    let firecrawl = Firecrawl::new();
    firecrawl.inject(Fault::job(JobFault::Manual));
    let (id, path) = firecrawl.begin("/v2/crawl", json!({"url": "example.com", "limit": 2}));
    firecrawl.step(&id, 1);
    let connect = |key: &str| {
        let uri = format!("ws://{}{path}", firecrawl.address()).parse().unwrap();
        tungstenite::connect(ClientRequestBuilder::new(uri).with_sub_protocol(key)).unwrap().0
    };
    let mut socket = connect(KEY);
    assert!(socket.read().unwrap().to_text().unwrap().starts_with(r#"{"type":"catchup""#));
    firecrawl.finish(&id);
    assert!(socket.read().unwrap().to_text().unwrap().starts_with(r#"{"type":"document""#));
    for (mut socket, code) in [(socket, 1000), (connect("fc-other"), 3003), (connect("bad"), 3000)] {
        let Message::Close(Some(frame)) = socket.read().unwrap() else { panic!("no close frame") };
        assert_eq!((u16::from(frame.code), frame.reason == r#"{"type":"done"}"#), (code, code == 1000));
    }
}

#[tokio::test]
async fn it_starts_and_stops_inside_async_code_and_reports_a_taken_port() {
    let simulator = Simulator::start(([127, 0, 0, 1], 0).into(), Options::default()).unwrap();
    let taken = Simulator::start(simulator.address(), Options::default()).err().unwrap();
    assert_eq!(taken.kind(), std::io::ErrorKind::AddrInUse);
    let stream = TcpStream::connect(simulator.address()).unwrap();
    simulator.idle().await;
    drop(simulator);
    assert_eq!(read_all(stream).unwrap_or_default(), "");
}
