//! The clients. Each call has a number, which is in its URL for the bill and in its tag for the ledger.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};

use super::GATEWAYS;
use super::fleet::Fleet;
use super::tenants::{FAMILY, Tenants};
use crate::support::{Reply, eventually};

/// A billed call, as its client saw it.
#[derive(Debug, Default)]
pub struct Call {
    pub tenant: usize,
    /// `None` if it was cut off.
    pub status: Option<u16>,
    pub job: Option<String>,
}

pub struct Load<'a> {
    fleet: &'a Fleet<'a>,
    tenants: &'a Tenants,
    pub calls: Mutex<Vec<Call>>,
    pub round: AtomicUsize,
    pub successes: AtomicU64,
    stopped: AtomicBool,
}

/// The number of the call that named this URL.
pub fn number_in(text: &str) -> usize {
    text.split_once("//call-").and_then(|(_, rest)| rest.split('.').next()?.parse().ok()).expect(text)
}

impl<'a> Load<'a> {
    pub fn new(fleet: &'a Fleet<'a>, tenants: &'a Tenants) -> Self {
        let (calls, round, successes, stopped) = Default::default();
        Self { fleet, tenants, calls, round, successes, stopped }
    }

    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
    }

    pub fn run(&self, seed: u64) {
        let mut random = Rng::with_seed(seed);
        while !self.stopped.load(SeqCst) {
            sleep(Duration::from_millis(random.u64(5..40)));
            let Some(slot) = random.choice(self.fleet.slots_serving()) else { continue };
            let family = self.round.load(SeqCst) * FAMILY;
            let tenant = if random.bool() { self.tenants.rich() } else { family + random.usize(..FAMILY) };
            let (number, site) = self.begin(tenant);
            let (path, body) = any_call(&mut random, &site);
            self.post(slot, number, path, &body);
            let job = self.calls.lock()[number].job.clone();
            if let Some(job) = job {
                self.follow(&mut random, tenant, &format!("{path}/{job}"));
            }
        }
    }

    fn begin(&self, tenant: usize) -> (usize, String) {
        let mut calls = self.calls.lock();
        calls.push(Call { tenant, ..Call::default() });
        (calls.len() - 1, format!("https://call-{}.example.com", calls.len() - 1))
    }

    fn post(&self, slot: usize, number: usize, path: &str, body: &Value) -> Option<u16> {
        let api = self.fleet.api(slot, &self.tenants.all[self.calls.lock()[number].tenant].token);
        let reply = Reply::try_to(api.request(Method::POST, path).header("x-firegate-tag", number).json(body)).ok()?;
        assert!(!matches!(reply.status, 400..=401 | 403..=404), "{path} {body}: {}", reply.text);
        self.successes.fetch_add((reply.status == 200).into(), SeqCst);
        let call = &mut self.calls.lock()[number];
        call.status = Some(reply.status);
        let is_job = ["crawl", "batch", "agent"].iter().any(|kind| path.contains(kind));
        call.job = reply.json["id"].as_str().filter(|_| is_job).map(Into::into);
        call.status
    }

    /// Polls a job, cancels it or leaves it to the gateways, through any of them.
    fn follow(&self, random: &mut Rng, tenant: usize, path: &str) {
        for _ in 0..random.usize(..3) {
            sleep(Duration::from_millis(random.u64(..150)));
            let method = if random.u8(..3) == 0 { Method::DELETE } else { Method::GET };
            let api = self.fleet.api(random.usize(..GATEWAYS), &self.tenants.all[tenant].token);
            let _ = Reply::try_to(api.request(method, path));
        }
    }

    /// Sends a scrape, and leaves the reply unread.
    pub fn send_only(&self, slot: usize, query: &str) -> std::io::Result<TcpStream> {
        let (number, site) = self.begin(self.tenants.rich());
        let (body, token) = (json!({"url": format!("{site}/?{query}")}), &self.tenants.all[self.tenants.rich()].token);
        let mut stream = TcpStream::connect(&self.fleet.addresses[slot])?;
        let request = format!(
            "POST /v2/scrape HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer {token}\r\nx-firegate-tag: {number}\r\n\
             content-length: {}\r\n\r\n{body}",
            body.to_string().len()
        );
        stream.write_all(request.as_bytes()).map(|()| stream)
    }

    /// Has every key spend until it is told that nothing is left.
    pub fn spend_the_rest(&self) {
        for tenant in 0..self.tenants.rich() {
            eventually("a budget to run out", || {
                let (number, site) = self.begin(tenant);
                let body = json!({"url": format!("{site}/long.pdf?pages=100")});
                self.post(number % GATEWAYS, number, "/v2/scrape", &body) == Some(402)
            });
        }
    }
}

fn any_call(random: &mut Rng, site: &str) -> (&'static str, Value) {
    let (delay, size) = (random.u64(..200), random.usize(1..8));
    let (page, pdf) = (format!("{site}/?delay_ms={delay}"), format!("{site}/a.pdf?pages={size}&delay_ms={delay}"));
    match random.u8(..20) {
        0..7 => ("/v2/scrape", json!({"url": page})),
        7..11 => ("/v2/scrape", json!({"url": pdf})),
        11 => ("/v2/scrape", json!({"url": format!("{page}&fail=site")})),
        12..15 => ("/v2/search", json!({"query": format!("{site}/"), "limit": 4 * size})),
        15 => ("/v2/map", json!({"url": site})),
        16 | 17 => ("/v2/crawl", json!({"url": format!("{site}/?site=12"), "limit": size, "maxConcurrency": 2})),
        18 => {
            ("/v2/batch/scrape", json!({"urls": [format!("{site}/1"), format!("{site}/2.pdf"), format!("{site}/3")]}))
        }
        _ => ("/v2/agent", json!({"prompt": format!("Read {site}/"), "maxCredits": 3 * size})),
    }
}
