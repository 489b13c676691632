//! Listing keys. Only the page that is shown is decoded, unless a filter needs more.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{KeyStatus, KeyView, find, views};
use crate::budget::ScopeId;
use crate::ledger::db::Db;
use crate::ledger::manage::{Moment, find_live, input};
use crate::ledger::{Result, scopes};

/// How many keys are decoded at a time.
const CHUNK: usize = 2_000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct KeyFilter {
    /// Only keys whose name or id contains this, in any letter case
    #[arg(long, value_name = "TEXT")]
    pub search: Option<String>,
    /// Only keys with this status
    #[arg(long)]
    #[param(inline)]
    pub status: Option<KeyStatus>,
    /// Only the members of this group
    #[arg(long, value_name = "NAME")]
    pub group: Option<String>,
    /// Only the children of this key
    #[arg(long, value_name = "KEY")]
    pub parent: Option<String>,
    /// Include child keys
    #[arg(long)]
    pub children: bool,
    /// Include revoked keys
    #[arg(long)]
    pub revoked: bool,
    /// The most keys to give, up to 10,000 [default: 1,000]
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
    /// Keys to skip
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub offset: u32,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct KeyList {
    /// By name.
    pub keys: Vec<KeyView>,
    /// How many match, on all pages.
    pub total: usize,
}

pub fn list(db: &mut dyn Db, filter: &KeyFilter, at: &Moment) -> Result<KeyList> {
    let limit = input::page_size(filter.limit, 1_000, 10_000)? as usize;
    let mut ids = candidates(db, filter)?;
    if filter.status.is_some() || filter.group.is_some() {
        let group = filter.group.as_deref().map(|name| find_live(db, "group", name)).transpose()?;
        let group = group.map(|group| group.scope.id);
        for chunk in std::mem::take(&mut ids).chunks(CHUNK) {
            let mut books = scopes::books(db, chunk)?;
            books.retain(|book| group.is_none() || book.scope.key().is_some_and(|key| key.group == group));
            let shown = books.iter().zip(views(db, &books, at)?);
            let matching = shown.filter(|(_, view)| filter.status.is_none_or(|status| status == view.status));
            ids.extend(matching.map(|(book, _)| book.scope.id));
        }
    }
    let page: Vec<_> = ids.iter().copied().skip(filter.offset as usize).take(limit).collect();
    let books = scopes::books(db, &page)?;
    Ok(KeyList { keys: views(db, &books, at)?, total: ids.len() })
}

fn candidates(db: &mut dyn Db, filter: &KeyFilter) -> Result<Vec<ScopeId>> {
    let parent = filter.parent.as_deref().map(|which| find(db, which)).transpose()?;
    let params: Vec<_> = parent.iter().map(|parent| parent.scope.id.into()).collect();
    let family = match (&parent, filter.children) {
        (Some(_), _) => "parent_id = $1",
        (None, true) => "kind = 'key'",
        (None, false) => "kind = 'key' AND parent_id IS NULL",
    };
    let live = if filter.revoked || filter.status == Some(KeyStatus::Revoked) { "" } else { "AND retired_at IS NULL" };
    let search = filter.search.as_deref().unwrap_or_default().trim().to_lowercase();
    let mut found: Vec<(String, ScopeId)> = Vec::new();
    db.each(&format!("SELECT id, name, public_id FROM scopes WHERE {family} {live}"), &params, &mut |row| {
        let name = row.text(1)?.unwrap_or_default().to_lowercase();
        if name.contains(&search) || row.text(2)?.is_some_and(|id| id.contains(&search)) {
            found.push((name, row.get(0)?));
        }
        Ok(())
    })?;
    // Sorted here, since the two databases collate differently.
    found.sort_unstable();
    Ok(found.into_iter().map(|(_, id)| id).collect())
}
