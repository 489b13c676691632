//! Rollups, reports and upkeep. Each report is compared with a plain count of the entries.

mod corrections;
mod log;
mod moving;
mod retention;
mod rollups;
mod verify;

use firegate::budget::{Cost, Key, KeyRef, Limits, Role, ScopeId};
use firegate::clock::DAY;
use firegate::config::Settings;
use firegate::ledger::upkeep::{self, Cast, Folder};
use firegate::ledger::{Admitted, Ending, Request, Ticket, reports};
use firegate::pool::Account;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::desk::{Desk, block_on, costing, request, scrape_of};
use crate::support::{Clock, Rig, Store, eventually};

/// A ledger with two accounts and six keys: `keys[0]` is in a group, and has a child and a grandchild.
struct Shop {
    desk: Desk,
    clock: Clock,
    keys: Vec<KeyRef>,
    accounts: Vec<ScopeId>,
    cast: Cast,
    settings: Settings,
    rig: Rig,
}

impl Shop {
    fn new() -> Self {
        Self::on(Store::new(), "UTC")
    }

    fn on(store: Store, zone: &str) -> Self {
        let (rig, clock) = (Rig::on(store), Clock::at("2030-03-15T12:20Z"));
        let mut settings = Settings { timezone: jiff::tz::TimeZone::get(zone).unwrap(), ..rig.store.settings() };
        // The clock jumps by days, and that is no death.
        settings.replicas.dead_after_ms = 1_000 * DAY as u64;
        let desk = Desk::open(&settings, &clock);
        let group = desk.add(Limits::default(), Role::Group(Default::default()));
        let mut keys = vec![desk.add_key(Limits::default(), Key { group: Some(group), ..Key::default() })];
        for generation in 0..5 {
            let ancestors = if generation < 2 { keys[generation].lineage().collect() } else { Vec::new() };
            keys.push(desk.add_key(Limits::default(), Key { ancestors, ..Key::default() }));
        }
        let accounts: Vec<_> = (0..2).map(|_| desk.add_account(Account::default())).collect();
        let name = |id| desk.book(id).scope.public_id.clone();
        let cast = Cast {
            keys: keys.iter().map(|key| name(key.id)).collect(),
            accounts: accounts.iter().copied().map(name).collect(),
        };
        Self { desk, clock, keys, accounts, cast, settings, rig }
    }

    fn fill(&self, entries: u64, days: u32) {
        block_on(upkeep::fill(&self.desk.0, &self.cast, entries, days)).unwrap();
    }

    fn fold(&self) {
        block_on(Folder::default().catch_up(&self.desk.0)).unwrap();
    }

    #[track_caller]
    fn admit(&self, request: Request) -> Ticket {
        match block_on(self.desk.apply(request)) {
            Ok(Admitted::Go(ticket)) => ticket,
            Ok(_) => panic!("no hold was taken"),
            Err(refusal) => panic!("{refusal:?}"),
        }
    }

    /// A scrape that holds 10 credits. Gives its entry's id.
    fn call(&self, key: &KeyRef, cost: Cost) -> i64 {
        end(self.admit(request(key, scrape_of(10))), costing(cost));
        self.number("SELECT MAX(id) FROM entries")
    }

    fn number(&self, sql: &str) -> i64 {
        self.desk.read(|db| db.scalar(sql, &[]))
    }

    fn name(&self, id: ScopeId) -> String {
        self.desk.book(id).scope.public_id.clone()
    }

    fn chargeback(&self, query: Value) -> reports::Chargeback {
        block_on(reports::chargeback(&self.desk.0, parse(query))).unwrap()
    }

    fn correct(&self, entry: i64, total: u64, reason: &'static str) -> firegate::ledger::Result<reports::Corrected> {
        let actor = firegate::ledger::Actor::named("test");
        block_on(self.desk.0.write(move |books| reports::correct(books, entry, total, reason, &actor)))
    }

    #[track_caller]
    fn assert_verifies(&self) {
        assert_eq!(self.desk.read(upkeep::verify_on).differences, [""; 0]);
    }

    /// Starts another process, to which the shop's own seems dead.
    fn rival(&self) -> Desk {
        self.rig.store.execute("DELETE FROM processes");
        Desk::open(&self.settings, &self.clock)
    }
}

fn end(ticket: Ticket, ending: Ending) {
    block_on(ticket.end(ending)).unwrap();
}

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

#[test]
fn calls_through_the_gateway_show_in_usage_chargeback_and_the_log() {
    let rig = Rig::new();
    let key = rig.key("=agent", ["--lifetime-credits", "4"]);
    let server = rig.serve();
    let agent = server.with_key(&key);
    let tagged = agent.request(reqwest::Method::POST, "/v2/scrape").header("x-firegate-tag", "@team, \"a\"");
    let pdf = json!({"url": "https://example.com/a.pdf", "parsers": [{"type": "pdf", "maxPages": 3}]});
    let reply = crate::support::Reply::to(tagged.json(&pdf)).expect(200);
    let id = reply.header("x-firegate-request-id").unwrap();
    agent.scrape("https://example.org/").expect(200);
    agent.scrape("https://example.org/").expect(402);

    eventually("the refusal's entry", || rig.usage().entries().len() == 3);
    let usage = rig.usage();
    assert_eq!(
        usage.key(&key)["lifetime"],
        json!({"limit": 4, "spent": 4, "held": 0, "remaining": 0, "resets_at": null})
    );
    let first = json!({
        "key": "=agent", "key_id": key.id, "account_id": "main", "credential_id": "main-primary", "endpoint": "scrape",
        "host": "example.com", "charge": 3, "outcome": "settled", "status": "success", "request_id": id,
    });
    crate::cli::assert_has(&usage.entries()[2], first);
    let refusal = json!({"code": "budget_exceeded", "status": "credit_exhausted", "upstream_status_code": null});
    crate::cli::assert_has(&usage.entries()[0], refusal);

    let by_tag = "id,name,credits,calls,refused,failed,saved,assumed_calls,assumed_credits\n\
                  \"'@team, \"\"a\"\"\",\"'@team, \"\"a\"\"\",3,1,0,0,0,0,0\n,(none),1,1,1,0,0,0,0\n";
    let csv = || rig.cli(["usage", "--by", "tag", "--from", "2020-01-01", "--csv"]).success().stdout;
    assert_eq!(csv(), by_tag);
    let ledger = Desk(firegate::ledger::Ledger::open(&rig.store.settings(), firegate::ledger::Mode::Manage).unwrap());
    let folded = || ledger.read(|db| db.first("SELECT entry_id FROM folds WHERE id = 0", &[], |row| row.get(0)));
    eventually("the server to fold", || folded() == Some(3_i64));
    assert_eq!(csv(), by_tag);

    let found = rig.cli(["requests", "--request-id", id, "--csv"]).success().stdout;
    assert!(found.lines().count() == 2 && found.contains(",'=agent,"), "{found}");
    let detail = rig.cli(["requests", "1", "--json"]).json();
    let parts = detail["parts"].as_array().unwrap().iter().map(|part| part["credits"].as_u64().unwrap());
    assert_eq!(Some(parts.sum()), detail["hold"].as_u64());
    assert!(rig.cli(["usage"]).success().stdout.contains("4/4"));

    rig.cli(["ledger", "correct", "1", "--credits", "1", "--reason", "refunded"]).success();
    agent.scrape("https://example.org/").expect(200);
    assert!(rig.cli(["requests", "--outcome", "correction", "--csv"]).success().stdout.contains(",correction,0,-2,"));
    rig.cli(["ledger", "verify"]).success();
}

#[test]
fn a_wrong_option_is_named() {
    let rig = Rig::new();
    for (args, named) in [
        ("usage --from 2030-02-01 --to 2030-01-01", "from: 2030-02-01 is after"),
        ("usage --from yesterday", "--from"),
        ("usage --by colour", "endpoint"),
        ("requests --outcome lost", "settled"),
        ("requests --key nobody", "no key \"nobody\""),
        ("requests --account nobody --csv", "no account \"nobody\""),
        ("requests --from noon", "from: write a day"),
        ("requests --limit 501", "limit: must be from 1 to 500"),
        ("requests --cursor x", "cursor:"),
        ("requests 7", "no entry 7"),
        ("ledger correct 7 --credits 0 --reason why", "no entry 7"),
    ] {
        let message = rig.cli(args.split(' ')).failure();
        assert!(message.contains(named), "{args}: {message}");
    }
}
