//! Every other route and command, on small inputs and large.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use firegate::ledger::upkeep::{Cast, fill};
use firegate::simulator::Simulator;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, client::IntoClientRequest};

use crate::Options;
use crate::figures::{milliseconds, table};
use crate::gateway::{Gateway, Site, send};
use crate::load::{Contender, SCRAPES, race};
use crate::origins::{Bed, local};
use crate::throughput::AMPLE;

const ADMIN_CALLS: [&str; 12] = [
    "/v2/admin/firecrawl/overview",
    "/v2/admin/firecrawl/accounts",
    "/v2/admin/firecrawl/jobs",
    "/v2/admin/firecrawl/logs",
    "/v2/admin/firecrawl/logs?key=key-5",
    "/v2/admin/firecrawl/logs?host=nowhere.example",
    "/admin/keys?limit=50",
    "/admin/keys",
    "/admin/keys/key-5",
    "/admin/usage",
    "/admin/alerts",
    "/metrics",
];

const COMMANDS: [&str; 11] = [
    "key show key-5",
    "key update key-5 --rpm 100000",
    "key rotate key-5",
    "account show team-0",
    "job list",
    "requests",
    "usage --by endpoint",
    "check",
    "key list",
    "usage",
    "ledger verify",
];

/// The gateway's part of routes whose work grows with their input. The origin reads what it is sent and no more.
pub fn routes(bed: &Bed, options: &Options) -> Result<()> {
    let reply = |body: Value| axum::routing::post(async move |_: bytes::Bytes| axum::Json(body));
    let routes = axum::Router::new()
        .route("/v2/batch/scrape", reply(json!({ "success": true, "id": "batch" })))
        .route("/v2/parse", reply(json!({ "success": true, "data": { "metadata": { "creditsUsed": 1 } } })))
        .layer(axum::extract::DefaultBodyLimit::disable());
    let site = Site::new(bed, &crate::memory::serve(bed, routes)?, 1, Value::Null)?;
    let (key, gateway) = (site.key("agent", 100 * AMPLE)?, site.serve()?);
    let batch = |urls: usize| json!({ "urls": (0..urls).map(|n| format!("https://site-{}.example.com/page/{n}", n % 97)).collect::<Value>() });
    let post =
        |path: &str, body: String| milliseconds(options.rounds, || send(gateway.post(path, &key).body(body.clone())));
    let parse = |size: usize| {
        let head = b"--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.pdf\"\r\n\r\n";
        let file: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..0x2d)).take(size).collect();
        let form = bytes::Bytes::from([head, &file[..], b"\r\n--b--\r\n"].concat());
        let upload = || gateway.post("/v2/parse", &key).header("content-type", "multipart/form-data; boundary=b");
        milliseconds(options.rounds, || send(upload().body(form.clone())))
    };
    let quote = |urls| post("/gateway/quote", json!({ "path": "/v2/batch/scrape", "body": batch(urls) }).to_string());

    table("Other routes", &["", "Usual", "Ten times that", "Ratio"]);
    let row = |name: &str, usual: usize, time: &dyn Fn(usize) -> Result<f64>| {
        let (small, large) = (time(usual)?, time(10 * usual)?);
        println!("| {name} | {small:.1} ms | {large:.1} ms | {:.1} |", large / small);
        anyhow::Ok(())
    };
    row("Batch of 10,000 URLs", 10_000, &|urls| post("/v2/batch/scrape", batch(urls).to_string()))?;
    row("Quote for 10 URLs", 10, &quote)?;
    row("Quote for 10,000 URLs", 10_000, &quote)?;
    row("Parse of 5 MiB", 5 << 20, &parse)?;

    let simulator = Simulator::start(([127, 0, 0, 1], 0).into(), Default::default())?;
    let site = Site::new(bed, &simulator.url(), 1, Value::Null)?;
    let (key, gateway) = (site.key("agent", AMPLE)?, site.serve()?);
    row("Watcher of 100 pages, the simulator's time included", 100, &|pages| {
        let started: Value =
            serde_json::from_slice(&send(gateway.post("/v2/batch/scrape", &key).json(&batch(pages)))?)?;
        let id = started["id"].as_str().context("no id")?;
        simulator.finish(id);
        send(gateway.get(&format!("/v2/batch/scrape/{id}?limit=1"), &key))?;
        milliseconds(options.rounds, || watch(&gateway, &key, id, pages))
    })
}

fn watch(gateway: &Gateway, key: &str, id: &str, pages: usize) -> Result<()> {
    let mut request = format!("{}/v2/batch/scrape/{id}", gateway.url.replace("http", "ws")).into_client_request()?;
    request.headers_mut().insert("authorization", format!("Bearer {key}").parse()?);
    let (mut socket, mut documents) = (tungstenite::connect(request)?.0, 0);
    while let tungstenite::Message::Text(text) = socket.read()? {
        documents += usize::from(text.starts_with(r#"{"type":"document""#));
    }
    ensure!(documents == pages, "the watcher gave {documents} of {pages} documents");
    Ok(())
}

pub fn large_ledger(bed: &Bed, options: &Options) -> Result<()> {
    let build = |keys: usize, accounts: usize, entries: u64| {
        let site = Site::new(bed, &local(bed.short), accounts, Value::Null)?;
        site.cli(&["account", "list"])?;
        let ledger = site.ledger()?;
        let tokens = bed.runtime.block_on(async {
            let (cast, tokens) = Cast::create(&ledger, keys, 0).await?;
            let cast = Cast { accounts: (0..accounts).map(|n| format!("team-{n}")).collect(), ..cast };
            fill(&ledger, &cast, entries, 30).await.map(|()| tokens)
        });
        ledger.close();
        anyhow::Ok((site, tokens?))
    };
    let ((small, few), (large, many)) = (build(10, 1, 0)?, build(10_000, 100, options.entries)?);
    let title = format!("10,000 keys, 100 accounts and {} entries", options.entries);

    table(&format!("Commands, with {title}"), &["", "Empty", "Large", "Ratio"]);
    let row = |name: &str, times: [Result<f64>; 2]| {
        let [small, large] = times;
        let (small, large) = (small?, large?);
        println!("| {name} | {small:.1} ms | {large:.1} ms | {:.1} |", large / small);
        anyhow::Ok(())
    };
    let ready = |site: &Site| {
        let times = (0..options.rounds).map(|_| {
            let started = std::time::Instant::now();
            site.serve().map(|gateway| gateway.ready_at.duration_since(started).as_secs_f64() * 1e3)
        });
        Ok(crate::figures::median(&times.collect::<Result<Vec<_>>>()?))
    };
    row("start-up to ready", [&small, &large].map(ready))?;
    for command in COMMANDS.into_iter().chain(["requests --csv"]) {
        let rounds = if command.contains("verify") || command.contains("csv") { 1 } else { options.rounds };
        let args: Vec<_> = command.split(' ').collect();
        row(&format!("`{command}`"), [&small, &large].map(|site| milliseconds(rounds, || site.cli(&args))))?;
    }
    let (small, large) = (small.serve()?, large.serve()?);
    for path in ADMIN_CALLS {
        row(
            &format!("`GET {path}`"),
            [&small, &large].map(|gateway| milliseconds(options.rounds, || gateway.admin(path))),
        )?;
    }

    let dashboard = || {
        large.admin(ADMIN_CALLS[0])?;
        std::thread::sleep(Duration::from_secs(options.seconds.min(5)));
        Ok(())
    };
    // The commands above have rotated the sixth key.
    let contenders = [
        Contender::gateway("one key, empty ledger", &small, &few[..1]),
        Contender::gateway("every key, large ledger", &large, &many[6..]),
        Contender {
            beside: Some(&dashboard),
            ..Contender::gateway("the same, with the overview open", &large, &many[6..])
        },
    ];
    race(
        bed,
        options,
        &format!("Scrapes, with {title}"),
        SCRAPES,
        &contenders,
        &["one key, empty ledger", "every key, large ledger"],
    )
}
