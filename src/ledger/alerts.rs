//! Which webhooks have had each alert, and when to try the others again.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::db::{Row, Value};
use super::{Books, LEASE, Result, Task};
use crate::budget::Alert;
use crate::clock::{DAY, MINUTE, Millis, SECOND};

/// Past this age an alert is no longer news.
const GIVE_UP_AFTER: Millis = DAY;
const LONGEST_PAUSE: Millis = 10 * MINUTE;

/// A webhook goes by a digest, since its URL is a secret.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Delivery {
    /// At first, the webhooks that were configured then. One that is added later gets no old alerts.
    waiting: BTreeSet<String>,
    delivered: usize,
    abandoned: usize,
    rounds: u32,
    /// A cause that recurs makes the task due again, which must not start a second round beside a running one.
    not_before: Millis,
}

impl Delivery {
    pub(super) fn read(row: &dyn Row, column: usize) -> Result<Option<Self>> {
        row.text(column)?.map(|_| row.json(column)).transpose()
    }
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (delivered, all) = (self.delivered, self.delivered + self.abandoned + self.waiting.len());
        match all - delivered {
            0 if all == 0 => write!(f, "no webhook"),
            0 => write!(f, "delivered"),
            _ if self.abandoned > 0 => write!(f, "delivered to {delivered} of {all}; gave up"),
            _ => write!(f, "delivered to {delivered} of {all}; trying"),
        }
    }
}

/// One try at each webhook that still lacks an alert. It must end within a [`LEASE`].
pub struct Round {
    pub alert: Alert,
    pub at: Millis,
    pub webhooks: BTreeSet<String>,
}

impl Books {
    /// `None` if there is nothing to send now.
    pub fn begin_round(&mut self, id: i64, configured: BTreeSet<String>) -> Result<Option<Round>> {
        let now = self.now;
        let round = self.change_delivery(id, configured, |alert, at, delivery| {
            if now - at > GIVE_UP_AFTER && !delivery.waiting.is_empty() {
                tracing::warn!(text = ?alert.text, "gave up delivering an alert");
                delivery.abandoned = std::mem::take(&mut delivery.waiting).len();
            }
            (delivery.not_before <= now && !delivery.waiting.is_empty()).then(|| {
                delivery.not_before = now + LEASE;
                Round { alert, at, webhooks: delivery.waiting.clone() }
            })
        });
        round.map(Option::flatten)
    }

    /// Stored at once, so that a restart while another webhook stalls does not repeat this one.
    pub fn mark_delivered(&mut self, id: i64, webhook: &str) -> Result<()> {
        let mark = |_, _, delivery: &mut Delivery| delivery.delivered += usize::from(delivery.waiting.remove(webhook));
        self.change_delivery(id, BTreeSet::new(), mark).map(drop)
    }

    pub fn end_round(&mut self, id: i64) -> Result<()> {
        let now = self.now;
        let back_off = |_, _, delivery: &mut Delivery| {
            delivery.not_before = now + (SECOND << delivery.rounds.min(20)).min(LONGEST_PAUSE);
            delivery.rounds += 1;
        };
        self.change_delivery(id, BTreeSet::new(), back_off).map(drop)
    }

    /// Keeps the task in step with the delivery. `None` if the alert has been pruned.
    fn change_delivery<T>(
        &mut self,
        id: i64,
        waiting: BTreeSet<String>,
        change: impl FnOnce(Alert, Millis, &mut Delivery) -> T,
    ) -> Result<Option<T>> {
        let sql = "SELECT document, at, delivery FROM alerts WHERE id = $1 FOR UPDATE";
        let found = self.db.first(sql, &[id.into()], |row| Ok((row.json(0)?, row.get(1)?, Delivery::read(row, 2)?)))?;
        self.finish(Task::Alert, id);
        let Some((alert, at, delivery)) = found else { return Ok(None) };
        let mut delivery = delivery.unwrap_or_else(|| Delivery { waiting, ..Delivery::default() });
        let outcome = change(alert, at, &mut delivery);
        if !delivery.waiting.is_empty() {
            self.schedule(Task::Alert, id, delivery.not_before);
        }
        self.db.execute("UPDATE alerts SET delivery = $1 WHERE id = $2", &[Value::json(&delivery), id.into()])?;
        Ok(Some(outcome))
    }
}
