//! `firegate quote` and `firegate account explain`: what a call would hold, and where it would go.

use std::io::{self, Read};

use anyhow::{Context as _, Result, anyhow, ensure};
use serde_json::{Map, Value};

use super::Context;
use super::output::{cell, plain, table};
use crate::budget::{KeyRef, Refusal};
use crate::ledger::manage::explain::{self, Candidate};
use crate::ledger::manage::keys;
use crate::proxy::{self, BATCH_LIMIT, Explained, Quote};
use crate::{gateway, pricing};

#[derive(clap::Args)]
pub struct Call {
    /// A billed route
    #[arg(default_value = "/v2/scrape")]
    path: String,
    /// The request's JSON, or - to read it from standard input
    #[arg(default_value = r#"{"url": "https://example.com"}"#)]
    body: String,
    /// The key that would make the call [default: one with every scope and no budget]
    #[arg(long)]
    key: Option<String>,
}

impl Call {
    fn body(&self) -> Result<Map<String, Value>> {
        let text = match self.body.as_str() {
            "-" => {
                io::read_to_string(io::stdin().take(BATCH_LIMIT as u64 + 1)).context("cannot read standard input")?
            }
            text => text.into(),
        };
        ensure!(text.len() <= BATCH_LIMIT, "the body is larger than {} MiB", BATCH_LIMIT >> 20);
        Ok(pricing::parse_body(text.trim_start_matches('\u{feff}').as_bytes())?)
    }

    /// The key's rows and its public id.
    fn caller(&self, context: &Context) -> Result<(KeyRef, String)> {
        let Some(which) = &self.key else { return Ok(Default::default()) };
        let scope = context.read(|db, _| keys::find(db, which))?.scope;
        Ok((KeyRef::of(&scope), scope.public_id.clone()))
    }

    fn explain(&self, context: &Context) -> Result<Explained> {
        let (prices, (key, id)) = (gateway::prices(&context.config)?, self.caller(context)?);
        let route = proxy::billed_route(&self.path).map_err(refused)?;
        let request = proxy::prepare(&context.ledger, &prices, (&key, &id), route, self.body()?);
        let request = context.block_on(request).map_err(refused)?;
        let found = context.read(|db, at| explain::explain(db, &request, at))?;
        Ok(Explained::of(&request.order, found))
    }
}

fn refused(refusal: Refusal) -> anyhow::Error {
    anyhow!(plain(&refusal.text()))
}

pub fn quote(call: &Call, context: &Context) -> Result<()> {
    context.declare_missing()?;
    if call.key.is_none() {
        return context.print(&call.explain(context)?.quote, describe);
    }
    let (prices, (key, id)) = (gateway::prices(&context.config)?, call.caller(context)?);
    let quote = proxy::quote(&context.ledger, &prices, (&key, &id), None, &call.path, call.body()?);
    context.print(&context.block_on(quote).map_err(refused)?, describe)
}

pub fn explain(call: &Call, context: &Context) -> Result<()> {
    context.print(&call.explain(context)?, |Explained { quote, accounts }| {
        let rows = accounts.iter().map(|account| {
            let Candidate { id, chosen, why, score, score_parts: parts, available, .. } = account;
            let [score, budget, rate, load, health] =
                [*score, parts.budget, parts.rate, parts.concurrency, parts.health].map(cell);
            let why = format!("{}{why}", if *chosen { "chosen: " } else { "" });
            [id.clone(), score, budget, rate, load, health, cell(available), why]
        });
        let header = ["account", "score", "budget", "rate", "concurrency", "health", "available", "why"];
        format!("{}\n\n{}", verdict(quote), table(header, rows))
    })
}

fn verdict(quote: &Quote) -> String {
    let hold = cell(quote.max_credits);
    plain(&match (quote.allowed, &quote.error) {
        (true, None) => format!("Allowed, with a hold of {hold}."),
        (true, Some(wait)) => format!("Allowed, with a hold of {hold}, after a wait. {wait}"),
        (false, cause) => format!("Refused. {}", cell(cause)),
    })
}

fn describe(quote: &Quote) -> String {
    let mut parts = vec![verdict(quote)];
    if !quote.breakdown.is_empty() {
        let lines = quote.breakdown.iter().map(|line| [cell(line.credits), line.item.clone()]);
        parts.push(table(["credits", "for"], lines.chain([[cell(quote.max_credits), "in all".into()]])));
    }
    parts.extend(quote.limits.iter().map(|limits| format!("Limits written in: {limits}")));
    parts.extend(quote.forwarded_body.iter().map(|body| format!("Sent as: {}", plain(&body.to_string()))));
    parts.join("\n\n")
}
