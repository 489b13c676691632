//! Groups: a budget that several keys share, on top of each key's own. `which` is a group's id or name.

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::budgets::{self, RaiseInput};
use super::input::{self, Nullable, or_none, present};
use super::{Moment, RaiseView, Windows, check_free, find_live, new_id};
use crate::budget::{Book, Group, Limits, Role, Scope, ScopeId};
use crate::clock;
use crate::ledger::db::Db;
use crate::ledger::scopes::{self, SELECT_BOOKS};
use crate::ledger::{Actor, Books, Error, Result};

/// Creates or changes a group. A new one needs a `name`, and a budget or `unlimited`. In a change, an absent field
/// keeps its setting and null clears it.
#[derive(Clone, Debug, Default, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct GroupInput {
    #[arg(skip)]
    pub name: Option<String>,
    /// Credits a day, for all members together; 0 allows nothing
    #[arg(long, value_name = "N", value_parser = or_none::<u64>)]
    #[serde(alias = "dailyCredits", deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub daily_credits: Option<Nullable<u64>>,
    /// Credits a calendar month, for all members together
    #[arg(long, value_name = "N", value_parser = or_none::<u64>)]
    #[serde(alias = "monthlyCredits", deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub monthly_credits: Option<Nullable<u64>>,
    /// Credits in all, for all members together
    #[arg(long, value_name = "N", value_parser = or_none::<u64>)]
    #[serde(alias = "lifetimeCredits", deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub lifetime_credits: Option<Nullable<u64>>,
    /// No shared budget
    #[arg(long)]
    pub unlimited: bool,
    /// Let members that use the cache be served each other's replies
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[serde(alias = "shareCache")]
    pub share_cache: Option<bool>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct GroupSettings {
    pub name: String,
    pub daily_credits: Option<u64>,
    pub monthly_credits: Option<u64>,
    pub lifetime_credits: Option<u64>,
    pub share_cache: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct GroupView {
    pub id: String,
    #[serde(flatten)]
    pub settings: GroupSettings,
    /// Top-level keys that have not been revoked.
    pub members: u64,
    #[serde(flatten)]
    pub windows: Windows,
    pub raise: Option<RaiseView>,
    pub calls: u32,
    pub jobs: u32,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

impl GroupInput {
    fn apply(&self, db: &mut dyn Db, scope: &mut Scope, before: Option<Limits>) -> Result<()> {
        if before.is_none() || self.name.is_some() {
            scope.name = input::name(self.name.as_deref())?;
        }
        let given = [self.daily_credits, self.monthly_credits, self.lifetime_credits];
        scope.limits = budgets::limits(before, given, self.unlimited)?;
        if let Role::Group(group) = &mut scope.role {
            input::set(&mut group.share_cache, &self.share_cache);
        }
        check_free(db, "group", &scope.name, scope.id)
    }
}

impl GroupSettings {
    fn of(scope: &Scope) -> Self {
        Self {
            name: scope.name.clone(),
            daily_credits: scope.limits.daily,
            monthly_credits: scope.limits.monthly,
            lifetime_credits: scope.limits.lifetime,
            share_cache: scope.group().is_some_and(|group| group.share_cache),
        }
    }
}

type Members = HashMap<ScopeId, u64>;

fn members(db: &mut dyn Db) -> Result<Members> {
    let sql = "SELECT group_id, COUNT(*) FROM scopes WHERE group_id IS NOT NULL AND retired_at IS NULL GROUP BY 1";
    Ok(db.all(sql, &[], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
}

fn view(book: &Book, members: &Members, at: &Moment) -> GroupView {
    GroupView {
        id: book.scope.public_id.clone(),
        settings: GroupSettings::of(&book.scope),
        members: members.get(&book.scope.id).copied().unwrap_or(0),
        windows: Windows::of(book, at),
        raise: RaiseView::of(&book.scope, at),
        calls: book.state.calls,
        jobs: book.state.jobs,
        created_at: clock::timestamp(book.scope.created_at),
    }
}

pub fn find(db: &mut dyn Db, which: &str) -> Result<Book> {
    find_live(db, "group", which)
}

/// By name.
pub fn list(db: &mut dyn Db, at: &Moment) -> Result<Vec<GroupView>> {
    let sql = format!("{SELECT_BOOKS} WHERE s.kind = 'group' AND s.retired_at IS NULL");
    let (mut groups, members) = (db.all(&sql, &[], scopes::read_book)?, members(db)?);
    groups.sort_by_cached_key(|book| book.scope.name.to_lowercase());
    Ok(groups.iter().map(|book| view(book, &members, at)).collect())
}

pub fn show(db: &mut dyn Db, which: &str, at: &Moment) -> Result<GroupView> {
    Ok(view(&find(db, which)?, &members(db)?, at))
}

fn shown(books: &mut Books, scope: &Scope) -> Result<GroupView> {
    books.reading(|db, at| show(db, &scope.public_id, at))
}

pub fn create(books: &mut Books, input: &GroupInput, actor: &Actor) -> Result<GroupView> {
    books.take_turn()?;
    let mut scope = super::new_scope(new_id("grp_"), Role::Group(Group::default()), books.now);
    input.apply(&mut *books.db, &mut scope, None)?;
    let scope = books.insert(scope)?;
    let details = json!({ "id": scope.public_id, "name": scope.name, "settings": GroupSettings::of(&scope) });
    books.audit(actor, "group_created", details)?;
    shown(books, &scope)
}

pub fn update(books: &mut Books, which: &str, input: &GroupInput, actor: &Actor) -> Result<GroupView> {
    let mut scope = books.lock_live("group", which)?;
    let (before, limits) = (GroupSettings::of(&scope), scope.limits);
    input.apply(&mut *books.db, &mut scope, Some(limits))?;
    let scope = books.replace(scope)?;
    budgets::audit_changes(books, actor, "group_updated", &scope, [&before, &GroupSettings::of(&scope)])?;
    shown(books, &scope)
}

pub fn raise(books: &mut Books, which: &str, input: &RaiseInput, actor: &Actor) -> Result<GroupView> {
    let scope = books.lock_live("group", which)?;
    budgets::raise(books, scope.clone(), input, actor)?;
    shown(books, &scope)
}

/// Refused while it has members, which would lose a budget unnoticed. Gives the group as it was.
pub fn delete(books: &mut Books, which: &str, actor: &Actor) -> Result<GroupView> {
    let scope = books.lock_live("group", which)?;
    let view = shown(books, &scope)?;
    if view.members > 0 {
        let (name, members) = (&scope.name, view.members);
        return Err(Error::Conflict(format!(
            "The group {name:?} still has keys ({members}); move or revoke them first"
        )));
    }
    books.audit(actor, "group_deleted", json!({ "id": scope.public_id, "name": scope.name }))?;
    books.replace(Scope { retired_at: Some(books.now), ..scope })?;
    Ok(view)
}
