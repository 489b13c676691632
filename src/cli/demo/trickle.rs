//! The demo's live traffic: one call at a time, through the real proxy.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::fleet::Tokens;

const PAUSE: Duration = Duration::from_secs(3);
/// A crawl starts this often, and lasts about as long.
const TURNS_PER_CRAWL: u64 = 200;
/// More than the breaker of `nightly-sync` lets through.
const LOOPED_CALLS: usize = 14;
const SUB_AGENTS: [&str; 2] = ["paper-reader", "fact-checker"];

struct Agents {
    client: reqwest::Client,
    gateway: String,
    tokens: Tokens,
}

/// Plays what the dashboard should open on, then leaves the rest running. `spent` is a key with no budget left.
pub async fn start(gateway: &str, mut tokens: Tokens, spent: &str) -> Result<()> {
    tokens.insert("research-agent".into(), spent.into());
    let mut agents = Agents { client: super::client()?, gateway: gateway.into(), tokens };
    for name in SUB_AGENTS {
        let child = json!({ "name": name, "lifetime_credits": 2_000 });
        let minted = agents.call("orchestrator", "/gateway/keys", child).await?;
        agents.tokens.insert(name.into(), minted["key"].as_str().context("no child key was minted")?.into());
    }
    for _ in 0..LOOPED_CALLS {
        agents.call("nightly-sync", "/v2/scrape", json!({ "url": "https://stripe.com/changelog" })).await?;
    }
    let filings: Vec<_> = (1..=12).map(|number| format!("https://www.sec.gov/filings/{number}")).collect();
    agents.call("lead-enrichment", "/v2/batch/scrape", json!({ "urls": filings })).await?;
    agents.take_turn(0).await?;
    tokio::spawn(async move {
        for turn in 1.. {
            tokio::time::sleep(PAUSE).await;
            // The operator may revoke a key or pause an account. Whatever comes of a call, the next one follows.
            let _ = agents.take_turn(turn).await;
        }
    });
    Ok(())
}

impl Agents {
    async fn call(&self, agent: &str, path: &str, body: Value) -> Result<Value> {
        let tag = match agent {
            "docs-indexer" => "docs-index",
            "support-copilot" => "support",
            "lead-enrichment" | "price-watch" => agent,
            _ => "research",
        };
        let request = self.client.post(format!("{}{path}", self.gateway)).bearer_auth(&self.tokens[agent]);
        Ok(request.header("x-firegate-tag", tag).json(&body).send().await?.json().await?)
    }

    async fn take_turn(&self, turn: u64) -> Result<Value> {
        let scrape = |agent, page: &str| {
            let url = format!("https://{page}/{turn}?delay_ms={}", fastrand::u32(250..1_500));
            (agent, "/v2/scrape", json!({ "url": url }))
        };
        let (agent, path, body) = match turn % 10 {
            _ if turn.is_multiple_of(TURNS_PER_CRAWL) => {
                let url = "https://kubernetes.io/?site=60&delay_ms=10000";
                (
                    "docs-indexer",
                    "/v2/crawl",
                    json!({ "url": url, "limit": 60, "maxConcurrency": 1, "scrapeOptions": { "parsers": [] } }),
                )
            }
            1 | 6 => ("support-copilot", "/v2/scrape", json!({ "url": "https://docs.python.org/3/faq" })),
            2 => ("lead-enrichment", "/v2/search", json!({ "query": "logistics start-ups", "limit": 5 })),
            3 => scrape(SUB_AGENTS[0], "arxiv.org/abs"),
            4 | 9 => scrape("research-agent", "papers.example.org/survey"),
            5 => scrape("price-watch", "shop.example.com/item"),
            7 => scrape(SUB_AGENTS[1], "en.wikipedia.org/wiki"),
            _ => scrape("docs-indexer", "developer.mozilla.org/docs"),
        };
        self.call(agent, path, body).await
    }
}
