//! What the gateway uses while much is open.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use crate::Options;
use crate::gateway::{Gateway, Site};
use crate::load::SCRAPE;
use crate::origins::{Bed, local};
use crate::throughput::AMPLE;

const MB: f64 = 1e6;

pub fn serve(bed: &Bed, routes: Router) -> Result<String> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = bed.runtime.block_on(async { socket.listen(8192) })?;
    let url = local(listener.local_addr()?.port());
    bed.runtime.spawn(async { axum::serve(listener, routes).await });
    Ok(url)
}

/// Makes `count` calls, `at_once` at a time, reading each reply to its end.
fn call(
    bed: &Bed,
    gateway: &Gateway,
    (path, key, body): (&str, &str, &'static str),
    count: usize,
    at_once: usize,
) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let once = async |_| {
        let mut reply = client
            .post(format!("{}{path}", gateway.url))
            .bearer_auth(key)
            .body(body)
            .send()
            .await?
            .error_for_status()?;
        while reply.chunk().await?.is_some() {}
        anyhow::Ok(())
    };
    bed.runtime.block_on(futures_util::stream::iter(0..count).map(once).buffer_unordered(at_once).try_collect())
}

pub fn in_flight(bed: &Bed, _: &Options) -> Result<()> {
    const CALLS: usize = 5000;
    let slow = async || {
        tokio::time::sleep(Duration::from_secs(30)).await;
        Json(json!({ "success": true, "data": { "markdown": "word ".repeat(400), "metadata": { "creditsUsed": 1 } } }))
    };
    let site = Site::new(bed, &serve(bed, Router::new().route("/v2/scrape", post(slow)))?, 1, Value::Null)?;
    let (key, gateway) = (site.key("agent", AMPLE)?, site.serve()?);
    let before = gateway.process.memory("VmRSS")?;
    call(bed, &gateway, ("/v2/scrape", &key, SCRAPE), CALLS, CALLS)?;
    ensure!(gateway.spent()? == CALLS as u64, "the ledger does not match the calls served");
    let each = (gateway.process.memory("VmHWM")? - before) / CALLS as f64 / 1e3;
    println!("\n## 5,000 calls in flight for 30 s each\n\nAll served, in {each:.0} KB each.");
    Ok(())
}

pub fn huge_replies(bed: &Bed, _: &Options) -> Result<()> {
    let site = Site::new(bed, &local(bed.huge), 1, Value::Null)?;
    let (key, gateway) = (site.key("agent", AMPLE)?, site.serve()?);
    let before = gateway.process.memory("VmHWM")? / MB;
    call(bed, &gateway, ("/v2/scrape", &key, SCRAPE), 8, 8)?;
    ensure!(gateway.spent()? == 8, "the ledger does not match the calls served");
    let peak = gateway.process.memory("VmHWM")? / MB;
    println!("\n## Eight 50 MB replies at once\n\n{peak:.0} MB resident at most, from {before:.0} MB at rest.");
    Ok(())
}

pub fn open_jobs(bed: &Bed, _: &Options) -> Result<()> {
    const WATCHED: Duration = Duration::from_secs(20);
    let polls = Arc::new(AtomicU64::new(0));
    let counted = polls.clone();
    let running = async move || {
        counted.fetch_add(1, Ordering::Relaxed);
        Json(json!({ "success": true, "status": "scraping", "completed": 1, "total": 5, "creditsUsed": 1, "data": [] }))
    };
    // A Standard plan, which allows 25,000 polls a minute.
    let plan = async || Json(json!({ "data": { "remainingCredits": AMPLE, "planCredits": 100_000 } }));
    let routes = Router::new()
        .route("/v2/crawl", post(async || Json(json!({ "success": true, "id": uuid::Uuid::now_v7().to_string() }))))
        .route("/v2/crawl/{id}", get(running))
        .route("/v2/team/credit-usage", get(plan));
    let site = Site::new(bed, &serve(bed, routes)?, 1, Value::Null)?;
    let (key, gateway) = (site.key("agent", AMPLE)?, site.serve()?);
    call(bed, &gateway, ("/v2/crawl", &key, r#"{"url":"https://example.com","limit":5}"#), 10_000, 64)?;
    std::thread::sleep(Duration::from_secs(6));
    let (cpu, before) = (gateway.process.cpu()?, polls.load(Ordering::Relaxed));
    std::thread::sleep(WATCHED);
    let share = gateway.process.cpu()?.saturating_sub(cpu).div_duration_f64(WATCHED) * 100.0;
    let rate = (polls.load(Ordering::Relaxed) - before) * 60 / WATCHED.as_secs();
    println!("\n## 10,000 open jobs\n\n{rate} polls a minute where the plan allows 25,000, on {share:.1}% of a core.");
    Ok(())
}
