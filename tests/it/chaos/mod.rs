//! The fault run: real gateways under mixed load while things break, and then the ledger against the bill.
//!
//! `FAULT_ROUNDS` sets how often the whole deck of faults is played. `FAULT_SEED` picks their order and the calls;
//! where each one strikes depends on timing too.

mod audit;
mod faults;
mod fleet;
mod load;
mod tenants;

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use firegate::simulator::Team;
use serde_json::json;

use crate::support::{Cluster, Rig, Store, Tap, eventually, on_postgres};

const GATEWAYS: usize = 3;
const CLIENTS: u64 = 10;
const ACCOUNTS: [&str; 3] = ["capped", "second", "third"];
/// The first account's budget, for each round.
const ACCOUNT_CREDITS: u64 = 100;
/// Both how long a gateway may be silent, and how long a client or the upstream may stall.
const PATIENCE_MS: u64 = 800;

#[test]
fn the_books_match_the_bill_after_every_kind_of_fault() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"));
    let (rounds, seed, started) = (setting("FAULT_ROUNDS", 2), setting("FAULT_SEED", 1), Instant::now());
    let database = on_postgres().then(Cluster::private).map(|cluster| (Tap::before(&cluster), cluster));
    let rig = Rig::on(database.as_ref().map_or_else(Store::sqlite, |(_, cluster)| Store::postgres(cluster)));
    prepare(&rig, database.as_ref().map(|(tap, _)| tap), rounds);
    let tenants = tenants::Tenants::create(&rig, rounds);
    let fleet = fleet::Fleet::new(&rig);
    let load = load::Load::new(&fleet, &tenants);
    let books = audit::Books::open(&rig);

    let injected = std::thread::scope(|scope| {
        let (_stop_fleet, stop_load) = (Finally(|| fleet.stop()), Finally(|| load.stop()));
        let (fleet, load) = (&fleet, &load);
        for slot in 0..GATEWAYS {
            scope.spawn(move || fleet.supervise(slot));
        }
        let clients: Vec<_> = (0..CLIENTS).map(|index| scope.spawn(move || load.run(seed * CLIENTS + index))).collect();
        let mut injector = faults::Injector::new(&rig, fleet, load, database.as_ref(), seed);
        for round in 0..rounds {
            load.round.store(round as usize, SeqCst);
            injector.play_deck();
        }
        drop(stop_load);
        clients.into_iter().for_each(|client| client.join().unwrap());
        let injected = injector.finish();

        let settle = || eventually("every hold to end", || rig.simulator.is_idle() && books.open_holds() == 0);
        settle();
        eventually("every gateway to be ready", || fleet.all_ready());
        load.spend_the_rest();
        settle();
        injected
    });

    println!("{} faults in {:.0?}: {injected:#?}", injected.values().sum::<u64>(), started.elapsed());
    println!("{:#?}", books.audit(&tenants, &load.calls.lock(), rounds));
}

fn prepare(rig: &Rig, tap: Option<&Tap>, rounds: u64) {
    let accounts = ACCOUNTS.map(|id| {
        rig.simulator.add_team(Team::new(id).key(format!("fc-{id}")));
        let budget = (id == ACCOUNTS[0]).then_some(ACCOUNT_CREDITS * rounds);
        json!({"id": id, "monthly_budget_credits": budget, "credentials": [{"id": id, "api_key": format!("fc-{id}")}]})
    });
    rig.simulator.configure(|options| options.round_time = Duration::from_millis(150));
    rig.configure(json!({
        "database": tap.map_or(rig.store.location(), |tap| tap.url(&rig.store.location())),
        "accounts": accounts,
        "proxy": {"threads": 1, "client_timeout_ms": PATIENCE_MS},
        "upstream": {"timeout_ms": 2 * PATIENCE_MS},
        "replicas": {"dead_after_ms": PATIENCE_MS},
        "queue": {"wait_ms": 200},
        "jobs": {"unknown_grace_ms": 2000},
        "refresh": {"interval_ms": 2000},
    }));
}

/// Runs even when a test fails, so that the threads of a scope end.
struct Finally<F: Fn()>(F);

impl<F: Fn()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}
