//! Five accounts under load, while each in turn is struck by something.

use std::sync::atomic::{AtomicBool, Ordering};

use firegate::simulator::{Effect, Fault, Route};
use serde_json::json;

use super::reload::reload;
use super::serving;
use crate::support::scene::{Scene, declared, exact_crawl, secret_of};
use crate::support::{Rig, eventually};

const TEAMS: [&str; 5] = ["a", "b", "c", "d", "e"];
const AT_ONCE: usize = 2;
const CLIENTS: usize = 12;

fn accounts(without: &str) -> serde_json::Value {
    let kept = TEAMS.iter().filter(|&&team| team != without);
    json!({"accounts": kept.map(|team| declared(team, json!({"max_concurrency": AT_ONCE}))).collect::<Vec<_>>()})
}

fn strike_each(scene: &Scene) {
    let simulator = &scene.simulator;
    let in_use = |team: &str| {
        let before = simulator.bill().team(team);
        eventually(&format!("{team} to carry calls"), || simulator.bill().team(team) > before + 2 * AT_ONCE as u64);
    };
    let skipped = |team: &str, reason: &str| {
        eventually(&format!("{team} to be skipped"), || scene.account(team)["skipped"]["reason"] == reason);
    };
    TEAMS.into_iter().for_each(in_use);

    let busy = Effect::RateLimited { seconds: 1, header: false };
    let busy = simulator.inject(Fault::new(busy).team("a").route(Route::Scrape).times(3));
    eventually("the 429s", || simulator.fault_hits(busy) == 3);
    in_use("a");

    simulator.drain("b");
    skipped("b", "credits");
    simulator.top_up("b", 50_000);
    in_use("b");

    simulator.revoke(&secret_of("c"));
    skipped("c", "no_credential");
    simulator.restore(&secret_of("c"));
    in_use("c");

    reload(scene, accounts("d"));
    in_use("e");
    reload(scene, accounts(""));
    TEAMS.into_iter().for_each(in_use);
}

#[test]
fn five_accounts_look_after_themselves_under_load() {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let rig = Rig::pool(&TEAMS.map(|team| (team, 100_000)));
    rig.configure(accounts(""));
    rig.configure(json!({"refresh": {"interval_ms": 1000, "quiet_period_ms": 500}}));
    let (scene, done) = (serving(rig, "--unlimited"), AtomicBool::new(false));
    let work = || {
        let mut credits = 0;
        while !done.load(Ordering::Relaxed) {
            let (reply, cost) = if credits % 50 == 7 {
                (scene.agent.post("/v2/crawl", exact_crawl(2)), 2)
            } else {
                (scene.agent.page("delay_ms=150"), 1)
            };
            reply.expect(200);
            credits += cost;
        }
        credits
    };
    let asked_for: u64 = std::thread::scope(|scope| {
        let (clients, stop) = ((0..CLIENTS).map(|_| scope.spawn(work)).collect::<Vec<_>>(), Stop(&done));
        strike_each(&scene);
        drop(stop);
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });

    assert_eq!(scene.assert_books_match_bill(), asked_for);
    for team in TEAMS {
        assert_eq!(scene.account(team)["lifetime"]["spent"], scene.simulator.bill().team(team));
        assert!(scene.simulator.peak_concurrency(team) <= AT_ONCE);
        let exact = || scene.account(team)["remaining_credits_live"] == scene.simulator.balance(team);
        eventually("the balance to be exact", exact);
    }
}
