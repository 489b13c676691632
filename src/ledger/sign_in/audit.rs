//! Reading what [`Books::audit`](crate::ledger::Books::audit) wrote.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::clock;
use crate::ledger::Result;
use crate::ledger::db::Db;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditRecord {
    id: i64,
    timestamp: Timestamp,
    action: String,
    actor: String,
    actor_ip: Option<String>,
    request_id: Option<String>,
    details: serde_json::Value,
}

/// Newest first.
pub fn list(db: &mut dyn Db, action: Option<&str>, limit: u32, offset: u32) -> Result<Vec<AuditRecord>> {
    let sql = "SELECT id, at, action, actor, actor_ip, request_id, details FROM audit
               WHERE action = COALESCE($1, action) ORDER BY id DESC LIMIT $2 OFFSET $3";
    db.all(sql, &[action.into(), limit.into(), offset.into()], |row| {
        Ok(AuditRecord {
            id: row.get(0)?,
            timestamp: clock::timestamp(row.get(1)?),
            action: row.get(2)?,
            actor: row.get(3)?,
            actor_ip: row.optional(4)?,
            request_id: row.optional(5)?,
            details: row.json(6)?,
        })
    })
}
