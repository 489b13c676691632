//! Turning the subjects of a rollup into what people call them.

use foldhash::HashMap;
use serde::Serialize;

use super::rollups::{Figures, Split, Subject};
use crate::budget::ScopeId;
use crate::ledger::Result;
use crate::ledger::db::{Db, Value};

/// One subject's part of a total.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Part {
    /// A key's, group's or account's id, or the endpoint, host, tag or code. Null for `(none)` and `(other)`.
    pub id: Option<String>,
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
}

/// The public id and the name of each scope that is still there.
pub fn of_scopes(db: &mut dyn Db, ids: impl Iterator<Item = ScopeId>) -> Result<HashMap<ScopeId, (String, String)>> {
    let ids: Vec<_> = ids.collect();
    let sql = "SELECT id, public_id, name FROM scopes WHERE id = ANY($1)";
    let rows = db.all(sql, &[Value::Ints(&ids)], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))))?;
    Ok(rows.into_iter().collect())
}

/// Dearest first. Past the `most` dearest, the rest go into `(other)`, which comes last.
pub fn ranked(mut split: Split, most: usize) -> Vec<(Subject, Figures)> {
    let mut other = split.remove(&Subject::OTHER).unwrap_or_default();
    let mut ranked: Vec<_> = split.into_iter().filter(|(_, figures)| *figures != Figures::default()).collect();
    ranked.sort_unstable_by(|a, b| (a.1.rank(), &a.0).cmp(&(b.1.rank(), &b.0)));
    ranked.drain(most.min(ranked.len())..).for_each(|(_, figures)| other += figures);
    ranked.extend((other != Figures::default()).then_some((Subject::OTHER, other)));
    ranked
}

pub fn parts(db: &mut dyn Db, subjects: &[(Subject, Figures)]) -> Result<Vec<Part>> {
    let ids = subjects.iter().filter_map(|(subject, _)| if let Subject::Id(id) = subject { Some(*id) } else { None });
    let mut names = of_scopes(db, ids)?;
    let parts = subjects.iter().map(|(subject, figures)| {
        let (id, name) = match subject {
            _ if *subject == Subject::NONE => (None, "(none)".into()),
            _ if *subject == Subject::OTHER => (None, "(other)".into()),
            Subject::Id(id) => names.remove(id).map_or((None, "(pruned)".into()), |(id, name)| (Some(id), name)),
            Subject::Name(name) => (Some(name.to_string()), name.to_string()),
        };
        Part { id, name, figures: *figures }
    });
    Ok(parts.collect())
}
