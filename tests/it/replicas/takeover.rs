//! Replicas that die, pause or keep the wrong time. These always run on PostgreSQL.

use std::process::Command;
use std::time::Duration;

use firegate::clock::{self, HOUR};

use super::*;

#[test]
fn a_dead_replicas_call_and_claimed_poll_are_taken_over_within_20_seconds() {
    let rig = rig_on_postgres();
    rig.configure(json!({"jobs": null}));
    let (key, doomed) = (rig.key("agent", ["--lifetime-credits", "80"]), rig.serve());
    start_silent_scrape(&rig, doomed.with_key(&key));
    let call = rig.usage().held(&key);
    let poll = rig.simulator.inject(Fault::new(Effect::Silence { billed: false }).route(Route::Status).times(1));
    let job = start_job(&rig, &doomed.with_key(&key));
    eventually("the job's first poll", || rig.simulator.fault_hits(poll) == 1);
    let _survivor = rig.serve();
    rig.simulator.finish(&job);

    doomed.kill();
    let died_at = clock::now();
    eventually("every hold to end", || rig.usage().held(&key) == 0);
    let usage = rig.usage();
    assert_eq!((usage.spent(&key), usage.entries().len()), (call + 2, 2));
    let last: i64 = rig.store.client().query_one("SELECT MAX(at) FROM entries", &[]).unwrap().get(0);
    assert!(last - died_at < 20_000, "it took {} ms", last - died_at);
    rig.cli(["ledger", "verify"]).success();
}

#[test]
fn a_paused_replica_corrects_the_call_and_leaves_the_job_that_another_closed() {
    let rig = rig_on_postgres();
    rig.configure(json!({"replicas": {"dead_after_ms": 1000}}));
    let (key, sleeper) = (rig.key("agent", ["--lifetime-credits", "500"]), rig.serve());
    let api = sleeper.with_key(&key);
    let job = format!("/v2/batch/scrape/{}", start_job(&rig, &api));
    let late = Fault::new(Effect::Latency(Duration::from_secs(5))).routes([Route::Scrape, Route::Status]);
    let late = rig.simulator.inject(late.times(2));
    std::thread::scope(|scope| {
        let scrape = scope.spawn(|| api.scrape("https://example.com/a.pdf?pages=5"));
        eventually("the scrape and a poll to arrive", || rig.simulator.fault_hits(late) == 2);
        sleeper.signal(Signal::STOP);
        rig.simulator.finish(&rig.simulator.jobs()[0].id);

        let other = rig.serve();
        other.with_key(&key).get(&job).expect(200);
        assert!(rig.settled().spent(&key) > 7, "the scrape is charged at its whole hold");
        sleeper.signal(Signal::CONT);
        scrape.join().unwrap().expect(200);
    });
    api.scrape(PAGE).expect(200);
    assert_eq!(rig.assert_books_match_bill(), 8);
}

/// A gateway whose wall clock is so many hours ahead.
fn serve_skewed(rig: &Rig, hours: i64) -> Server {
    let mut ask = Command::new("faketime");
    ask.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]);
    let mut command = rig.command(["serve"]);
    command.env("LD_PRELOAD", Output::of(ask).success().stdout.trim());
    command.env("FAKETIME", format!("{hours:+}h")).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let server = Server::start(command);
    // A request id begins with its host's time.
    let id = server.proxy.get("/healthz").header("x-firegate-request-id").unwrap().replace('-', "");
    let skew = i64::from_str_radix(&id[..12], 16).unwrap() - clock::now();
    assert_eq!((skew + HOUR / 2).div_euclid(HOUR), hours, "faketime had no effect");
    server
}

#[test]
fn replicas_whose_clocks_are_30_hours_off_go_by_the_databases() {
    let rig = rig_on_postgres();
    // Far from midnight, so that the test sees one day.
    let ahead = 12 - clock::now() / HOUR % 24;
    rig.configure(json!({"timezone": format!("Etc/GMT{:+}", -ahead)}));
    let replicas = [serve_skewed(&rig, 30), rig.serve(), serve_skewed(&rig, -30)];
    let key = rig.key("agent", ["--daily-credits", "14", "--expires", "1h"]);
    let job = start_job(&rig, &replicas[0].with_key(&key));
    replicas
        .iter()
        .for_each(|replica| drop(replica.with_key(&key).get(&format!("/v2/batch/scrape/{job}")).expect(200)));
    rig.simulator.finish(&job);
    rig.settled();

    let slow = "https://example.com/?delay_ms=200";
    let statuses = in_parallel(30, |index| replicas[index % 3].with_key(&key).scrape(slow).status);
    assert_eq!((count(&statuses, 200), count(&statuses, 402)), (12, 18));
    let budgets = replicas.each_ref().map(|replica| replica.with_key(&key).get("/gateway/budget").expect(200).json);
    assert!(budgets.iter().all(|budget| *budget == budgets[1]), "{budgets:#?}");
    assert_eq!(rig.assert_books_match_bill(), 14);
}
