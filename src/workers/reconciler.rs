//! Polls the jobs that no client is polling, and sends the cancels that the gateway has decided on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use http::Method;
use tokio::task::JoinSet;

use crate::budget::{Book, Job, ScopeId, Sighting};
use crate::firecrawl::Bucket;
use crate::firecrawl::{Edits, Meter, Route, Verdict, judge};
use crate::gateway::Gateway;
use crate::ledger::{Poll, Task, jobs, scopes};
use crate::pool::{Plan, Signal};

/// Jobs are claimed this often, and at most [`ROUND_SIZE`] at a time, which bounds the work at 50 polls a second.
const ROUND: Duration = Duration::from_millis(200);
const ROUND_SIZE: usize = 10;
/// The share of an account's polls that the reconciler takes, leaving the rest to clients.
const SHARE: f64 = 0.4;
/// Gives a job's totals and none of its documents.
const TOTALS_ONLY: &str = "?skip=1000000000&limit=1";
const TIMEOUT: Duration = Duration::from_secs(12);

pub async fn run(gateway: Arc<Gateway>) {
    let at_once = gateway.settings().jobs.concurrency;
    let places = Arc::new(tokio::sync::Semaphore::new(at_once));
    let mut running = JoinSet::new();
    // When each account may be polled again.
    let mut rests: HashMap<ScopeId, Instant> = HashMap::default();
    loop {
        tokio::time::sleep(ROUND).await;
        let now = Instant::now();
        while let Some(finished) = running.try_join_next() {
            if let Ok(Some((account, wait))) = finished {
                rests.insert(account, now + wait);
            }
        }
        rests.retain(|_, until| *until > now);
        let room = ROUND_SIZE.saturating_sub(running.len().saturating_sub(at_once));
        let claimed = gateway.ledger.claim(Task::Job, room, rests.keys().copied().collect()).await;
        if claimed.is_empty() {
            continue;
        }
        let read = gateway.ledger.read(move |db| {
            let jobs = jobs::by_ids(db, &claimed)?;
            Ok((scopes::books(db, &jobs.iter().map(|job| job.account).collect::<Vec<_>>())?, jobs))
        });
        let Ok((accounts, jobs)) = read.await else { continue };
        for job in jobs {
            let Some(account) = accounts.iter().find(|book| book.scope.id == job.account).cloned() else { continue };
            // With no sign of the plan, the smallest one's limit is the only safe one.
            let plan =
                account.offer(0, Default::default()).and_then(|offer| offer.likely_plan()).unwrap_or(Plan::ALL[0]);
            *rests.entry(job.account).or_insert(now) +=
                Duration::from_secs_f64(60.0 / (f64::from(plan.status_rpm) * SHARE));
            let (gateway, places) = (gateway.clone(), places.clone());
            running.spawn(async move {
                let _place = places.acquire().await;
                attend(&gateway, &job, &account).await.map(|wait| (job.account, wait))
            });
        }
    }
}

/// Sends a job's next poll or cancel and books what it showed. Gives the wait, if the account was told to slow down.
async fn attend(gateway: &Gateway, job: &Job, account: &Book) -> Option<Duration> {
    let asked = tokio::time::timeout(TIMEOUT, ask(gateway, job, account)).await;
    let (sighting, wait) = asked.map_err(anyhow::Error::from).flatten().unwrap_or_else(|error| {
        tracing::debug!(job = job.upstream_id, "a poll failed: {error:#}");
        (Sighting::Silent, None)
    });
    let _ = gateway.ledger.sight(Poll::of(job, sighting)).await;
    wait
}

async fn ask(gateway: &Gateway, job: &Job, account: &Book) -> anyhow::Result<(Sighting, Option<Duration>)> {
    let both = account.scope.account().zip(account.state.standing.as_ref());
    let credential =
        both.and_then(|(account, standing)| standing.credential_of_job(account, job.credential, gateway.ledger.now()));
    let credential = credential.ok_or_else(|| anyhow::anyhow!("its account has no credential left"))?;
    let (is_cancel, mut path) = (job.wants_cancel(), Route::of_job(job.endpoint, job.version, &job.upstream_id));
    if !is_cancel && job.endpoint.has_pages() {
        path += TOTALS_ONLY;
    }
    let method = if is_cancel { Method::DELETE } else { Method::GET };
    let mut reply = gateway.upstream.send(method, &path, &gateway.upstream.bearer(credential)?).await?;
    let status = reply.status().as_u16();
    let (mut meter, mut pieces, mut start) =
        (Meter::new(job.endpoint.status_shape(), Edits::default()), Vec::new(), None);
    while let Some(chunk) = reply.chunk().await.map_err(reqwest::Error::without_url)? {
        start.get_or_insert_with(|| chunk.clone());
        meter.push(chunk, &mut pieces);
        pieces.clear();
    }
    let retry_after = reply.headers().get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok());
    let mut wait = None;
    match (status >= 400).then(|| judge(job.endpoint, status, retry_after, &start.unwrap_or_default())) {
        Some(Verdict::RateLimited { wait_ms }) => wait = Some(Duration::from_millis(wait_ms)),
        Some(Verdict::BadCredential) => {
            let (account, credential) = (job.account, credential.fingerprint);
            gateway
                .ledger
                .write(move |books| books.signal(account, credential, Bucket::Scrape, Signal::BadCredential))
                .await?;
        }
        _ => {}
    }
    Ok((Sighting::of(job.endpoint, is_cancel, status, &meter.finish(&mut pieces)), wait))
}
