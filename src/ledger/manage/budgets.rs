//! What keys, groups and accounts share: limits, raises, and balances as they are shown.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Moment;
use super::input::{self, Nullable, invalid};
use crate::budget::{Book, Limits, Raise, Scope, Window};
use crate::clock::{self, DAY};
use crate::credits::Credits;
use crate::ledger::{Actor, Books, Result};

/// One budget window. With no limit, `limit` and `remaining` are null.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
pub struct WindowView {
    /// Includes a temporary raise.
    pub limit: Option<u64>,
    pub spent: u64,
    pub held: u64,
    pub remaining: Option<u64>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub resets_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
pub struct Windows {
    pub daily: WindowView,
    pub monthly: WindowView,
    pub lifetime: WindowView,
}

impl WindowView {
    pub fn of(book: &Book, window: Window, at: &Moment) -> Self {
        let balances = &book.state.balances;
        let (limit, tally) = (book.scope.limit(window, at.now), balances.tally(window, at.today));
        Self {
            limit,
            spent: tally.spent,
            held: tally.held,
            remaining: limit.map(|limit| limit.saturating_sub(tally.spent + tally.held)),
            resets_at: at.calendar.resets_at(window, at.today.max(balances.day)).map(clock::timestamp),
        }
    }
}

impl Windows {
    pub fn of(book: &Book, at: &Moment) -> Self {
        let [daily, monthly, lifetime] = Window::ALL.map(|window| WindowView::of(book, window, at));
        Self { daily, monthly, lifetime }
    }

    /// What the tightest window has left.
    pub fn remaining(&self) -> Option<Credits> {
        [self.daily, self.monthly, self.lifetime].into_iter().filter_map(|window| window.remaining).min()
    }
}

/// Applies the daily, monthly and lifetime fields of an input. Having no budget must be asked for by name.
pub(super) fn limits(before: Option<Limits>, given: [Option<Nullable<Credits>>; 3], unlimited: bool) -> Result<Limits> {
    let mut limits = before.filter(|_| !unlimited).unwrap_or_default();
    let settings = [&mut limits.daily, &mut limits.monthly, &mut limits.lifetime];
    for ((window, given), setting) in Window::ALL.into_iter().zip(given).zip(settings) {
        input::check_credits(&format!("{}_credits", window.name()), given.flatten())?;
        input::set(setting, &given);
    }
    let none = limits == Limits::default();
    if unlimited && !none {
        return Err(invalid("unlimited", "can't be set together with a budget"));
    }
    if none && !unlimited && before != Some(limits) {
        return Err(invalid("daily_credits", "set a daily, monthly or lifetime budget, or ask for `unlimited`"));
    }
    Ok(limits)
}

/// Extra credits that end by themselves. A new raise replaces the last.
#[derive(Clone, Debug, Deserialize, ToSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct RaiseInput {
    /// Credits to add to the limit; 0 ends a raise
    pub credits: u64,
    /// The budget to raise [default: the shortest that has a limit]
    #[arg(long)]
    pub window: Option<Window>,
    /// When it ends: a span such as 2h, or a time [default: when the window resets; for lifetime, in a day]
    #[arg(long, value_name = "WHEN")]
    #[serde(alias = "until")]
    pub expires: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
pub struct RaiseView {
    pub window: Window,
    pub credits: u64,
    #[schema(value_type = String, format = DateTime)]
    pub until: Timestamp,
}

impl RaiseView {
    pub(super) fn of(scope: &Scope, at: &Moment) -> Option<Self> {
        let Raise { window, credits, until } = scope.raise.filter(|raise| raise.until > at.now)?;
        Some(Self { window, credits, until: clock::timestamp(until) })
    }
}

pub(super) fn raise(books: &mut Books, mut scope: Scope, given: &RaiseInput, actor: &Actor) -> Result<()> {
    let (now, kind) = (books.now, scope.kind());
    input::check_credits("credits", Some(given.credits))?;
    scope.raise = None;
    if given.credits > 0 {
        let wanted = Window::ALL.into_iter().filter(|&window| given.window.is_none_or(|given| given == window));
        let window = wanted.into_iter().find(|&window| scope.limit(window, now).is_some());
        let window = window.ok_or_else(|| invalid("window", format_args!("the {kind} has no such limit to raise")))?;
        let until = match &given.expires {
            Some(text) => input::future("expires", text, now)?,
            None => books.rules.calendar.resets_at(window, books.today).unwrap_or(now + DAY),
        };
        scope.raise = Some(Raise { window, credits: given.credits, until });
    }
    let raise = RaiseView::of(&scope, &Moment::new(&books.rules.calendar, now));
    let details = serde_json::json!({ "id": scope.public_id, "name": scope.name, "raise": raise });
    books.replace(scope)?;
    books.audit(actor, &format!("{kind}_raised"), details)
}

/// Audits the fields in which two views of one thing differ, if any do.
pub(super) fn audit_changes(
    books: &mut Books,
    actor: &Actor,
    action: &str,
    scope: &Scope,
    [before, after]: [&impl Serialize; 2],
) -> Result<()> {
    let (before, after) = (serde_json::json!(before), serde_json::json!(after));
    let changed = after.as_object().into_iter().flatten().filter(|(field, value)| before[field] != **value);
    let changes: serde_json::Map<_, _> =
        changed.map(|(field, to)| (field.clone(), serde_json::json!({ "from": before[field], "to": to }))).collect();
    if changes.is_empty() {
        return Ok(());
    }
    books.audit(actor, action, serde_json::json!({ "id": scope.public_id, "name": scope.name, "changes": changes }))
}
