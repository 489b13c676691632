//! Starting and cancelling jobs.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use uuid::Uuid;

use super::{Call, parse_id};
use crate::simulator::crawl::Crawl;
use crate::simulator::faults::Effect;
use crate::simulator::job::{Job, task_fee};
use crate::simulator::price::{PageOptions, count};
use crate::simulator::reply::{Answer, Refusal};
use crate::simulator::route::Route;
use crate::simulator::team::Team;
use crate::simulator::web::{self, Page};

const USUAL_ROUND: u64 = 10;

/// The lower of the request's concurrency and the team's.
fn concurrency(call: &Call, team: &Team) -> Option<u64> {
    count(&call.body["maxConcurrency"]).into_iter().chain(team.concurrency.map(|most| most as u64)).min()
}

fn with_pages(call: &Call, team: &Team, pages: Vec<Page>) -> Job {
    let mut job = Job::new(call.payer.clone(), call.body.clone());
    job.width = concurrency(call, team).unwrap_or(USUAL_ROUND).clamp(1, web::LARGEST_SITE) as usize;
    job.append(pages);
    job
}

fn make_room(call: &Call) -> Result<(), Refusal> {
    let room = call.world.lock().make_room_for_job();
    room.then_some(()).ok_or_else(|| Refusal::new(429, "Queue limit reached: your team has too many jobs queued."))
}

fn run(call: &Call, mut job: Job) -> Uuid {
    for effect in &call.effects {
        if let Effect::Job(fault) = effect {
            job.afflict(*fault);
        }
    }
    let id = job.id;
    call.world.lock().run(job);
    id
}

pub fn crawl(call: &Call) -> Answer {
    make_room(call)?;
    let (team, worst) = call.terms();
    let mut crawl = Crawl::read(&call.body, &team.surcharges);
    crawl.concurrency = concurrency(call, &team);
    if call.body["limit"].is_number() {
        crawl.limit = crawl.limit.min(team.credits.max(0) as u64);
    }
    let overshoot = call.world.lock().options.overshoot;
    let mut job = with_pages(call, &team, crawl.pages(worst, overshoot));
    if let Some(delay) = call.body["delay"].as_f64().filter(|delay| *delay > 0.) {
        (job.width, job.pause) = (1, Duration::from_secs_f64(delay));
    }
    let id = run(call, job);
    Ok(json!({"success": true, "id": id.to_string(), "url": call.job_url(id)}))
}

pub fn batch(call: &Call) -> Answer {
    make_room(call)?;
    let (team, worst) = call.terms();
    let options = Arc::new(PageOptions::read(&call.body, call.body["zeroDataRetention"] == true, &team.surcharges));
    let (valid, invalid) = web::batch_urls(&call.body);
    let pages = valid.into_iter().map(|url| Page::visit(url, &options, worst)).collect();
    let job = match call.body["appendToId"].as_str() {
        None => with_pages(call, &team, pages),
        Some(id) => {
            let mut world = call.world.lock();
            let job = call.job(&mut world, id)?;
            // A cancelled job takes the URLs and never fetches them.
            if !job.cancelled {
                job.append(pages);
            }
            let id = job.id;
            world.jobs.remove(&id).expect("it was just found")
        }
    };
    let id = run(call, job);
    Ok(json!({"success": true, "id": id.to_string(), "url": call.job_url(id), "invalidURLs": invalid}))
}

pub fn task(call: &Call) -> Answer {
    make_room(call)?;
    let fee = task_fee(call.target.route, &call.body, call.terms().1);
    let mut job = Job::task(call.payer.clone(), call.body.clone(), fee);
    job.pause = call.delay() / job.planned as u32;
    if let Some(thread) = call.body["threadId"].as_str() {
        job.thread = parse_id(thread)?;
        if !call.world.lock().jobs.values().any(|earlier| earlier.thread == job.thread && call.can_see(earlier)) {
            return Err(Refusal::new(404, "Thread not found"));
        }
    }
    let thread = job.thread;
    let mut reply = json!({"success": true, "id": run(call, job).to_string()});
    if call.target.route == Route::Agent {
        reply["threadId"] = json!(thread.to_string());
    }
    Ok(reply)
}

pub fn cancel(call: &Call) -> Answer {
    let agent = call.target.family == Route::Agent;
    let mut world = call.world.lock();
    let cancelled = call.job(&mut world, &call.target.id).and_then(|job| {
        if job.ended.is_some() && !job.cancelled {
            return Err(Refusal::new(409, "Job is already completed"));
        }
        job.cancel();
        Ok(if agent { json!({"success": true}) } else { json!({"status": "cancelled"}) })
    });
    // A crawl's cancel errors have no `success`.
    cancelled.map_err(|refusal| {
        if agent { refusal } else { Refusal { body: json!({"error": refusal.body["error"]}), ..refusal } }
    })
}

pub fn params_preview(call: &Call) -> Value {
    json!({"success": true, "data": {"url": call.body["url"], "includePaths": ["blog/.*"], "sitemap": "include", "limit": 100}})
}
