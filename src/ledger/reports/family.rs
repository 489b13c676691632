//! Which keys descend from which. That is fixed for a key's life, so it is safe to remember.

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

/// The condition that an entry is of the key in parameter `$number`, or of one of its descendants. A family can have
/// a million members, so each entry is asked about its own ancestors, the cheapest question first.
pub fn condition(db: &mut dyn Db, key: ScopeId, number: usize) -> Result<String> {
    let key_is = format!("key_id = ${number}");
    if db.first("SELECT id FROM scopes WHERE parent_id = $1 LIMIT 1", &[key.into()], |_| Ok(()))?.is_none() {
        return Ok(key_is);
    }
    Ok(format!(
        "({key_is} OR key_id > ${number}
          AND (SELECT root_id FROM scopes WHERE id = key_id) = (SELECT COALESCE(root_id, id) FROM scopes WHERE id = ${number})
          AND ${number} IN (WITH RECURSIVE line (id) AS (
              SELECT key_id UNION ALL SELECT parent_id FROM scopes JOIN line ON scopes.id = line.id
          ) SELECT id FROM line))"
    ))
}
