//! The invented company that the demo's dashboard opens on: its accounts, its agents and their past.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Value, json};

use crate::gateway::Gateway;
use crate::ledger::manage::{accounts, groups, keys, parse};
use crate::ledger::upkeep::{Cast, fill};
use crate::ledger::{Actor, Books};
use crate::pool::Plan;
use crate::simulator::{Simulator, Team};

const DAYS: u32 = 10;
const ENTRIES: u64 = 50_000;

/// An id, a name, the plan, its credits, and those that are left.
const TEAMS: [(&str, &str, &str, i64, i64); 2] =
    [("production", "Production", "growth", 500_000, 212_400), ("labs", "Labs", "standard", 100_000, 41_750)];

/// Tokens, by the name of their key.
pub type Tokens = HashMap<String, String>;

fn upstream_key(team: &str) -> String {
    format!("fc-simulated-{team}")
}

/// The busiest come first.
fn agents() -> [Value; 6] {
    [
        json!({ "name": "docs-indexer", "daily_credits": 10_000, "monthly_credits": 250_000 }),
        json!({ "name": "support-copilot", "daily_credits": 4_500, "cache": true }),
        json!({ "name": "orchestrator", "daily_credits": 4_000, "can_delegate": true }),
        json!({ "name": "lead-enrichment", "daily_credits": 3_000, "group": "growth" }),
        json!({ "name": "price-watch", "daily_credits": 2_000, "group": "growth", "allow": ["scrape", "map"] }),
        json!({ "name": "nightly-sync", "daily_credits": 4_000, "breaker": { "max_repeats": 10 } }),
    ]
}

/// Each has about the same share of its plan left, so that all get calls.
pub fn add_teams(simulator: &Simulator, story_key: &str) {
    let add = |id: &str, key: &str, plan_credits: i64, credits| {
        let concurrency = Plan::with_credits(plan_credits.unsigned_abs()).concurrency as usize;
        let mut team = Team::new(id).key(key).concurrency(concurrency);
        (team.plan_credits, team.credits) = (plan_credits, credits);
        simulator.add_team(team);
    };
    add("default", story_key, 5_000, 2_150);
    for (id, _, _, plan_credits, credits) in TEAMS {
        add(id, &upstream_key(id), plan_credits, credits);
    }
}

pub async fn create(gateway: &Gateway) -> Result<Tokens> {
    let (ledger, keyring) = (&gateway.ledger, gateway.keyring.clone());
    let actor = || Actor::named("demo");
    let created = ledger.write(move |books| {
        for (id, name, plan, ..) in TEAMS {
            accounts::create(books, &parse(json!({ "id": id, "team_label": name, "plan_type": plan }))?, &actor())?;
        }
        groups::create(books, &parse(json!({ "name": "growth", "daily_credits": 4_000 }))?, &actor())?;
        agents().into_iter().map(|agent| keys::create(books, &parse(agent)?, &actor())).collect::<Result<Vec<_>, _>>()
    });
    let created = created.await?;
    let keys = created.iter().map(|key| key.id.clone()).collect();
    fill(ledger, &Cast { keys, accounts: TEAMS.map(|team| team.0.into()).into() }, ENTRIES, DAYS).await?;

    // Credentials come after the history, so that the first balance to be read already accounts for it.
    let add_credentials = move |books: &mut Books| {
        TEAMS.into_iter().try_for_each(|(id, ..)| {
            let credential = parse(json!({ "api_key": upstream_key(id) }))?;
            accounts::add_credential(books, id, &credential, &keyring, &actor()).map(drop)
        })
    };
    ledger.write(add_credentials).await?;
    Ok(created.into_iter().map(|key| (key.name, key.key)).collect())
}
