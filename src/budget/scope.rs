//! A scope is anything with a budget: a key, a group or an account. One hold counts against a list of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Balances, Day, Freeze, Key, Tally, Watch, Window};
use crate::clock::Millis;
use crate::credits::Credits;
use crate::pool::{Account, Offer, Standing};
use crate::rate::Rate;

pub type ScopeId = i64;

/// What the operator decides about a scope. It changes rarely, and apart from [`State`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    #[serde(skip)]
    pub id: ScopeId,
    /// `vk_…`, `grp_…`, or the id that the operator gave an account.
    pub public_id: String,
    pub name: String,
    pub limits: Limits,
    pub raise: Option<Raise>,
    pub created_at: Millis,
    /// When a key was revoked, or a group or an account removed. The row stays, for the entries that name it.
    pub retired_at: Option<Millis>,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Key(Key),
    Group(Group),
    Account(Account),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    /// Members that use the cache may be served each other's replies.
    pub share_cache: bool,
}

/// An absent limit is no limit; 0 allows nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub daily: Option<Credits>,
    pub monthly: Option<Credits>,
    pub lifetime: Option<Credits>,
}

/// Extra credits on one window's limit, for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Raise {
    pub window: Window,
    pub credits: Credits,
    pub until: Millis,
}

/// What calls change about a scope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub balances: Balances,
    /// Open holds of calls that wait for their answer.
    pub calls: u32,
    /// Open holds of jobs.
    pub jobs: u32,
    #[serde(skip_serializing_if = "Rate::is_empty")]
    pub rate: Rate,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<Watch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frozen: Option<Freeze>,
    /// The account that keeps a key's browser profiles and change-tracking history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<ScopeId>,
    /// Present on accounts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standing: Option<Box<Standing>>,
}

/// A scope with its state.
#[derive(Clone, Debug)]
pub struct Book {
    pub scope: Arc<Scope>,
    pub state: State,
}

impl Scope {
    pub fn kind(&self) -> &'static str {
        match self.role {
            Role::Key(_) => "key",
            Role::Group(_) => "group",
            Role::Account(_) => "account",
        }
    }

    pub fn key(&self) -> Option<&Key> {
        if let Role::Key(key) = &self.role { Some(key) } else { None }
    }

    pub fn group(&self) -> Option<&Group> {
        if let Role::Group(group) = &self.role { Some(group) } else { None }
    }

    pub fn account(&self) -> Option<&Account> {
        if let Role::Account(account) = &self.role { Some(account) } else { None }
    }

    /// The limit in force, a temporary raise included.
    pub fn limit(&self, window: Window, now: Millis) -> Option<Credits> {
        let limit = match window {
            Window::Daily => self.limits.daily,
            Window::Monthly => self.limits.monthly,
            Window::Lifetime => self.limits.lifetime,
        };
        let raise = self.raise.filter(|raise| raise.window == window && raise.until > now);
        limit.map(|limit| limit + raise.map_or(0, |raise| raise.credits))
    }
}

impl Book {
    /// The windows that have a limit.
    pub fn limited(&self, now: Millis, today: Day) -> impl Iterator<Item = (Window, Credits, Tally)> {
        Window::ALL.into_iter().filter_map(move |window| {
            Some((window, self.scope.limit(window, now)?, self.state.balances.tally(window, today)))
        })
    }

    /// An account's figures, as routing wants them.
    pub fn offer(&self, now: Millis, today: Day) -> Option<Offer<'_>> {
        let month = self.state.balances.tally(Window::Monthly, today);
        Some(Offer {
            account: self.scope.account()?,
            standing: self.state.standing.as_deref()?,
            removed: self.scope.retired_at.is_some(),
            monthly_budget: self.scope.limit(Window::Monthly, now),
            month_spent: month.spent,
            month_held: month.held,
            held: self.state.balances.tally(Window::Lifetime, today).held,
            calls: self.state.calls,
            jobs: self.state.jobs,
        })
    }
}
