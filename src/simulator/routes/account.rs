//! Views of a whole team, and the simulator's own bill.

use serde_json::{Value, json};

use super::Call;
use super::status::state;
use crate::simulator::reply::time;
use crate::simulator::route::Route;
use crate::simulator::world::World;

/// What a team with no limit reports as its concurrency.
const AMPLE_CONCURRENCY: usize = 10_000;

pub fn credit_usage(call: &Call) -> Value {
    let (team, _) = call.terms();
    let names = match call.target.v1 {
        true => ["remaining_credits", "plan_credits", "billing_period_start", "billing_period_end"],
        false => ["remainingCredits", "planCredits", "billingPeriodStart", "billingPeriodEnd"],
    };
    let values =
        [json!(team.credits), json!(team.plan_credits), json!(time(team.period_start)), json!(time(team.period_end))];
    json!({"success": true, "data": names.into_iter().zip(values).collect::<Value>()})
}

pub fn queue(call: &Call) -> Value {
    let mut world = call.world.lock();
    let own = world.running_jobs().filter(|job| job.payer.team == call.payer.team && !job.pages.is_empty());
    let (queued, running) = own.fold((0, 0), |(queued, running), job| {
        let left = job.planned - job.done;
        (queued + left, running + left.min(job.width))
    });
    let account = world.account(&call.payer.team);
    let most = account.team.concurrency.unwrap_or(AMPLE_CONCURRENCY);
    let (queued, active) = (queued + account.open_calls, most.min(running + account.open_calls));
    match call.target.route {
        Route::ConcurrencyCheck => json!({"success": true, "concurrency": active, "maxConcurrency": most}),
        _ => json!({
            "success": true, "jobsInQueue": queued, "activeJobsInQueue": active, "waitingJobsInQueue": queued - active,
            "maxConcurrency": most, "mostRecentSuccess": null,
        }),
    }
}

pub fn active_crawls(call: &Call) -> Value {
    let mut world = call.world.lock();
    let team = world.account(&call.payer.team).id.to_string();
    let crawls = world
        .running_jobs()
        .filter(|job| job.payer.route == Route::Crawl && call.can_see(job) && !job.cancelled)
        .map(|job| {
            let limit = job.request.get("limit").cloned().unwrap_or(json!(10_000));
            let options = job.request.get("scrapeOptions").cloned().unwrap_or(json!({}));
            json!({
                "id": job.id.to_string(), "teamId": team, "url": job.request["url"], "created_at": time(job.created),
                "options": {"limit": limit, "scrapeOptions": options},
            })
        });
    json!({"success": true, "crawls": crawls.collect::<Value>()})
}

pub fn agents(call: &Call) -> Value {
    let world = call.world.lock();
    let agents = world.jobs.values().rev().filter(|job| call.can_see(job)).take(20).map(|job| {
        json!({"id": job.id.to_string(), "createdAt": time(job.created), "targetHint": job.payer.target, "status": state(job)})
    });
    json!({"success": true, "agents": agents.collect::<Value>()})
}

/// `GET /_simulator/bill`, which takes no key.
pub fn bill(world: &World) -> Value {
    // An undeclared team is named by its token, and someone may have pasted a real one.
    let shown = |name: &str| match name.strip_prefix("fc-") {
        Some(secret) if secret.len() > 12 => format!("fc-{}…", secret.chars().take(4).collect::<String>()),
        _ => name.to_owned(),
    };
    let mut accounts: Vec<_> = world.accounts.iter().collect();
    accounts.sort_by_key(|(name, _)| *name);
    let teams = (accounts.into_iter()).map(
        |(name, account)| json!({"team": shown(name), "credits": account.billed, "balance": account.team.credits}),
    );
    let items = world.charges.iter().rev().take(1000).map(|charge| {
        let mut item = json!(charge);
        item["team"] = json!(shown(&charge.team));
        item
    });
    json!({
        "total": world.total, "requests": world.requests.pushed(), "idle": world.is_idle(),
        "teams": teams.collect::<Value>(), "items": items.collect::<Value>(),
    })
}
