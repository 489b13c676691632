//! What a job says about itself.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Call, parse_id};
use crate::simulator::document::{self, document, extracted};
use crate::simulator::faults::JobFault;
use crate::simulator::job::Job;
use crate::simulator::price::count;
use crate::simulator::reply::{Answer, Refusal, time, without_nulls};
use crate::simulator::route::Route;

const MOST_PAGE_BYTES: usize = 10 << 20;

pub fn expires(job: &Job) -> Timestamp {
    job.ended.unwrap_or_else(Timestamp::now) + SignedDuration::from_hours(24)
}

/// The job's `status`. A cancelled crawl says so at once; a cancelled agent runs a little longer, then fails.
pub fn state(job: &Job) -> &'static str {
    let paged = matches!(job.payer.route, Route::Crawl | Route::Batch);
    match (job.ended.is_some(), job.cancelled) {
        _ if job.has(JobFault::FailsToStart) => "failed",
        (_, true) if paged => "cancelled",
        (true, true) => "failed",
        (true, false) => "completed",
        (false, _) if paged => "scraping",
        (false, _) => "processing",
    }
}

/// Documents finished, and documents expected. Failed pages count in neither.
pub fn progress(job: &Job) -> (usize, usize) {
    let completed = job.documents().count();
    (completed, completed + job.planned - job.done)
}

fn credits_used(job: &Job) -> Value {
    let paged = !job.pages.is_empty();
    if job.has(JobFault::CreditsAbsent) || (!paged && job.ended.is_none()) {
        Value::Null
    } else if job.has(JobFault::CreditsUnknown) || (paged && job.has(JobFault::FailsToStart)) {
        json!(-1)
    } else {
        json!(job.credits)
    }
}

pub fn status(call: &Call) -> Answer {
    let mut world = call.world.lock();
    let page_size = world.options.status_page_size;
    let job = call.job(&mut world, &call.target.id)?;
    if job.unknown_polls > 0 {
        job.unknown_polls -= 1;
        return Err(Refusal::not_found());
    }
    let (status, expires, credits) = (state(job), time(expires(job)), credits_used(job));
    let error =
        (status == "failed").then_some(if job.cancelled { "The job was cancelled" } else { "The job failed to start" });
    let result = |data: Value| if status == "completed" { data } else { Value::Null };
    let data = result(extracted(&job.request["schema"]));
    Ok(without_nulls(match call.target.family {
        Route::Agent => json!({
            "success": true, "status": status, "error": error, "data": data,
            "model": job.request.get("model").unwrap_or(&json!("spark-1-pro")),
            "expiresAt": expires, "creditsUsed": credits, "threadId": job.thread.to_string(),
        }),
        Route::Extract => json!({
            "success": error.is_none(), "data": data, "status": status, "error": error, "expiresAt": expires,
            "tokensUsed": credits.as_u64().map(|credits| credits * 15), "creditsUsed": credits,
        }),
        Route::DeepResearch => json!({
            "success": error.is_none(),
            "data": {"finalAnalysis": result(json!("A made-up analysis.")), "sources": [], "activities": []},
            "error": error, "expiresAt": expires, "currentDepth": job.done, "maxDepth": job.planned, "status": status,
            "totalUrls": job.credits, "activities": [], "sources": [],
        }),
        Route::LlmsTxt => json!({
            "success": error.is_none(), "data": {"llmstxt": format!("# {}", job.payer.target)}, "status": status,
            "error": error, "expiresAt": expires,
        }),
        _ if error.is_some() => json!({
            "success": false, "error": error, "status": status, "completed": 0, "total": 0, "creditsUsed": credits,
            "expiresAt": expires, "data": [],
        }),
        _ => {
            let skip = count(&call.body["skip"]).unwrap_or(0) as usize;
            let limit = count(&call.body["limit"]);
            let mut bytes = 0;
            let pages = job.documents().skip(skip).take(limit.map_or(page_size, |limit| limit as usize).max(1));
            let fitting = pages.take_while(|page| {
                let room = bytes < MOST_PAGE_BYTES;
                bytes += 1024 + document::size(page);
                room
            });
            let data: Vec<Value> = fitting.map(document).collect();
            let (completed, total) = progress(job);
            let reached = skip + data.len();
            let limit = limit.map(|limit| format!("&limit={limit}")).unwrap_or_default();
            let next = (reached < completed || status != "completed")
                .then(|| format!("{}?skip={reached}{limit}", call.job_url(job.id)));
            let duration =
                job.ended.unwrap_or_else(Timestamp::now).duration_since(job.created).as_millis() as f64 / 1000.;
            let mut reply = json!({
                "success": true, "status": status, "completed": completed, "total": total, "creditsUsed": credits,
                "expiresAt": expires, "next": next, "data": [], "createdAt": time(job.created),
                "completedAt": job.ended.map(time), "duration": duration,
            });
            // Moved in afterwards: the macro would copy megabytes.
            reply["data"] = data.into();
            reply
        }
    }))
}

pub fn errors(call: &Call) -> Answer {
    let mut world = call.world.lock();
    let job = call.job(&mut world, &call.target.id)?;
    let errors = job.pages.iter().take(job.done).filter_map(|page| {
        let failure = page.failure?;
        Some(json!({
            "id": page.id.to_string(), "timestamp": time(job.created), "url": page.source,
            "code": failure.code, "error": failure.message,
        }))
    });
    Ok(json!({"errors": errors.collect::<Value>(), "robotsBlocked": []}))
}

pub fn thread(call: &Call) -> Answer {
    let id = parse_id(&call.target.id)?;
    let world = call.world.lock();
    let runs: Vec<&Job> = world.jobs.values().filter(|job| job.thread == id && call.can_see(job)).collect();
    let (first, last) = runs.first().zip(runs.last()).ok_or_else(|| Refusal::new(404, "Thread not found"))?;
    let run = |(job, turn): (&&Job, u64)| {
        without_nulls(json!({
            "id": job.id.to_string(), "turn": turn, "prompt": job.request["prompt"], "status": state(job),
            "createdAt": time(job.created), "finishedAt": job.ended.map(time), "creditsUsed": credits_used(job),
        }))
    };
    Ok(json!({"success": true, "thread": {
        "id": id.to_string(), "createdAt": time(first.created), "updatedAt": time(last.created),
        "status": if last.ended.is_some() { "idle" } else { "running" },
        "runs": runs.iter().zip(1..).map(run).collect::<Value>(),
    }}))
}

/// An agent's trace, or one of its snapshots: any snapshot id will do.
pub fn trace(call: &Call) -> Answer {
    let mut world = call.world.lock();
    let job = call.job(&mut world, &call.target.id)?;
    let id = job.id.to_string();
    Ok(match call.target.route {
        Route::AgentTrace => json!({"success": true, "id": id, "events": [], "creditsUsed": job.credits}),
        _ => json!({
            "success": true, "id": id, "snapshotId": call.target.last,
            "snapshot": extracted(&job.request["schema"]).to_string(),
        }),
    })
}
