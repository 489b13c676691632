//! `firegate demo`: the whole gateway against the simulator, and an agent that runs away.

mod fleet;
mod trickle;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::output::{self, say};
use super::serve;
use crate::config::Source;
use crate::ledger::Actor;
use crate::ledger::manage::keys;
use crate::server::Server;
use crate::simulator::{Options, Simulator};
use crate::telemetry::logs;

const RETRIES: usize = 300;
const PRODUCTION_PAGES: usize = 10;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Stop after the story, rather than keep serving
    #[arg(long)]
    exit: bool,
    #[command(flatten)]
    addresses: serve::Args,
}

/// What happened, as counted.
#[derive(Serialize)]
struct Story {
    research_served: usize,
    research_refused: usize,
    refusal: String,
    production_served: usize,
    billed_by_firecrawl: u64,
    real_key_seen_by_agents: bool,
    virtual_keys_seen_by_firecrawl: bool,
}

/// Of the operator's own settings only the addresses count, so the demo can't touch a real ledger or account.
pub fn run(args: &Args, theirs: Source, json: bool) -> Result<()> {
    let simulator = Simulator::start((Ipv4Addr::LOCALHOST, 0).into(), Options::default())?;
    let (folder, real_key, admin_token) =
        (tempfile::tempdir()?, format!("fc-{}", uuid::Uuid::now_v7().simple()), crate::seal::random_token());
    fleet::add_teams(&simulator, &real_key);
    let password = crate::seal::random_token();
    let theirs = theirs.load()?.settings;
    let place = |wanted: SocketAddr| {
        let is_free = !args.exit && TcpListener::bind(wanted).is_ok();
        if is_free { wanted.to_string() } else { "127.0.0.1:0".into() }
    };
    let source = Source::with_env(None, [("FIRECRAWL_UPSTREAM_API_KEY", &real_key), ("ADMIN_TOKEN", &admin_token)])
        .set("database", &folder.path().join("demo.sqlite").to_string_lossy())
        .set("upstream.url", &simulator.url().to_string())
        .set("proxy.listen", &place(theirs.proxy.listen))
        .set("admin.listen", &place(theirs.admin.listen))
        .set("admin.allow_remote", &theirs.admin.allow_remote.to_string())
        .set("admin.bootstrap_token", &password)
        .set("jobs.poll_interval_ms", "1000")
        .set("log.level", "error");
    let source = args.addresses.settings().fold(source, |source, (setting, value)| source.set(setting, value));
    let config = source.load()?;
    let _logs = logs::init(&config.settings.log, &config.settings.otel)?;
    let mut server = Server::start(source, config)?;

    let shown = server.background.block_on(async {
        let create = async |name: &str, daily: u64| {
            let input = serde_json::from_value(json!({ "name": name, "daily_credits": daily }))?;
            anyhow::Ok(
                server.gateway.ledger.write(move |books| keys::create(books, &input, &Actor::named("demo"))).await?.key,
            )
        };
        let agents = [create("research-agent", 50).await?, create("production-agent", 500).await?];
        let story = play(&server.proxy_url, &agents, &simulator, &real_key).await?;
        output::print(json, &story, tell)?;
        ensure!(story.billed_by_firecrawl == 50 + PRODUCTION_PAGES as u64, "the demo did not go as it should");
        if !args.exit {
            let tokens = fleet::create(&server.gateway).await?;
            trickle::start(&server.proxy_url, tokens, &agents[0]).await?;
            set_password(&server.admin_url, &password).await?;
            say(invitation(&server, &agents[1], &admin_token, &password))?;
        }
        Ok(())
    });
    if shown.is_ok() && !args.exit {
        server.wait();
    }
    server.stop();
    shown
}

async fn play(
    gateway: &str,
    [research, production]: &[String; 2],
    simulator: &Simulator,
    real_key: &str,
) -> Result<Story> {
    let client = client()?;
    let scrape = async |key: &str, url: String| {
        let reply =
            client.post(format!("{gateway}/v2/scrape")).bearer_auth(key).json(&json!({ "url": url })).send().await?;
        let (status, headers) = (reply.status().as_u16(), format!("{:?}", reply.headers()));
        anyhow::Ok((status, reply.json::<Value>().await?, headers))
    };
    let mut looped = Vec::new();
    for _ in 0..RETRIES {
        looped.push(scrape(research, "https://papers.example.org/survey".into()).await?);
    }
    let mut worked = Vec::new();
    for page in 0..PRODUCTION_PAGES {
        worked.push(scrape(production, format!("https://docs.example.com/guide/{page}")).await?);
    }
    let count = |replies: &[(u16, Value, String)], status| replies.iter().filter(|reply| reply.0 == status).count();
    Ok(Story {
        research_served: count(&looped, 200),
        research_refused: count(&looped, 402),
        refusal: looped[RETRIES - 1].1["error"].as_str().unwrap_or_default().into(),
        production_served: count(&worked, 200),
        billed_by_firecrawl: simulator.bill().total,
        real_key_seen_by_agents: format!("{looped:?}{worked:?}").contains(real_key),
        virtual_keys_seen_by_firecrawl: format!("{:?}", simulator.requests()).contains("fg_"),
    })
}

fn tell(story: &Story) -> String {
    let Story { research_served, research_refused, refusal, production_served, billed_by_firecrawl, .. } = story;
    let seen = |seen: bool| if seen { "YES" } else { "no" };
    format!(
        "Two agents share one simulated Firecrawl account, each through its own key.

research-agent (50 credits a day) falls into a retry loop: {RETRIES} scrapes of one page.
  {research_served} were served. {research_refused} were cut off with 402:
  \"{refusal}\"

production-agent (500 credits a day) carries on with the same account.
  {production_served} of {PRODUCTION_PAGES} scrapes were served.

Firecrawl billed {billed_by_firecrawl} credits; unguarded, it would have billed {}.
Did an agent see the real key? {}. Did Firecrawl see an agent's key? {}.",
        RETRIES + PRODUCTION_PAGES,
        seen(story.real_key_seen_by_agents),
        seen(story.virtual_keys_seen_by_firecrawl),
    )
}

fn client() -> Result<reqwest::Client> {
    Ok(crate::tls::http_client(None)?.no_proxy().build()?)
}

/// The dashboard is locked as any other is, by a password that only the printed link holds.
async fn set_password(admin_url: &str, password: &str) -> Result<()> {
    let setup = client()?.post(format!("{admin_url}/api/dashboard-auth/password/setup"));
    setup.json(&json!({ "password": password, "bootstrapToken": password })).send().await?.error_for_status()?;
    Ok(())
}

fn invitation(server: &Server, key: &str, admin_token: &str, password: &str) -> String {
    let Server { proxy_url, admin_url, .. } = server;
    format!(
        "
The gateway keeps running until you press Ctrl-C. Nothing is kept afterwards.
It has been given more agents and accounts, an invented history, and a trickle of live calls.

Dashboard: {admin_url}/#password={password}

Scrape as production-agent:
  curl {proxy_url}/v2/scrape -H 'Authorization: Bearer {key}' -d '{{\"url\": \"https://example.com\"}}'

See the ledger:
  curl {admin_url}/admin/usage -H 'Authorization: Bearer {admin_token}'"
    )
}
