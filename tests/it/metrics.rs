//! `/metrics`, and the shipped rules and dashboard on a real Prometheus.

use std::collections::BTreeMap;
use std::process::Command;

use firegate::ledger::manage::{keys, parse};
use firegate::ledger::{Actor, Ledger, Mode};
use firegate::simulator::{Fault, JobFault};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{ACCOUNT, Api, Output, Process, Reply, Rig, Server, eventually, free_port, shipped, wait_for};

const PAGE: &str = "https://example.com";

/// Each series, without its prefix.
fn scrape(server: &Server) -> BTreeMap<String, f64> {
    let text = server.admin.get("/metrics").expect(200).text;
    let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.trim_start_matches("firegate_").into(), value.parse().unwrap())).collect()
}

fn create_keys(rig: &Rig, count: usize, revoke: bool) {
    let ledger = Ledger::open(&rig.store.settings(), Mode::Manage).unwrap();
    // In steps, since a running gateway waits for each.
    for first in (0..count).step_by(100) {
        let created = ledger.write(move |books| {
            (first..first + 100).try_for_each(|index| {
                let (name, actor) = (format!("key-{index}"), Actor::named("test"));
                keys::create(books, &parse(json!({"name": name, "daily_credits": 5}))?, &actor)?;
                if revoke { keys::revoke(books, &name, &actor).map(drop) } else { Ok(()) }
            })
        });
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(created).unwrap();
    }
    ledger.close();
}

#[test]
fn gauges_show_the_ledger_with_children_in_their_root() {
    let rig = Rig::new();
    rig.cli(["group", "create", "team", "--monthly-credits", "900"]).success();
    let root =
        rig.key("root", ["--daily-credits", "100", "--can-delegate", "--group", "team", "--breaker=max_repeats=3"]);
    let server = rig.serve();
    let minted = server.with_key(&root).post("/gateway/keys", json!({"name": "helper", "lifetime_credits": 60}));
    let child = server.with_token(minted.expect(201).json["key"].as_str().unwrap());
    child.scrape(PAGE).expect(200);
    rig.simulator.inject(Fault::job(JobFault::Manual));
    child.post("/v2/agent", json!({"prompt": "Find it", "maxCredits": 20})).expect(200);

    let balance = r#"account_credits_remaining{account="main"}"#;
    let series = wait_for("a balance", || Some(scrape(&server)).filter(|series| series.contains_key(balance)));
    for (name, value) in [
        (r#"key_credits_limit{key="root",window="daily"}"#, 100),
        (r#"key_credits_spent{key="root",window="daily"}"#, 1),
        (r#"key_credits_held{key="root",window="daily"}"#, 20),
        (r#"key_credits_remaining{key="root",window="daily"}"#, 79),
        (r#"key_credits_spent{key="root",window="lifetime"}"#, 1),
        (r#"key_frozen{key="root"}"#, 0),
        (r#"group_credits_remaining{group="team",window="monthly"}"#, 879),
        (r#"account_credits_held{account="main"}"#, 20),
        (r#"account_status{account="main",status="active"}"#, 1),
        (r#"account_status{account="main",status="paused"}"#, 0),
        (r#"jobs_open{endpoint="agent"}"#, 1),
        (r#"jobs_stuck{endpoint="agent"}"#, 0),
        (r#"credits_charged_total{endpoint="scrape"}"#, 1),
        (r#"credits_charged_total{endpoint="map"}"#, 0),
        (r#"refusals_total{code="no_account"}"#, 0),
        ("ledger_up", 1),
    ] {
        assert_eq!(series.get(name), Some(&f64::from(value)), "{name}");
    }
    assert!(!series.contains_key(r#"key_credits_limit{key="root",window="monthly"}"#));
    assert!(!series.keys().any(|name| name.contains("helper")));
    eventually("the true balance", || scrape(&server)[balance] == rig.simulator.balance(ACCOUNT) as f64);

    eventually("the breaker", || child.scrape(PAGE).status == 403);
    assert!(scrape(&server)[r#"key_frozen{key="root"}"#] >= 1.0);
}

#[test]
fn series_stay_bounded_whatever_callers_send_and_however_many_keys_pass() {
    let rig = Rig::with(json!({"refresh": {"enabled": false}}));
    let key = rig.key("agent", ["--unlimited"]);
    let server = rig.serve();
    let names = || scrape(&server).into_keys().collect::<Vec<_>>();
    let before = names();

    let agent = server.with_key(&key);
    for index in 0..3_334 {
        assert!([404, 429].contains(&agent.get(&format!("/v2/crawl/{}", uuid::Uuid::now_v7())).status));
        agent.get(&format!("/path-{index}")).expect(403);
        server.with_token(&format!("fg_{index}")).scrape(PAGE).expect(401);
    }
    create_keys(&rig, 1_000, true);
    rig.key("brief", ["--unlimited", "--expires", "2s"]);
    eventually("only the first series", || names() == before);
    assert_eq!(scrape(&server)[r#"refusals_total{code="invalid_key"}"#], 3_334.0);
}

#[test]
fn one_scrape_has_ten_thousand_keys() {
    let rig = Rig::new();
    create_keys(&rig, 10_000, false);
    assert_eq!(scrape(&rig.serve()).keys().filter(|name| name.starts_with("key_credits_remaining")).count(), 10_000);
}

#[test]
fn counters_are_still_served_while_the_ledger_is_unreadable() {
    let rig = Rig::new();
    let server = rig.serve();
    rig.store.execute("ALTER TABLE jobs RENAME TO elsewhere");
    let series = scrape(&server);
    assert_eq!((series["ledger_up"], series["overruns_total"]), (0.0, 0.0));
}

fn promtool(args: &[&str]) {
    let mut command = Command::new("promtool");
    command.args(args).current_dir(shipped("conf/prometheus"));
    Output::of(command).success();
}

#[test]
fn every_alert_rule_passes_a_test() {
    promtool(&["check", "config", "--syntax-only", "prometheus.yml", "../../deploy/prometheus.yml"]);
    promtool(&["test", "rules", "firegate.rules.test.yml"]);
    let tests = read("conf/prometheus/firegate.rules.test.yml");
    for line in read("conf/prometheus/firegate.rules.yml").lines() {
        assert!(line.split_once("- alert: ").is_none_or(|(_, name)| tests.contains(name)), "untested: {line}");
    }
}

fn read(path: &str) -> String {
    std::fs::read_to_string(shipped(path)).unwrap()
}

#[test]
fn rules_and_docs_name_the_metrics_that_exist() {
    let account = json!({"id": ACCOUNT, "monthly_budget_credits": 9, "credentials": [{"id": "a", "api_key": "fc-a"}]});
    let rig = Rig::with(json!({"accounts": [account]}));
    rig.cli(["group", "create", "team", "--daily-credits", "9"]).success();
    rig.key("agent", ["--daily-credits", "9"]);
    let server = rig.serve();
    let text = wait_for("a balance", || Some(server.admin.get("/metrics").text).filter(|it| it.contains("_plan{")));
    let (rules, docs) = (read("conf/prometheus/firegate.rules.yml"), read("docs/monitoring.md"));
    for name in regex::Regex::new(r"firegate_\w+").unwrap().find_iter(&rules) {
        assert!(text.contains(name.as_str()), "no metric is named {}", name.as_str());
    }
    for name in text.lines().filter_map(|line| line.strip_prefix("# TYPE firegate_")?.split(' ').next()) {
        assert!(docs.contains(&format!("`{name}`")), "{name} is not documented");
    }
}

/// On the shipped configuration, sped up.
fn prometheus(rig: &Rig, server: &Server) -> (Process, Api) {
    let target = server.admin.url.trim_start_matches("http://");
    rig.write(
        "prometheus.yml",
        read("conf/prometheus/prometheus.yml").replace("127.0.0.1:2465", target).replace("15s", "1s"),
    );
    rig.write("firegate.rules.yml", read("conf/prometheus/firegate.rules.yml"));
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = Command::new("prometheus");
    command.current_dir(rig.path("")).args(["--config.file=prometheus.yml", "--storage.tsdb.path=samples"]);
    command.arg(format!("--web.listen-address={address}"));
    let process = Process::spawn(command);
    process.wait_for_log("Server is ready");
    (process, Api::new(&format!("http://{address}"), None))
}

#[test]
fn on_a_real_prometheus_every_panel_has_data_and_an_alert_fires() {
    const NAME: &str = r#"a "quoted\n} name"#;
    let rig = Rig::with(json!({"admin": {"metrics_token_file": "firegate-metrics-token"}}));
    rig.write("firegate-metrics-token", "metrics-token-for-tests-0123456789\n");
    rig.cli(["group", "create", "team", "--daily-credits", "100000"]).success();
    let server = rig.serve();
    let spent = server.with_key(&rig.key(NAME, ["--daily-credits", "1"]));
    let busy = server.with_key(&rig.key("busy", ["--unlimited", "--group", "team"]));
    spent.scrape(PAGE).expect(200);
    let (_process, prometheus) = prometheus(&rig, &server);

    let dashboard: Value = serde_json::from_str(&read("grafana/firegate.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
    let queries: Vec<_> = targets.flatten().map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(queries.len() > 20);
    for query in queries {
        let query = query.replace("$__rate_interval", "1m").replace("$__range", "1h").replace("$key", ".*");
        let form: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
        eventually(&query, || {
            busy.scrape(PAGE).expect(200);
            spent.scrape(PAGE).expect(402);
            let found = Reply::to(prometheus.request(Method::GET, &format!("/api/v1/query?query={form}"))).expect(200);
            found.json["data"]["result"][0]["value"][1].as_str().is_some_and(|value| value != "NaN")
        });
    }

    let alerts = || prometheus.get("/api/v1/alerts").json["data"]["alerts"].as_array().unwrap().clone();
    let alert = wait_for("an alert", || alerts().into_iter().find(|alert| alert["state"] == "firing"));
    assert_eq!([&alert["labels"]["alertname"], &alert["labels"]["key"]], ["FiregateKeyNearlySpent", NAME]);
}
