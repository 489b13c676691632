//! `firegate group …`.

use anyhow::Result;
use serde_json::json;

use super::Context;
use super::output::{cell, table, window};
use crate::ledger::manage::RaiseInput;
use crate::ledger::manage::groups::{self, GroupInput, GroupView};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a group; keys join it with --group
    Create {
        name: String,
        #[command(flatten)]
        input: GroupInput,
    },
    /// List groups, each budget as spent+held/limit
    List,
    /// Show a group's settings and balances
    Show { group: String },
    /// Change a group's settings; the value `none` clears one
    Update {
        group: String,
        /// A new name
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        input: GroupInput,
    },
    /// Add credits to a group's budget for a while
    Raise {
        group: String,
        #[command(flatten)]
        input: RaiseInput,
    },
    /// Delete a group that has no keys
    Delete { group: String },
}

pub fn run(command: Command, context: &Context) -> Result<()> {
    let view = match command {
        Command::List => {
            let groups = context.read(groups::list)?;
            let header = ["id", "name", "keys", "daily", "monthly", "lifetime"];
            return context.print(&json!({ "groups": groups }), |_| table(header, groups.iter().map(row)));
        }
        Command::Delete { group } => {
            let deleted = context.write(move |books, actor| groups::delete(books, &group, actor))?;
            return context.print(&deleted, |group| format!("Deleted the group {:?}.", group.settings.name));
        }
        Command::Create { name, input } => {
            context.write(move |books, actor| groups::create(books, &GroupInput { name: Some(name), ..input }, actor))
        }
        Command::Show { group } => context.read(|db, at| groups::show(db, &group, at)),
        Command::Update { group, name, input } => {
            context.write(move |books, actor| groups::update(books, &group, &GroupInput { name, ..input }, actor))
        }
        Command::Raise { group, input } => {
            context.write(move |books, actor| groups::raise(books, &group, &input, actor))
        }
    };
    context.show(&view?)
}

fn row(GroupView { id, settings, members, windows, .. }: &GroupView) -> [String; 6] {
    let [daily, monthly, lifetime] = [&windows.daily, &windows.monthly, &windows.lifetime].map(window);
    [id.clone(), settings.name.clone(), cell(members), daily, monthly, lifetime]
}
