//! Several gateways on one database.

mod connection;
mod takeover;

use std::time::Instant;

use firegate::simulator::{Effect, Fault, JobFault, Route};
use reqwest::Method;
use serde_json::json;

use crate::support::*;

const PAGE: &str = "https://example.com/";

fn three(rig: &Rig) -> Vec<Server> {
    in_parallel(3, |_| rig.serve())
}

fn rig_on_postgres() -> Rig {
    Rig::on(Store::postgres(&Cluster::shared()))
}

/// Starts a batch of two pages that moves only when told to, and gives its id.
fn start_job(rig: &Rig, api: &Api) -> String {
    rig.simulator.inject(Fault::job(JobFault::Manual).times(1));
    let started = api.post("/v2/batch/scrape", json!({"urls": [PAGE, "https://example.com/2"]})).expect(200);
    started.json["id"].as_str().unwrap().into()
}

/// Has a scrape reach the simulator, which bills it and never answers.
fn start_silent_scrape(rig: &Rig, api: Api) {
    let silence = rig.simulator.inject(Fault::new(Effect::Silence { billed: true }).route(Route::Scrape).times(1));
    std::thread::spawn(move || Reply::try_to(api.request(Method::POST, "/v2/scrape").json(&json!({"url": PAGE}))));
    eventually("the scrape to arrive", || rig.simulator.fault_hits(silence) == 1);
}

fn count(statuses: &[u16], status: u16) -> usize {
    statuses.iter().filter(|&&it| it == status).count()
}

#[test]
fn three_replicas_racing_for_a_keys_last_100_credits_bill_exactly_100() {
    let rig = Rig::new();
    let (key, replicas) = (rig.key("agent", ["--lifetime-credits", "100"]), three(&rig));
    let calls = |index: usize| [(); 3].map(|()| replicas[index % 3].with_key(&key).scrape(PAGE).status);
    let statuses = in_parallel(90, calls).concat();
    assert_eq!((count(&statuses, 200), count(&statuses, 402)), (100, 170));
    assert_eq!(rig.assert_books_match_bill(), 100);
}

#[test]
fn replicas_that_start_together_on_an_empty_database_make_one_ledger() {
    let rig = Rig::new();
    let replicas = in_parallel(6, |_| rig.serve());
    let key = rig.key("agent", ["--unlimited"]);
    replicas.iter().for_each(|replica| drop(replica.with_key(&key).scrape(PAGE).expect(200)));
    assert_eq!(replicas.iter().filter(|replica| replica.logs().contains("Created a new ledger")).count(), 1);
    assert_eq!(rig.assert_books_match_bill(), 6);
}

#[test]
fn a_keys_rate_and_concurrency_count_across_replicas() {
    let rig = Rig::new();
    let (paced, replicas) = (rig.key("paced", ["--unlimited", "--rpm", "10"]), three(&rig));
    let statuses = in_parallel(30, |index| replicas[index % 3].with_key(&paced).scrape(PAGE).status);
    assert_eq!((count(&statuses, 200), count(&statuses, 429)), (10, 20));

    let single = rig.key("single", ["--unlimited", "--max-concurrency", "1"]);
    start_silent_scrape(&rig, replicas[0].with_key(&single));
    replicas[1].with_key(&single).scrape(PAGE).refused(429, "concurrency_exceeded");
}

#[test]
fn an_accounts_concurrency_counts_across_replicas() {
    let credentials = json!([{"id": "only", "api_key": UPSTREAM_KEY}]);
    let rig = Rig::with(json!({"accounts": [{"id": ACCOUNT, "max_concurrency": 2, "credentials": credentials}]}));
    let (key, replicas) = (rig.key("agent", ["--unlimited"]), three(&rig));
    in_parallel(12, |index| replicas[index % 3].with_key(&key).scrape("https://example.com/?delay_ms=100").expect(200));
    assert!(rig.simulator.peak_concurrency(ACCOUNT) <= 2);
}

#[test]
fn an_account_that_one_replica_found_rate_limited_rests_on_all() {
    let rig = Rig::with(json!({"queue": {"wait_ms": 0}, "refresh": {"enabled": false}}));
    let (key, replicas) = (rig.key("agent", ["--unlimited"]), three(&rig));
    rig.simulator.inject(Fault::new(Effect::RateLimited { seconds: 300, header: true }).route(Route::Scrape).times(1));
    replicas.iter().for_each(|replica| drop(replica.with_key(&key).scrape(PAGE).refused(429, "pool_busy")));
    assert_eq!(rig.simulator.requests_to(Route::Scrape).len(), 1);
}

#[test]
fn a_key_revoked_on_one_replica_is_refused_by_all_at_once() {
    let rig = Rig::new();
    let (key, replicas) = (rig.key("agent", ["--unlimited"]), three(&rig));
    replicas.iter().for_each(|replica| drop(replica.with_key(&key).scrape(PAGE).expect(200)));
    replicas[0].admin.delete(&format!("/admin/keys/{}", key.id)).expect(200);
    replicas.iter().for_each(|replica| drop(replica.with_key(&key).scrape(PAGE).refused(401, "invalid_key")));
}

#[test]
fn a_job_is_replayed_and_read_through_any_replica_and_settles_once() {
    let rig = Rig::new();
    let (key, replicas) = (rig.key("agent", ["--unlimited"]), three(&rig));
    let ids = in_parallel(6, |index| {
        let request = replicas[index % 3].with_key(&key).request(Method::POST, "/v2/batch/scrape");
        let request = request.header("x-idempotency-key", "once").json(&json!({"urls": [PAGE]}));
        Reply::to(request).expect(200).json["id"].as_str().unwrap().to_owned()
    });
    rig.simulator.wait_idle();
    assert_eq!(rig.simulator.jobs().len(), 1);
    let read = |index: usize| replicas[index % 3].with_key(&key).get(&format!("/v2/batch/scrape/{}", ids[index]));
    assert!(in_parallel(6, read).iter().all(|reply| reply.json["status"] == "completed"));
    assert_eq!(rig.assert_books_match_bill(), 1);
}

#[test]
fn each_poll_and_refresh_is_made_by_one_replica() {
    let rig = Rig::with(json!({"refresh": {"interval_ms": 1000}}));
    let (key, replicas) = (rig.key("agent", ["--unlimited"]), three(&rig));
    start_job(&rig, &replicas[0].with_key(&key));
    let made = || [Route::Status, Route::CreditUsage].map(|route| rig.simulator.requests_to(route).len());
    // Each replica has the account checked as it starts.
    eventually("the first poll", || made()[0] > 0);
    let (started, before) = (Instant::now(), made());
    let more = || [0, 1].map(|index| made()[index] - before[index]);
    eventually("five more of each", || more().iter().all(|&count| count >= 5));
    let (more, seconds) = (more(), started.elapsed().as_secs() as usize);
    assert!(more.iter().all(|&count| count <= seconds + 2), "{more:?} in {seconds} s");
}
