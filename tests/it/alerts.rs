//! Alerts, from their causes to a webhook.

use firegate::ledger::{Ledger, Mode, reports};
use firegate::simulator::{Fault, JobFault, Team};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::support::{ACCOUNT, Receiver, Rig, Server, UPSTREAM_KEY, eventually, free_port, wait_for};

const SECRET: &str = "signing-secret";
const PAGE: &str = "https://example.com";

fn rig_with(receivers: &[&Receiver]) -> Rig {
    let rig = Rig::with(json!({"log": {"level": "trace"}, "refresh": {"interval_ms": 1000, "quiet_period_ms": 0}}));
    tell(&rig, receivers);
    rig
}

fn tell(rig: &Rig, receivers: &[&Receiver]) {
    let webhooks: Vec<_> = receivers.iter().map(|it| json!({"url": it.url("/hook"), "secret": SECRET})).collect();
    rig.configure(json!({"alerts": {"webhooks": webhooks, "thresholds": [100]}}));
}

/// Raises one alert about a new key.
fn use_up(rig: &Rig, server: &Server, name: &str) {
    server.with_key(&rig.key(name, ["--daily-credits", "1"])).scrape(PAGE).expect(200);
}

fn subjects(receiver: &Receiver) -> Vec<Value> {
    receiver.posts().iter().map(|post| post.json()["subject_name"].clone()).collect()
}

fn await_kind(receiver: &Receiver, kind: &str) -> Value {
    wait_for(kind, || receiver.posts().iter().map(|post| post.json()).find(|alert| alert["kind"] == kind))
}

/// Of the newest alert.
fn await_delivery(rig: &Rig, delivery: &str) {
    let ledger = Ledger::open(&rig.store.settings(), Mode::Manage).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let alerts = || runtime.block_on(reports::alerts(&ledger, Default::default())).unwrap();
    eventually(delivery, || alerts()[0].delivery.as_deref() == Some(delivery));
    ledger.close();
}

#[test]
fn a_threshold_arrives_signed() {
    let receiver = Receiver::start();
    let rig = rig_with(&[&receiver]);
    let server = rig.serve();
    use_up(&rig, &server, "agent");

    let alert = await_kind(&receiver, "budget_threshold");
    assert_eq!(alert["text"], "The key \"agent\" has reached 100% of its daily budget: 1 of 1 credits.");
    assert_eq!([&alert["subject_kind"], &alert["subject_name"]], ["key", "agent"]);
    let post = &receiver.posts()[0];
    let timestamp = post.headers["x-firegate-timestamp"].to_str().unwrap();
    let raised: jiff::Timestamp = alert["at"].as_str().unwrap().parse().unwrap();
    assert!((timestamp.parse::<i64>().unwrap() - raised.as_second()).abs() < 600);
    let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
    let mac = mac.chain_update(timestamp).chain_update(".").chain_update(&post.body);
    mac.verify_slice(&hex::decode(&post.headers["x-firegate-signature"]).unwrap()).unwrap();
}

#[test]
fn a_freeze_and_an_overrun_arrive() {
    let receiver = Receiver::start();
    let rig = rig_with(&[&receiver]);
    let server = rig.serve();
    let looping = server.with_key(&rig.key("looping", ["--daily-credits", "9000", "--breaker=max_repeats=3"]));
    eventually("the breaker", || looping.scrape(PAGE).status == 403);
    assert_eq!(await_kind(&receiver, "key_frozen")["subject_name"], "looping");

    rig.simulator.inject(Fault::job(JobFault::FinalCost(70)));
    let agent = server.with_key(&rig.key("agent", ["--daily-credits", "9000"]));
    agent.post("/v2/agent", json!({"prompt": "Find it", "maxCredits": 20})).expect(200);
    assert!(await_kind(&receiver, "overrun")["text"].as_str().unwrap().contains("billed 70 credits"));
}

#[test]
fn an_accounts_troubles_arrive() {
    let receiver = Receiver::start();
    let rig = rig_with(&[&receiver]);
    rig.simulator.add_team(Team::new("small").key("fc-small").credits(1000));
    rig.configure(json!({"accounts": [{"id": ACCOUNT, "credentials": [{"id": "only", "api_key": "fc-small"}]}]}));
    let server = rig.serve();
    eventually("a balance", || server.admin.get("/metrics").text.contains(r#"remaining{account="main"} 1000"#));

    rig.simulator.top_up("small", -950);
    assert!(await_kind(&receiver, "account_low")["text"].as_str().unwrap().contains("50 of 1000"));
    assert!(await_kind(&receiver, "drift")["text"].as_str().unwrap().contains("lost 950 credits"));
    rig.simulator.drain("small");
    assert_eq!(await_kind(&receiver, "account_out")["subject_id"], ACCOUNT);
    rig.simulator.revoke("fc-small");
    assert!(await_kind(&receiver, "credential_rejected")["text"].as_str().unwrap().contains("\"only\""));
}

#[test]
fn a_name_can_not_mention_or_link_in_slack() {
    let receiver = Receiver::start();
    let webhooks = json!([{"url": receiver.url("/slack"), "format": "slack"}]);
    let rig = Rig::with(json!({"alerts": {"webhooks": webhooks, "thresholds": [100]}}));
    let server = rig.serve();
    use_up(&rig, &server, "<!channel> & co");

    let message = wait_for("a message", || receiver.posts().pop()).json();
    assert!(message["text"].as_str().unwrap().contains("\"&lt;!channel&gt; &amp; co\""), "{message}");
    assert_eq!(message["mrkdwn"], false);
}

#[test]
fn only_the_failing_webhook_is_retried_even_across_a_restart() {
    let (sound, failing) = (Receiver::start(), Receiver::start());
    failing.answer(500);
    let rig = rig_with(&[&sound, &failing]);
    let server = rig.serve();
    use_up(&rig, &server, "agent");
    await_delivery(&rig, "delivered to 1 of 2; trying");
    eventually("a retry", || failing.posts().len() >= 2);

    server.kill();
    failing.answer(204);
    let _server = rig.serve();
    await_delivery(&rig, "delivered");
    assert_eq!(subjects(&sound), ["agent"]);
    assert!(failing.posts().iter().all(|post| post.body == sound.posts()[0].body));
}

#[test]
fn replicas_deliver_each_alert_once() {
    let receiver = Receiver::start();
    let rig = rig_with(&[&receiver]);
    let servers = [rig.serve(), rig.serve()];
    let names: Vec<_> = (0..8).map(|index| format!("agent-{index}")).collect();
    names.iter().zip(servers.iter().cycle()).for_each(|(name, server)| use_up(&rig, server, name));
    eventually("every alert", || receiver.posts().len() >= names.len());

    servers.iter().for_each(|server| drop(server.stop()));
    let mut received = subjects(&receiver);
    received.sort_by_key(Value::to_string);
    assert_eq!(received, names);
}

#[test]
fn a_new_webhook_gets_no_old_alert() {
    let rig = rig_with(&[]);
    let mut server = rig.serve();
    use_up(&rig, &server, "before");
    await_delivery(&rig, "no webhook");
    // As when the same cause recurs.
    server.stop();
    rig.store.execute("INSERT INTO tasks (kind, subject, lane, due_at) SELECT 'alert', id, 0, 0 FROM alerts");

    let receiver = Receiver::start();
    tell(&rig, &[&receiver]);
    server = rig.serve();
    use_up(&rig, &server, "after");
    await_delivery(&rig, "delivered");
    assert_eq!(subjects(&receiver), ["after"]);
}

#[test]
fn a_dead_webhook_is_given_up_after_a_day_and_its_url_is_never_shown() {
    let url = format!("http://user:hidden-password@127.0.0.1:{}/hidden-path?hidden-query", free_port());
    let rig = rig_with(&[]);
    rig.configure(json!({"alerts": {"webhooks": [{"url": url, "secret": SECRET}]}}));
    let server = rig.serve();
    use_up(&rig, &server, "agent");
    server.wait_for_log("alerts.webhooks.0");

    rig.store.execute("UPDATE alerts SET at = at - 86400001");
    await_delivery(&rig, "delivered to 0 of 1; gave up");
    let logs = server.stop().stderr;
    assert!(["hidden", SECRET, UPSTREAM_KEY].iter().all(|secret| !logs.contains(secret)), "{logs}");
}
