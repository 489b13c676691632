//! Rows that a transaction reads, changes in memory and writes back together.

use foldhash::HashMap;
use serde::de::DeserializeOwned;

use super::Result;
use super::db::{Db, Table, Value};

/// A row with an `id`, a few columns to search by, and a JSON `document` last.
pub trait Document: DeserializeOwned {
    const TABLE: Table;

    /// Appends the columns after `id`.
    fn columns<'a>(&'a self, row: &mut Vec<Value<'a>>);
}

/// Only use one while the key that owns the row is locked.
pub struct Shelf<T> {
    /// `None` is a row known to be absent.
    rows: HashMap<i64, Option<T>>,
    changed: Vec<i64>,
    /// Looked for since the last flush, after which the absent ones are forgotten.
    sought: Vec<i64>,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { rows: HashMap::default(), changed: Vec::new(), sought: Vec::new() }
    }
}

impl<T: Document> Shelf<T> {
    /// Reads, in one round trip, those that are not here yet.
    pub fn load(&mut self, db: &mut dyn Db, ids: impl IntoIterator<Item = i64>) -> Result<()> {
        let missing: Vec<i64> = ids.into_iter().filter(|id| !self.rows.contains_key(id)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        self.rows.extend(missing.iter().map(|&id| (id, None)));
        self.sought.extend(&missing);
        let sql = format!("SELECT id, document FROM {} WHERE id = ANY($1)", T::TABLE.name);
        db.each(&sql, &[Value::Ints(&missing)], &mut |row| {
            self.rows.insert(row.get(0)?, Some(row.json(1)?));
            Ok(())
        })
    }

    /// A row that has been loaded.
    pub fn peek(&self, id: i64) -> Option<&T> {
        self.rows.get(&id)?.as_ref()
    }

    pub fn get(&mut self, db: &mut dyn Db, id: i64) -> Result<Option<&T>> {
        self.load(db, [id])?;
        Ok(self.peek(id))
    }

    /// Removes a row; [`Self::put`] brings it back.
    pub fn take(&mut self, db: &mut dyn Db, id: i64) -> Result<Option<T>> {
        self.load(db, [id])?;
        Ok(self.rows.get_mut(&id).and_then(Option::take).inspect(|_| self.changed.push(id)))
    }

    pub fn put(&mut self, id: i64, row: T) {
        self.rows.insert(id, Some(row));
        self.changed.push(id);
    }

    pub fn flush(&mut self, db: &mut dyn Db) -> Result<()> {
        self.changed.sort_unstable();
        self.changed.dedup();
        let mut values = Vec::with_capacity(self.changed.len() * T::TABLE.columns.len());
        let mut gone = Vec::new();
        for id in self.changed.drain(..) {
            match &self.rows[&id] {
                Some(row) => {
                    values.push(id.into());
                    row.columns(&mut values);
                }
                None => gone.push(id),
            }
        }
        // Deleting first lets the new rows reuse the pages.
        if !gone.is_empty() {
            db.execute(&format!("DELETE FROM {} WHERE id = ANY($1)", T::TABLE.name), &[Value::Ints(&gone)])?;
        }
        db.put(&T::TABLE, &values)?;
        for id in gone.into_iter().chain(self.sought.drain(..)) {
            if self.rows.get(&id).is_some_and(Option::is_none) {
                self.rows.remove(&id);
            }
        }
        Ok(())
    }

    pub fn forget(&mut self) {
        self.rows.clear();
        self.changed.clear();
        self.sought.clear();
    }
}
