//! The alerts that were raised, and the audit log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{page_size, storable};
use crate::budget::{Alert, AlertKind};
use crate::clock::{self, Millis};
use crate::ledger::db::Db;
use crate::ledger::{Ledger, Result};

#[derive(Clone, Copy, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AlertQuery {
    /// From 1 to 500; 50 by default.
    pub limit: Option<u32>,
    pub offset: Option<u32>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct AlertView {
    pub at: Timestamp,
    pub kind: AlertKind,
    /// `key`, `group` or `account`.
    pub subject_kind: String,
    pub subject_id: String,
    pub subject_name: String,
    pub text: String,
    /// What became of its webhooks, once that is known.
    pub delivery: Option<String>,
}

/// Newest first.
pub async fn alerts(ledger: &Ledger, query: AlertQuery) -> Result<Vec<AlertView>> {
    let limit = page_size(query.limit)?;
    ledger.read(move |db| alerts_since(db, 0, limit, query.offset.unwrap_or(0))).await
}

pub(super) fn alerts_since(db: &mut dyn Db, since: Millis, limit: u32, offset: u32) -> Result<Vec<AlertView>> {
    let sql = "SELECT at, document, delivery FROM alerts WHERE at >= $1 ORDER BY at DESC, id DESC LIMIT $2 OFFSET $3";
    db.all(sql, &[since.into(), limit.into(), offset.into()], |row| {
        let Alert { kind, subject_kind, subject_id, subject_name, text, .. } = row.json(1)?;
        let (at, delivery) =
            (clock::timestamp(row.get(0)?), crate::ledger::alerts::Delivery::read(row, 2)?.map(|it| it.to_string()));
        Ok(AlertView { at, kind, subject_kind, subject_id, subject_name, text, delivery })
    })
}

#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// Such as `login_failed` or `charge_corrected`.
    pub action: Option<String>,
    /// From 1 to 500; 50 by default.
    pub limit: Option<u32>,
    pub offset: Option<u32>,
}

/// In camel case, as firecrawl-lb has it.
#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditView {
    pub id: i64,
    pub timestamp: Timestamp,
    pub action: String,
    pub actor: String,
    pub actor_ip: Option<String>,
    pub request_id: Option<String>,
    pub details: serde_json::Value,
}

/// Newest first.
pub async fn audit(ledger: &Ledger, query: AuditQuery) -> Result<Vec<AuditView>> {
    let limit = page_size(query.limit)?;
    let read = move |db: &mut dyn Db| {
        let sql = "SELECT id, at, action, actor, actor_ip, request_id, details FROM audit
                   WHERE $1 IS NULL OR action = $1 ORDER BY id DESC LIMIT $2 OFFSET $3";
        let action = query.action.as_deref().map(|action| storable("action", action)).transpose()?;
        db.all(sql, &[action.into(), limit.into(), query.offset.unwrap_or(0).into()], |row| {
            Ok(AuditView {
                id: row.get(0)?,
                timestamp: clock::timestamp(row.get(1)?),
                action: row.get(2)?,
                actor: row.get(3)?,
                actor_ip: row.optional(4)?,
                request_id: row.optional(5)?,
                details: row.json(6)?,
            })
        })
    };
    ledger.read(read).await
}
