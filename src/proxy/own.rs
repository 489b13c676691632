//! Firecrawl's team-wide routes, answered for the calling key.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::{Value, json};

use super::Proxy;
use super::caller::Known;
use crate::budget::{Day, Job, Refusal, Window};
use crate::clock::{self, Millis};
use crate::credits::Credits;
use crate::firecrawl::{Endpoint, Version, View};
use crate::ledger::{jobs, reports};
use crate::pool::Plan;

/// Clients need a number, and some keep it in 32 bits, even as tokens.
const NO_LIMIT: Credits = 100_000_000;
const TOKENS_PER_CREDIT: Credits = 15;
/// Shown for a key with no limit of its own. Some clients size their worker pools by it.
const USUAL_CONCURRENCY: u32 = 50;
const LISTED_AGENTS: u32 = 100;
/// As a difference of `yyyymm` numbers.
const A_YEAR: i64 = 100;

impl Proxy {
    pub(super) async fn own(&self, known: &Known, view: View, version: Version) -> Result<Value, Refusal> {
        let (ledger, own) = (&self.gateway.ledger, &known.chain[0]);
        let key = own.scope.id;
        let running = own.state.calls + own.state.jobs;
        let most =
            known.chain.iter().filter_map(|book| book.scope.key()?.max_concurrency).min().unwrap_or(USUAL_CONCURRENCY);
        let open = async |endpoint| {
            let open = ledger.read(move |db| jobs::open_of_key(db, key)).await?;
            Ok::<_, Refusal>(open.into_iter().filter(move |job| job.endpoint == endpoint && job.cancel.is_none()))
        };
        Ok(match view {
            View::Credits => self.usage(known, version, ("Credits", 1)),
            View::Tokens => self.usage(known, version, ("Tokens", TOKENS_PER_CREDIT)),
            View::CreditHistory => self.history(known, ("creditsUsed", 1)).await?,
            View::TokenHistory => self.history(known, ("tokensUsed", TOKENS_PER_CREDIT)).await?,
            View::Concurrency => json!({ "success": true, "concurrency": running, "maxConcurrency": most }),
            View::Queue => json!({
                "success": true, "jobsInQueue": running, "activeJobsInQueue": running, "waitingJobsInQueue": 0,
                "maxConcurrency": most, "mostRecentSuccess": null,
            }),
            View::Crawls => {
                // The ledger keeps a target's host, and no more of a request.
                let crawl = |job: Job| {
                    let url = format!("https://{}", job.host.unwrap_or_default());
                    json!({
                        "id": job.upstream_id, "teamId": own.scope.public_id, "url": url,
                        "created_at": time(job.created_at), "options": {},
                    })
                };
                json!({ "success": true, "crawls": open(Endpoint::Crawl).await?.map(crawl).collect::<Vec<_>>() })
            }
            View::Browsers => {
                let session = |job: Job| {
                    json!({
                        "id": job.upstream_id, "status": "active", "cdpUrl": "", "liveViewUrl": "", "streamWebView": false,
                        "createdAt": time(job.created_at), "lastActivity": time(job.changed_at),
                    })
                };
                json!({ "success": true, "sessions": open(Endpoint::Browser).await?.map(session).collect::<Vec<_>>() })
            }
            View::Agents => {
                let agent = |job: &Job| {
                    let status = match job.status.as_str() {
                        "completed" => "completed",
                        _ if job.is_open() => "processing",
                        _ => "failed",
                    };
                    json!({
                        "id": job.upstream_id, "status": status, "createdAt": time(job.created_at),
                        "threadId": job.thread_id, "targetHint": job.host.as_deref().unwrap_or_default(),
                        "origin": "api", "settings": { "hidden": false, "starred": false },
                    })
                };
                let recent =
                    ledger.read(move |db| jobs::recent_of_key(db, key, Endpoint::Agent, LISTED_AGENTS)).await?;
                json!({ "success": true, "agents": recent.iter().map(agent).collect::<Vec<_>>() })
            }
        })
    }

    /// The tightest budget above the key stands in for the team's plan.
    fn usage(&self, known: &Known, version: Version, (unit, scale): (&str, Credits)) -> Value {
        let (calendar, now) = (&self.gateway.ledger.rules().calendar, self.gateway.ledger.now());
        let today = calendar.day(now);
        let windows = known.chain.iter().flat_map(|book| book.limited(now, today));
        let tightest =
            windows.map(|(window, limit, tally)| (limit.saturating_sub(tally.spent + tally.held), limit, window));
        let (left, limit, window) =
            tightest.min_by_key(|tightest| tightest.0).unwrap_or((NO_LIMIT, NO_LIMIT, Window::Lifetime));
        let (start, end) = (calendar.starts_at(window, today).map(time), calendar.resets_at(window, today).map(time));
        let names = match version {
            Version::V2 => [
                format!("remaining{unit}"),
                format!("plan{unit}"),
                "billingPeriodStart".into(),
                "billingPeriodEnd".into(),
            ],
            Version::V1 => [
                format!("remaining_{unit}"),
                format!("plan_{unit}"),
                "billing_period_start".into(),
                "billing_period_end".into(),
            ]
            .map(|name| name.to_lowercase()),
        };
        let shown = |credits: Credits| json!(credits.min(NO_LIMIT) * scale);
        let data: Value = names.into_iter().zip([shown(left), shown(limit), json!(start), json!(end)]).collect();
        // The Go and Java clients read the figures at the top level.
        let mut reply = data.clone();
        (reply["success"], reply["data"]) = (true.into(), data);
        reply
    }

    async fn history(&self, known: &Known, (field, scale): (&str, Credits)) -> Result<Value, Refusal> {
        let (ledger, own) = (&self.gateway.ledger, &known.chain[0]);
        let calendar = &ledger.rules().calendar;
        let today = calendar.day(ledger.now());
        let opened = calendar.day(own.scope.created_at);
        let (first, this) = (Window::Monthly.period(opened), Window::Monthly.period(today));
        let mut months = BTreeMap::new();
        if first < this {
            // These sheets name every key, so a loop over this route is slowed like one over a poll.
            let delay = known.caller.pace.lock().delay(Some(Plan::ALL[0]), Instant::now());
            tokio::time::sleep(delay).await;
            months = reports::months_of_key(ledger, &known.caller.key, first.max(this - A_YEAR)..=this - 1).await?;
        }
        months.insert(this, own.state.balances.tally(Window::Monthly, today).spent as i64);
        let period = |(month, spent): (i64, i64)| {
            let day = Day(month * 100 + 1);
            let end = calendar.resets_at(Window::Monthly, day).filter(|_| month != this);
            json!({
                "startDate": calendar.starts_at(Window::Monthly, day).map(time), "endDate": end.map(time),
                "apiKey": own.scope.name, field: spent.max(0) as Credits * scale,
            })
        };
        Ok(json!({ "success": true, "periods": months.into_iter().map(period).collect::<Vec<_>>() }))
    }
}

fn time(at: Millis) -> String {
    format!("{:.3}", clock::timestamp(at))
}
