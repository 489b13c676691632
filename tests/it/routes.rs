//! Firecrawl's routes as a key sees them through the real binary.

mod allowance;
mod idempotency;
mod isolation;
mod own;
mod replay;
mod uploads;
mod watcher;

use std::net::TcpStream;

use firegate::simulator::{Effect, Fault, JobFault, Route as Upstream};
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::support::scene::Scene;
use crate::support::*;

const URL: &str = "https://example.com";
const NO_ID: &str = "11111111-1111-4111-8111-111111111111";
const EVERY_SCOPE: [&str; 9] = ["scrape", "map", "search", "crawl", "batch", "agent", "parse", "extract", "browser"];

impl Scene {
    fn pooled() -> Self {
        Self::on(Rig::pool(&[("a", 100_000), ("b", 100_000)]), "--unlimited")
    }

    /// A key of 500 credits, with these settings besides.
    fn key_with(&self, mut settings: Value) -> (Key, Api) {
        (settings["name"], settings["lifetime_credits"]) = (format!("key-{}", fastrand::u64(..)).into(), 500.into());
        let created = self.server.admin.post("/admin/keys", settings).expect(201);
        let [id, name, token] = ["/id", "/name", "/key"].map(|field| text(&created, field));
        let api = self.server.with_token(&token);
        (Key { id, name, token }, api)
    }

    fn plain(&self) -> Api {
        self.key_with(json!({})).1
    }

    /// A key that may do everything.
    fn trusted(&self, allowance: u64) -> Api {
        self.key_with(json!({"allow": EVERY_SCOPE, "allowance": allowance})).1
    }

    /// From now on, jobs move only when the test says so.
    fn hold_jobs(&self) {
        self.rig.simulator.inject(Fault::job(JobFault::Manual));
    }

    fn finish_jobs(&self) {
        self.rig.simulator.jobs().iter().for_each(|job| self.rig.simulator.finish(&job.id));
    }

    fn bodies_sent_to(&self, route: Upstream) -> Vec<Value> {
        self.rig.simulator.requests_to(route).into_iter().map(|seen| seen.body).collect()
    }
}

#[track_caller]
fn text(reply: &Reply, pointer: &str) -> String {
    reply.json.pointer(pointer).and_then(Value::as_str).unwrap_or_else(|| panic!("{pointer} in {}", reply.text)).into()
}

#[track_caller]
fn start(api: &Api, path: &str, body: Value) -> String {
    text(&api.post(path, body).expect(200), "/id")
}

#[track_caller]
fn scrape_id(api: &Api, url: &str) -> String {
    text(&api.scrape(url).expect(200), "/data/metadata/scrapeId")
}

/// The key's `spent` or `held`.
fn figure(api: &Api, name: &str) -> u64 {
    api.get("/gateway/budget").expect(200).json["lifetime"][name].as_u64().unwrap()
}

/// A multipart body. The part called `file` is a PDF.
fn form(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut body = Vec::new();
    for (name, content) in parts {
        let file = if *name == "file" { "; filename=\"a.pdf\"\r\nContent-Type: application/pdf" } else { "" };
        body.extend(format!("--BOUNDARY\r\nContent-Disposition: form-data; name=\"{name}\"{file}\r\n\r\n").bytes());
        body.extend_from_slice(content);
        body.extend(b"\r\n");
    }
    body.extend(b"--BOUNDARY--\r\n");
    body
}

fn upload(api: &Api) -> RequestBuilder {
    api.request(Method::POST, "/v2/parse").header("content-type", "multipart/form-data; boundary=BOUNDARY")
}

struct Watcher(WebSocket<TcpStream>);

impl Watcher {
    /// Sends the key as JavaScript does, or else as Python does.
    fn open(api: &Api, path: &str, as_subprotocol: bool) -> Self {
        let (address, token) = (api.url.strip_prefix("http://").unwrap(), api.token.clone().unwrap());
        let mut request = format!("ws://{address}{path}").into_client_request().unwrap();
        let (name, value) = if as_subprotocol {
            ("sec-websocket-protocol", token)
        } else {
            ("authorization", format!("Bearer {token}"))
        };
        request.headers_mut().insert(name, value.parse().unwrap());
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(tungstenite::client(request, stream).unwrap().0)
    }
}

/// Each message as text, and last the close reason if there is one.
impl Iterator for Watcher {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        match self.0.can_read().then(|| self.0.read().unwrap())? {
            Message::Text(text) => Some(text.as_str().into()),
            Message::Close(frame) => {
                frame.map(|frame| frame.reason.as_str().into()).filter(|it: &String| !it.is_empty())
            }
            other => panic!("{other:?}"),
        }
    }
}
