//! `firegate import firecrawl-lb`, from a store in that program's format.

use std::collections::BTreeMap;
use std::path::PathBuf;

use firegate::clock::{self, DAY, MINUTE, Millis};
use firegate::simulator::Team;
use rusqlite::{Connection, params};
use serde_json::json;

use crate::cli::{assert_has, column, refused, run};
use crate::support::{Api, Output, Rig, UPSTREAM_KEY, eventually};

const IMPORT: &str = "import firecrawl-lb lb";
const FERNET_KEY: &str = "4OHi4-Tl5ufo6err7O3u7_Dx8vP09fb3-Pn6-_z9_v8=";
const SECRET: &str = "fc-team-a-secret";
/// [`SECRET`], as Python's `cryptography` sealed it.
const SEALED: &str = "gAAAAABrOMkiKovUfVXxA9stNsBffvcTsQI_YAaY6jWuA3etUmtKhb5VqDx5Y7IT1OhQAULWjCyecorRM7Ket-LVeq7G4T3goEnhPTXOoMgV1e92fT1rU7k=";

const TABLES: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE firecrawl_accounts (
        id TEXT PRIMARY KEY, team_label TEXT UNIQUE, plan_type TEXT DEFAULT 'unknown', status TEXT,
        monthly_budget_credits INTEGER, remaining_credits_live INTEGER, plan_credits_live INTEGER, rpm_limit INTEGER,
        queue_max_concurrency INTEGER, cooldown_until DATETIME, created_at DATETIME DEFAULT CURRENT_TIMESTAMP);
    CREATE TABLE firecrawl_credentials (
        id TEXT PRIMARY KEY, account_id TEXT, name TEXT, api_key_encrypted BLOB, status TEXT DEFAULT 'active',
        created_at DATETIME DEFAULT CURRENT_TIMESTAMP);
    CREATE TABLE firecrawl_jobs (
        id INTEGER PRIMARY KEY, account_id TEXT, credential_id TEXT, endpoint TEXT, upstream_job_id TEXT, status TEXT,
        estimated_credits_reserved INTEGER, credits_used_final INTEGER, created_at DATETIME);
    INSERT INTO firecrawl_accounts VALUES
        ('team-a', 'Team A', 'standard', 'credit_exhausted', 9000, 0, 100000, 60, 5, '2999-01-01 00:00:00', '2026-07-01 08:39:38');";

/// Its connection stays open, so that every row is still in the write-ahead log.
struct Lb {
    db: Connection,
    folder: PathBuf,
}

impl Lb {
    fn beside(rig: &Rig) -> Self {
        rig.simulator.add_team(Team::new("team-a").key(SECRET).credits(800));
        let folder = rig.path("lb");
        std::fs::create_dir(&folder).unwrap();
        rig.write("lb/encryption.key", FERNET_KEY);
        let lb = Self { db: Connection::open(folder.join("store.db")).unwrap(), folder };
        lb.db.execute_batch(TABLES).unwrap();
        lb.credential("a-1", "team-a", SEALED);
        lb
    }

    fn credential(&self, id: &str, account: &str, sealed: &str) {
        let sql = "INSERT INTO firecrawl_credentials (id, account_id, api_key_encrypted) VALUES (?, ?, ?)";
        self.db.execute(sql, params![id, account, sealed.as_bytes()]).unwrap();
    }

    /// An account whose one credential has the same id.
    fn account(&self, id: &str, status: &str, secret: &str) {
        let sql = "INSERT INTO firecrawl_accounts (id, team_label, status) VALUES (?1, ?1, ?2)";
        self.db.execute(sql, [id, status]).unwrap();
        self.credential(id, id, &fernet::Fernet::new(FERNET_KEY).unwrap().encrypt(secret.as_bytes()));
    }

    fn crawl(&self, id: &str, credential: &str, estimate: u32, cost: Option<u32>, age: Millis) {
        let sql = "INSERT INTO firecrawl_jobs VALUES (NULL, NULL, ?, 'crawl', ?, ?, ?, ?, ?)";
        let created_at = clock::timestamp(clock::now() - age).strftime("%F %T%.6f").to_string();
        let status = if cost.is_some() { "completed" } else { "submitted" };
        self.db.execute(sql, params![credential, id, status, estimate, cost, created_at]).unwrap();
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let paths = std::fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
    }
}

#[test]
fn accounts_credentials_and_jobs_come_over_once_and_the_source_is_untouched() {
    let rig = Rig::new();
    let lb = Lb::beside(&rig);
    lb.account("team-b", "paused", "fc-team-b-secret");
    lb.crawl("running", "team-b", 40, None, MINUTE);
    lb.crawl("finished", "a-1", 40, Some(12), 2 * MINUTE);
    lb.crawl("abandoned", "a-1", 5000, None, 30 * DAY);
    lb.crawl("history", "a-1", 40, Some(12), 30 * DAY);
    lb.crawl("orphan", "gone", 40, None, MINUTE);
    lb.crawl("../escape", "a-1", 40, None, MINUTE);
    let before = lb.files();

    let first = run(&rig, IMPORT);
    assert_has(&first, json!({"accounts": 2, "credentials": 2, "open_jobs": 1, "ended_jobs": 2, "key_created": true}));
    assert!(first["notes"][0].as_str().unwrap().ends_with("credential: 2."), "{first}");
    let second = run(&rig, IMPORT);
    assert_has(
        &second,
        json!({"accounts": 0, "credentials": 0, "open_jobs": 0, "ended_jobs": 0, "key_created": false}),
    );
    assert!(before.len() == 4 && lb.files() == before);

    let expected = json!({
        "team_label": "Team A", "plan_type": "standard", "monthly_budget_credits": 9000, "rpm_limit": 60,
        "max_concurrency": 5, "status": "active", "cooldown_until": null, "remaining_credits_live": null,
    });
    assert_has(&run(&rig, "account show team-a"), expected);
    assert_eq!(run(&rig, "account credential test team-a a-1")["remaining_credits"], 800);
    assert_has(&run(&rig, "account show team-b"), json!({"status": "paused", "held": 40, "jobs": 1}));
    assert_has(&run(&rig, "key show firecrawl-lb")["lifetime"], json!({"spent": 0, "held": 40}));
    assert_eq!(column(&run(&rig, "job list")["jobs"], "upstream_job_id"), json!(["running", "finished", "abandoned"]));
    assert_has(&run(&rig, "job list --open")["jobs"][0], json!({"credential_id": "team-b", "held": 40, "open": true}));
    run(&rig, "ledger verify");
}

#[test]
fn a_running_crawl_outlives_the_switch_and_is_booked_at_its_true_cost() {
    let rig = Rig::with(json!({"proxy": {"keyless": {"key": "legacy", "from": ["127.0.0.1"]}}}));
    let lb = Lb::beside(&rig);
    rig.simulator.configure(|options| options.round_time = std::time::Duration::from_secs(3600));
    let started = Api::new(&rig.simulator.url(), Some(SECRET)).post("/v2/crawl", json!({"url": "https://example.com"}));
    let id = started.json["id"].as_str().unwrap();
    // The estimate of a crawl that states no limit.
    lb.crawl(id, "a-1", 1, None, MINUTE);
    rig.simulator.step(id, 5);
    run(&rig, IMPORT);

    let server = rig.serve();
    eventually("the hold to follow the bill", || run(&rig, &format!("job show {id}"))["held"] == 5);
    assert_has(&run(&rig, &format!("job show {id}")), json!({"cancel_reason": null}));
    rig.simulator.finish(id);
    assert_eq!(server.proxy.get(&format!("/v2/crawl/{id}")).expect(200).json["status"], "completed");
    eventually("the job to settle", || run(&rig, &format!("job show {id}"))["open"] == false);
    assert_has(&run(&rig, "key show legacy")["lifetime"], json!({"spent": 25, "held": 0}));
    assert_eq!(rig.simulator.bill().team("team-a"), 25);
}

#[test]
fn a_second_import_adds_what_is_new_and_undoes_no_change() {
    let rig = Rig::new();
    let lb = Lb::beside(&rig);
    lb.account("team-b", "active", "fc-team-b-secret");
    run(&rig, IMPORT);
    run(&rig, "account update team-a --rpm-limit 7");
    run(&rig, "account remove team-b");
    lb.account("team-c", "active", "fc-team-c-secret");
    assert_has(&run(&rig, IMPORT), json!({"accounts": 1, "credentials": 1}));
    let accounts = &run(&rig, "account list")["accounts"];
    assert_eq!(column(accounts, "id"), json!(["main", "team-a", "team-c"]));
    assert_eq!(accounts[1]["rpm_limit"], 7);
}

#[test]
fn a_team_that_is_declared_already_gets_the_jobs_and_no_second_account() {
    let rig = Rig::with(json!({"proxy": {"keyless": {"key": "legacy", "from": ["127.0.0.1"]}}}));
    let lb = Lb::beside(&rig);
    lb.account("twin", "active", UPSTREAM_KEY);
    lb.crawl("running", "twin", 40, None, MINUTE);
    assert_has(&run(&rig, IMPORT), json!({"accounts": 1, "key": "legacy"}));
    assert_has(&run(&rig, "job show running"), json!({"account_id": "main", "credential_id": "main-primary"}));
}

#[test]
fn a_fault_is_named_and_nothing_is_imported() {
    let rig = Rig::new();
    let lb = Lb::beside(&rig);
    refused(&rig, "import firecrawl-lb nowhere", "there is no nowhere/store.db");
    refused(&rig, &format!("{IMPORT} --key typo"), "There is no key \"typo\"");
    rig.write("other.key", fernet::Fernet::generate_key());
    refused(&rig, &format!("{IMPORT} --lb-key-file other.key"), "does not open the credential \"a-1\"");
    rig.write("other.key", "not a key");
    refused(&rig, &format!("{IMPORT} --lb-key-file other.key"), "expected a Fernet key");
    lb.account("main", "active", "fc-another-team");
    refused(&rig, IMPORT, "may be another team");
    drop(lb);
    rig.write("lb/store.db", "not a database, and long enough to be read as one");
    refused(&rig, IMPORT, "as firecrawl-lb's store");

    assert_eq!(column(&run(&rig, "account list")["accounts"], "id"), json!(["main"]));
    assert_eq!(run(&rig, "key list")["total"], 0);
}

#[test]
fn it_runs_in_firecrawl_lbs_environment_once_the_ledger_has_a_place_of_its_own() {
    let rig = Rig::new();
    let lb = Lb::beside(&rig);
    rig.write("lb/encryption.key", format!("\u{feff}{FERNET_KEY}\r\n"));
    let before = lb.files();
    let import = |database: &str| {
        let mut command = rig.unconfigured(IMPORT.split(' ').chain(["--json"]));
        command.env("FIRECRAWL_LB_DATA_DIR", &lb.folder).env("FIREGATE_DATABASE", database);
        Output::of(command)
    };
    assert!(import("").failure().contains("FIREGATE_DATABASE"));
    assert!(import("lb/gateway.sqlite").failure().contains("a directory of its own"));
    assert_eq!(import("ours/gateway.sqlite").json()["credentials"], 1);
    assert!(lb.files() == before);
}

#[test]
fn an_operator_settles_a_job_once() {
    let rig = Rig::new();
    let lb = Lb::beside(&rig);
    lb.crawl("stated", "a-1", 40, None, MINUTE);
    lb.crawl("assumed", "a-1", 25, None, MINUTE);
    run(&rig, IMPORT);
    assert_has(&run(&rig, "job cancel stated"), json!({"cancel_reason": "operator", "held": 40}));
    let settled = run(&rig, "job settle stated --credits 12 --reason checked");
    assert_has(&settled, json!({"open": false, "held": 0, "credits_used_final": 12}));
    refused(&rig, &format!("job settle {} --credits 1", settled["id"]), "has ended");
    refused(&rig, "job settle nothing", "There is no job");
    refused(&rig, "job list --endpoint scrape", "expected one of: crawl");
    assert_eq!(run(&rig, "job settle assumed")["credits_used_final"], 25);
    assert_has(&run(&rig, "key show firecrawl-lb")["lifetime"], json!({"spent": 37, "held": 0}));
    let filtered =
        run(&rig, "job list --key firecrawl-lb --account team-a --endpoint crawl --status submitted --limit 1");
    assert_eq!(column(&filtered["jobs"], "upstream_job_id"), json!(["assumed"]));
}
