//! Which keys descend from which. That is fixed for a key's life, so it is safe to remember.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use foldhash::HashMap;

use crate::budget::{KeyRef, Scope, ScopeId};
use crate::ledger::Result;
use crate::ledger::db::{Db, Value};

/// Past this many keys, the memory starts afresh.
const REMEMBERED: usize = 100_000;

#[derive(Default)]
pub struct Lineages(HashMap<ScopeId, Vec<ScopeId>>);

impl Lineages {
    /// Makes these keys known to [`Self::of`]. One that has been pruned counts as having no parent.
    pub fn learn(&mut self, db: &mut dyn Db, keys: impl Iterator<Item = ScopeId>) -> Result<()> {
        if self.0.len() > REMEMBERED {
            self.0.clear();
        }
        let mut new = Vec::new();
        for key in keys {
            self.0.entry(key).or_insert_with(|| {
                new.push(key);
                vec![key]
            });
        }
        if new.is_empty() {
            return Ok(());
        }
        let sql = "SELECT id, document FROM scopes WHERE id = ANY($1) AND parent_id IS NOT NULL";
        db.each(sql, &[Value::Ints(&new)], &mut |row| {
            let scope = Scope { id: row.get(0)?, ..row.json(1)? };
            self.0.insert(scope.id, KeyRef::of(&scope).lineage().collect());
            Ok(())
        })
    }

    /// The key, then each ancestor.
    pub fn of(&self, key: Option<ScopeId>) -> &[ScopeId] {
        key.and_then(|key| self.0.get(&key)).map_or(&[], Vec::as_slice)
    }
}

/// A key and all its descendants.
pub struct Family(BTreeSet<ScopeId>);

pub fn of(db: &mut dyn Db, key: ScopeId) -> Result<Family> {
    let (mut members, mut generation) = (BTreeSet::new(), vec![key]);
    while !generation.is_empty() {
        members.extend(&generation);
        let sql = "SELECT id FROM scopes WHERE parent_id = ANY($1)";
        generation = db.all(sql, &[Value::Ints(&generation)], |row| row.get(0))?;
    }
    Ok(Family(members))
}

impl Family {
    pub fn contains(&self, key: ScopeId) -> bool {
        self.0.contains(&key)
    }

    /// For a query to narrow its rows by. A list of thousands would cost more than it saves.
    pub fn range(&self) -> RangeInclusive<ScopeId> {
        self.0.first().copied().unwrap_or(0)..=self.0.last().copied().unwrap_or(0)
    }
}
