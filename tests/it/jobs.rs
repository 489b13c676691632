//! Jobs: each settles once, by a client's poll or the reconciler's, however it ends.

use firegate::simulator::JobFault::{self, *};
use firegate::simulator::{Effect, Fault, Route};
use serde_json::json;

use crate::support::scene::{Scene, exact_crawl};
use crate::support::{Reply, eventually, in_parallel};

fn poll(scene: &Scene, id: &str) -> Reply {
    scene.agent.get(&format!("/v2/crawl/{id}"))
}

/// Only clients' polls can end a job.
fn without_reconciler(credits: u64) -> Scene {
    Scene::with(json!({"jobs": {"poll_interval_ms": 300_000}}), credits)
}

fn start_agent(scene: &Scene, faults: &[JobFault]) -> String {
    faults.iter().for_each(|&fault| scene.strike_once(Route::Agent, Effect::Job(fault)));
    scene.agent.post("/v2/agent", json!({"prompt": "Find it", "maxCredits": 50})).id()
}

#[test]
fn the_reconciler_settles_jobs_that_nobody_polls_and_reads_no_documents() {
    let scene = Scene::new(500);
    scene.crawl(5, &[]);
    scene.agent.post("/v2/batch/scrape", json!({"urls": ["https://example.com/a.pdf", "https://gone.invalid"]})).id();
    start_agent(&scene, &[]);
    assert_eq!(scene.assert_books_match_bill(), 5 + 3 + 17);
    let polls = scene.simulator.requests_to(Route::Status);
    assert!(polls.iter().all(|seen| seen.path.contains("/agent/") || seen.path.ends_with("?skip=1000000000&limit=1")));
}

#[test]
fn pages_are_free_with_the_budget_spent_and_the_job_settles_once() {
    let scene = without_reconciler(30);
    scene.simulator.configure(|options| options.status_page_size = 1);
    let started = scene.agent.post("/v2/crawl", exact_crawl(30)).expect(200).json;
    scene.simulator.finish(started["id"].as_str().unwrap());
    in_parallel(10, |_| {
        let (mut link, mut documents) = (started["url"].clone(), 0);
        while let Some(url) = link.as_str() {
            let page = scene.agent.get(url).expect(200).json;
            documents += page["data"].as_array().unwrap().len();
            link = page["next"].clone();
        }
        assert_eq!(documents, 30);
    });
    assert_eq!((scene.balance(), scene.charges("settled")), ((30, 0), vec![30]));
    scene.agent.page("").refused(402, "budget_exceeded");
}

#[test]
fn another_keys_job_is_as_one_that_never_was() {
    let scene = Scene::new(50);
    let (id, other) = (scene.crawl(5, &[Manual]), scene.another("other", "--daily-credits 50"));
    let never = other.get("/v2/crawl/00000000-0000-7000-8000-000000000000").refused(404, "job_not_found").text;
    let path = format!("/v2/crawl/{id}");
    for reply in [other.get(&path), other.get(&format!("{path}/errors")), other.delete(&path)] {
        assert_eq!(reply.text, never);
    }
    assert_eq!((scene.arrived(Route::Cancel), scene.arrived(Route::Errors)), (0, 0));
}

#[test]
fn a_job_that_passes_its_hold_is_cancelled_and_booked_in_full() {
    let scene = Scene::new(10);
    let id = scene.crawl(10, &[Manual, Overrun(20)]);
    scene.simulator.step(&id, 8);
    assert_eq!((&poll(&scene, &id).json["creditsUsed"], scene.arrived(Route::Cancel)), (&json!(8), 0));
    scene.simulator.step(&id, 6);
    eventually("the cancel", || scene.simulator.job(&id).cancelled);
    scene.simulator.finish(&id);
    assert_eq!(scene.assert_books_match_bill(), 15);
    assert_eq!(scene.run(&format!("job show {id}"))["cancel_reason"], "overrun");
    scene.server.wait_for_log("was billed 15 credits");
}

#[test]
fn a_cancelled_job_keeps_its_hold_while_it_bills_on() {
    let scene = Scene::with(json!({"jobs": {"cancel_quiet_ms": 90_000}}), 50);
    let id = scene.crawl(10, &[Manual]);
    scene.simulator.step(&id, 3);
    scene.agent.delete(&format!("/v2/crawl/{id}")).expect(200);
    assert_eq!((&poll(&scene, &id).json["status"], scene.balance()), (&json!("cancelled"), (0, 10)));
    scene.simulator.finish(&id);
    assert_eq!(scene.assert_books_match_bill(), 4);
}

#[test]
fn a_poll_rides_out_a_job_that_is_briefly_unknown_and_passing_faults() {
    let scene = without_reconciler(50);
    let id = scene.crawl(5, &[UnknownForPolls(2)]);
    poll(&scene, &id).expect(200);
    let busy = Effect::RateLimited { seconds: 1, header: false };
    for effect in [Effect::Reset { billed: false }, Effect::CutBody, Effect::reply(502, "<html>", false), busy] {
        scene.strike_once(Route::Status, effect);
        assert_eq!(poll(&scene, &id).expect(200).json["success"], true);
    }
    assert_eq!(scene.balance(), (5, 0));
}

#[test]
fn a_cost_that_is_absent_or_unknown_is_never_read_as_zero() {
    let scene = Scene::with(json!({"jobs": {"unknown_grace_ms": 900}}), 500);
    let running = start_agent(&scene, &[Manual]);
    assert!(scene.agent.get(&format!("/v2/agent/{running}")).expect(200).json["creditsUsed"].is_null());
    assert_eq!(scene.balance(), (0, 50));
    scene.simulator.finish(&running);
    start_agent(&scene, &[CreditsAbsent]);
    scene.crawl(7, &[CreditsUnknown]);
    scene.reaches(17 + 50 + 7, 0);
    let mut assumed = scene.charges("assumed");
    assumed.sort();
    assert_eq!((scene.charges("settled"), assumed), (vec![17], vec![7, 50]));
}

#[test]
fn a_job_that_expired_during_a_stop_is_assumed_and_can_be_corrected() {
    let mut scene = Scene::with(json!({"jobs": {"unknown_grace_ms": 900}}), 500);
    let id = scene.crawl(100, &[Manual]);
    scene.simulator.step(&id, 40);
    poll(&scene, &id).expect(200);
    scene.server.stop();
    scene.simulator.fault_job(&id, Expired);
    scene.restart();
    scene.reaches(100, 0);
    let polls = scene.arrived(Route::Status);
    scene.run(&format!("ledger correct {} --credits 40 --reason invoice", scene.entries("assumed")[0]["id"]));
    assert_eq!((scene.assert_books_match_bill(), scene.arrived(Route::Status)), (40, polls));
}

#[test]
fn a_job_that_never_ends_is_cancelled_by_the_operator_or_its_deadline() {
    let mut scene = Scene::new(500);
    let (first, second) = (scene.crawl(10, &[NeverEnds]), scene.crawl(20, &[NeverEnds]));
    scene.simulator.wait_idle();
    scene.run(&format!("job cancel {first}"));
    scene.reaches(6, 20);
    scene.configure(json!({"jobs": {"deadline_ms": 1000}}));
    scene.restart();
    assert_eq!(scene.assert_books_match_bill(), 6 + 11);
    assert_eq!(scene.run(&format!("job show {second}"))["cancel_reason"], "deadline");
}

#[test]
fn a_running_jobs_hold_shrinks_as_pages_come_in_cheap() {
    let scene = Scene::new(100);
    scene.simulator.inject(Fault::job(Manual));
    let urls: Vec<_> = (0..10).map(|n| format!("https://example.com/{n}")).collect();
    let id =
        scene.agent.post("/v2/batch/scrape", json!({"urls": urls, "parsers": [{"type": "pdf", "maxPages": 10}]})).id();
    assert_eq!(scene.balance(), (0, 100));
    scene.simulator.step(&id, 6);
    scene.reaches(0, 6 + 4 * 10);
    scene.agent.page("").expect(200);
}

#[test]
fn an_idempotency_key_starts_one_job() {
    let scene = Scene::new(50);
    let start = |_| {
        let request = scene.agent.request(reqwest::Method::POST, "/v2/crawl").header("x-idempotency-key", "once");
        Reply::to(request.json(&exact_crawl(3))).id()
    };
    let ids = in_parallel(8, start);
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!((scene.arrived(Route::Crawl), scene.assert_books_match_bill()), (1, 3));
}

#[test]
fn an_account_whose_polls_are_limited_does_not_hold_up_anothers_jobs() {
    let scene = Scene::on(crate::support::Rig::pool(&[("a", 100_000), ("b", 100_000)]), "--unlimited --accounts a");
    let limited = Fault::new(Effect::RateLimited { seconds: 600, header: true }).team("a").route(Route::Status);
    let limited = scene.simulator.inject(limited);
    (0..30).for_each(|_| drop(scene.crawl(1, &[])));
    let other = scene.key("other", ["--unlimited", "--accounts", "b"]);
    (0..30).for_each(|_| drop(scene.server.with_key(&other).post("/v2/crawl", exact_crawl(1)).id()));
    eventually("the other account's jobs", || scene.usage().spent(&other) == 30);
    assert!(scene.simulator.fault_hits(limited) <= 20);
    assert_eq!(scene.balance(), (0, 30));
}

#[test]
fn a_clients_poll_corrects_a_job_that_was_assumed() {
    let scene = without_reconciler(50);
    let id = scene.crawl(10, &[Manual]);
    scene.run(&format!("job settle {id}"));
    let over =
        json!({"success": true, "status": "completed", "completed": 4, "total": 4, "creditsUsed": 4, "data": []});
    scene.strike(Route::Status, Effect::reply(200, over, false));
    (0..2).for_each(|_| drop(poll(&scene, &id).expect(200)));
    assert_eq!((scene.balance(), scene.charges("correction")), ((4, 0), vec![-6]));
}

#[test]
fn an_id_may_have_dots_and_colons_but_not_dots_alone() {
    let scene = without_reconciler(50);
    let start = |id: &str| {
        scene.strike_once(Route::Crawl, Effect::reply(200, json!({"success": true, "id": id}), false));
        scene.agent.post("/v2/crawl", exact_crawl(5))
    };
    assert_eq!(start("eu:job.1").id(), "eu:job.1");
    let over =
        json!({"success": true, "status": "completed", "completed": 3, "total": 3, "creditsUsed": 3, "data": []});
    scene.strike_once(Route::Status, Effect::reply(200, over, false));
    poll(&scene, "eu:job.1").expect(200);
    assert_eq!(scene.balance(), (3, 0));
    [".", ".."].into_iter().for_each(|id| drop(start(id).refused(504, "upstream_no_answer")));
}
