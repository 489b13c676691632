//! `firegate usage` and `firegate requests`.

use anyhow::Result;
use futures_util::TryStreamExt;

use super::Context;
use super::output::{cell, note, say, table, window};
use crate::ledger::manage::Windows;
use crate::ledger::reports::{self, Chargeback, ChargebackQuery, RequestQuery, RequestView, Usage};

/// The table shows no more of the usage document's entries than fit on a screen.
const ENTRIES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct UsageArgs {
    #[command(flatten)]
    query: ChargebackQuery,
    /// Print the chargeback as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(clap::Args)]
pub struct RequestArgs {
    /// Show this entry in full: its hold, its charge and its corrections
    #[arg(conflicts_with_all = ["RequestQuery", "csv"])]
    entry: Option<i64>,
    #[command(flatten)]
    query: RequestQuery,
    /// Print every match as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn usage(UsageArgs { query, csv }: UsageArgs, context: &Context) -> Result<()> {
    if !csv && query == ChargebackQuery::default() {
        context.declare_missing()?;
        return context.print(&context.block_on(reports::usage(&context.ledger))?, usage_tables);
    }
    let chargeback = context.block_on(reports::chargeback(&context.ledger, query))?;
    if csv { lines(chargeback.csv()) } else { context.print(&chargeback, chargeback_table) }
}

pub fn requests(RequestArgs { entry, mut query, csv }: RequestArgs, context: &Context) -> Result<()> {
    if let Some(id) = entry {
        return context.show(&context.block_on(reports::request(&context.ledger, id))?);
    }
    if csv {
        let pages = reports::requests_csv(context.ledger.clone(), query).map_err(anyhow::Error::from);
        return context.block_on(pages.try_for_each(async |page| lines(page)));
    }
    // A call searches only so far, for a server's sake. A command can go on until its page is full.
    let wanted = query.limit.unwrap_or(reports::PAGE) as usize;
    let mut page = context.block_on(reports::requests(&context.ledger, query.clone()))?;
    while page.next_cursor.is_some() && page.logs.len() < wanted {
        query = RequestQuery { cursor: page.next_cursor, limit: Some((wanted - page.logs.len()) as u32), ..query };
        let more = context.block_on(reports::requests(&context.ledger, query.clone()))?;
        page.logs.extend(more.logs);
        page.next_cursor = more.next_cursor;
    }
    context.print(&page, |page| entry_table(&page.logs))?;
    if let Some(cursor) = page.next_cursor.filter(|_| !context.json) {
        note(format_args!("For older entries, add --cursor {cursor}"));
    }
    Ok(())
}

/// Prints lines that each end with a line feed.
fn lines(text: Vec<u8>) -> Result<()> {
    String::from_utf8(text)?.strip_suffix('\n').map_or(Ok(()), say)
}

fn usage_tables(usage: &Usage) -> String {
    let row = |name: &str, status: String, windows: &Windows| {
        [name.into(), status, window(&windows.daily), window(&windows.monthly), window(&windows.lifetime)]
    };
    let keys = usage.keys.iter().map(|key| row(&key.settings.name, cell(key.status), &key.windows));
    let groups = usage.groups.iter().map(|group| row(&group.settings.name, "-".into(), &group.windows));
    let accounts = usage.accounts.iter().map(|account| row(&account.id, cell(account.status), &account.windows));
    let header = |kind| [kind, "status", "daily", "monthly", "lifetime"];
    let mut tables = vec![table(header("key"), keys)];
    tables.extend((!usage.groups.is_empty()).then(|| table(header("group"), groups)));
    tables.push(table(header("account"), accounts));
    tables.push(entry_table(&usage.ledger[..usage.ledger.len().min(ENTRIES_SHOWN)]));
    tables.join("\n\n")
}

fn chargeback_table(chargeback: &Chargeback) -> String {
    let total = format!("total, {} to {}", chargeback.from, chargeback.to);
    let rows = chargeback.rows.iter().map(|row| (&row.name, &row.figures)).chain([(&total, &chargeback.total)]);
    let rows = rows.map(|(name, it)| {
        [cell(name), cell(it.credits), cell(it.calls), cell(it.refused), cell(it.failed), cell(it.saved)]
    });
    table([&cell(chargeback.by), "credits", "calls", "refused", "failed", "saved"], rows)
}

fn entry_table(entries: &[RequestView]) -> String {
    let rows = entries.iter().map(|entry| {
        let times = if entry.calls > 1 { format!(" x{}", entry.calls) } else { String::new() };
        [
            cell(entry.id),
            format!("{:.0}", entry.created_at),
            cell(&entry.key),
            cell(&entry.account_id),
            cell(entry.endpoint),
            cell(&entry.host),
            format!("{}{times}", entry.outcome.name()),
            cell(&entry.code),
            cell(entry.hold),
            cell(entry.charge),
            cell(entry.latency_ms),
        ]
    });
    table(["entry", "time", "key", "account", "endpoint", "host", "outcome", "code", "hold", "charge", "ms"], rows)
}
