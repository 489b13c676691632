//! `firegate key …` and `firegate demo-seed`.

use anyhow::Result;
use serde_json::json;

use super::Context;
use super::output::{cell, note, table, window};
use crate::ledger::manage::RaiseInput;
use crate::ledger::manage::keys::{self, CreatedKey, FreezeInput, KeyFilter, KeyInput, KeyList, RotateInput};
use crate::ledger::{Error, manage};

#[derive(clap::Args)]
pub struct Which {
    /// The key's id or name
    key: String,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a key, and show its token this once
    Create {
        name: String,
        #[command(flatten)]
        input: KeyInput,
    },
    /// List keys, each budget as spent+held/limit
    List(KeyFilter),
    /// Show a key's settings and balances
    Show(Which),
    /// Change a key's settings; the value `none` clears one
    Update {
        #[command(flatten)]
        which: Which,
        /// A new name
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        input: KeyInput,
    },
    /// Give a key a new token, keeping its id and balances
    Rotate {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        input: RotateInput,
    },
    /// End a key and its children for good
    Revoke(Which),
    /// Stop a key and its children, and cancel their jobs
    Freeze {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        input: FreezeInput,
    },
    /// Lift a freeze, the operator's or the breaker's
    Unfreeze(Which),
    /// Add credits to a key's budget for a while
    Raise {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        input: RaiseInput,
    },
}

pub fn run(command: Command, context: &Context) -> Result<()> {
    if matches!(&command, Command::Create { input, .. } | Command::Update { input, .. } if input.accounts.is_some()) {
        context.declare_missing()?;
    }
    let view = match command {
        Command::Create { name, input } => {
            let input = KeyInput { name: Some(name), ..input };
            return reveal(context, &context.write(move |books, actor| keys::create(books, &input, actor))?);
        }
        Command::Rotate { which, input } => {
            return reveal(
                context,
                &context.write(move |books, actor| keys::rotate(books, &which.key, &input, actor))?,
            );
        }
        Command::List(filter) => return list(context, &filter),
        Command::Show(which) => context.read(|db, at| keys::show(db, &which.key, at)),
        Command::Update { which, name, input } => {
            context.write(move |books, actor| keys::update(books, &which.key, &KeyInput { name, ..input }, actor))
        }
        Command::Revoke(which) => context.write(move |books, actor| keys::revoke(books, &which.key, actor)),
        Command::Freeze { which, input } => {
            context.write(move |books, actor| keys::freeze(books, &which.key, &input, actor))
        }
        Command::Unfreeze(which) => context.write(move |books, actor| keys::unfreeze(books, &which.key, actor)),
        Command::Raise { which, input } => {
            context.write(move |books, actor| keys::raise(books, &which.key, &input, actor))
        }
    };
    context.show(&view?)
}

fn reveal(context: &Context, created: &CreatedKey) -> Result<()> {
    context.show(created)?;
    if !context.json {
        note("The key is shown this once. Give it to the agent in place of a Firecrawl key.");
    }
    Ok(())
}

fn list(context: &Context, filter: &KeyFilter) -> Result<()> {
    let list = context.read(|db, at| keys::list(db, filter, at))?;
    context.print(&list, |KeyList { keys, .. }| {
        let rows = keys.iter().map(|key| {
            let manage::Windows { daily, monthly, lifetime } = &key.windows;
            [
                key.id.clone(),
                key.settings.name.clone(),
                cell(key.status),
                window(daily),
                window(monthly),
                window(lifetime),
                cell(&key.settings.group),
                cell(key.settings.expires_at),
            ]
        });
        table(["id", "name", "status", "daily", "monthly", "lifetime", "group", "expires"], rows)
    })?;
    if list.keys.len() < list.total {
        note(format_args!("{} of {} keys; see --limit and --offset.", list.keys.len(), list.total));
    }
    Ok(())
}

/// A key that exists is left as it is, so that running this twice cuts off no agent.
pub fn demo_seed(context: &Context) -> Result<()> {
    let created = context.write(|books, actor| {
        let mut created = Vec::new();
        for (name, daily) in [("research-agent", 50), ("production-agent", 500)] {
            let input = KeyInput { name: Some(name.into()), daily_credits: Some(Some(daily)), ..KeyInput::default() };
            match keys::create(books, &input, actor) {
                Err(Error::Taken { .. }) => {
                    note(format_args!("{name} exists already; `firegate key rotate {name}` gives it a new token."));
                }
                key => created.push(key?),
            }
        }
        Ok(created)
    })?;
    context.print(&json!({ "keys": created }), |_| {
        table(["id", "name", "key"], created.iter().map(|it| [&it.id, &it.name, &it.key].map(String::clone)))
    })
}
