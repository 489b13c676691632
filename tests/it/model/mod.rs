//! Seeded random histories, played to real ledgers and to a small model that shares no logic with them.
//!
//! `MODEL_OPERATIONS` sets how many operations are played, in histories that each start on an empty database.
//! `MODEL_SEED` is the first history's seed. Ledgers race, so a seed repeats a history only up to its first race.

mod calls;
mod history;
mod jobs;
mod operator;
mod paper;

use std::collections::BTreeMap;

use history::History;
use parking_lot::Mutex;

const HISTORY_LENGTH: u64 = 5_000;
/// Played after those asked for, only while some situation has not come up.
const SPARE_HISTORIES: u64 = 40;

/// What a run must come across to have proved anything.
const SITUATIONS: [&str; 23] = [
    "admitted",
    "budget_exceeded",
    "budget_held",
    "concurrency_exceeded",
    "idempotency_conflict",
    "invalid_key",
    "key_frozen",
    "no_account",
    "pool_busy",
    "replayed",
    "failover",
    "overrun",
    "appended",
    "appended late",
    "shrunk",
    "job ended",
    "stale poll",
    "orphaned",
    "revived",
    "corrected",
    "late figure",
    "clock behind",
    "charged to an earlier day",
];

#[test]
fn random_histories_agree_with_the_model() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"));
    let (wanted, first_seed) = (setting("MODEL_OPERATIONS", 4 * HISTORY_LENGTH), setting("MODEL_SEED", 1));
    let (histories, started) = (wanted.div_ceil(HISTORY_LENGTH), std::time::Instant::now());
    let (seen, seeds) = (Mutex::new(BTreeMap::<&str, u64>::new()), Mutex::new(0..histories + SPARE_HISTORIES));
    let missed = || SITUATIONS.into_iter().filter(|it| !seen.lock().contains_key(it)).collect::<Vec<_>>();
    let next = || seeds.lock().next();
    crate::support::in_parallel(std::thread::available_parallelism().unwrap().get(), |_| {
        while let Some(index) = next().filter(|&index| index < histories || !missed().is_empty()) {
            for (situation, count) in History::new(first_seed + index).play(HISTORY_LENGTH) {
                *seen.lock().entry(situation).or_default() += count;
            }
        }
    });
    println!("In {:.0?}: {:#?}", started.elapsed(), seen.lock());
    assert_eq!(missed(), [""; 0], "no history came across these");
}
