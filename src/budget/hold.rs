//! Credits set aside for one call, and the ways in which they end.

use serde::{Deserialize, Serialize};

use super::{Day, JobId, KeyRef, ScopeId};
use crate::clock::Millis;
use crate::credits::Credits;
use crate::firecrawl::Endpoint;
use crate::pool::Fingerprint;

pub type HoldId = i64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub id: HoldId,
    pub request_id: String,
    pub key: KeyRef,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<ScopeId>,
    pub account: ScopeId,
    pub credential: Fingerprint,
    pub endpoint: Endpoint,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// What was reserved at admission. A charge above it is an overrun.
    pub ceiling: Credits,
    /// What is reserved now: a job's hold follows its progress.
    pub credits: Credits,
    /// The parts of the ceiling, as `credits item` lines.
    pub breakdown: String,
    pub day: Day,
    pub at: Millis,
    /// The process whose request is in flight. A running job's hold has none, so it outlives any process.
    pub process: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
}

impl Hold {
    /// Every scope that it counts against.
    pub fn scopes(&self) -> impl Iterator<Item = ScopeId> {
        self.key.lineage().chain(self.group).chain([self.account])
    }
}

/// What a call turned out to cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// Stated in the reply, or computed from it.
    Known(Credits),
    /// Firecrawl answered with an error that costs only this fee, usually nothing.
    Failed(Credits),
    /// An account turned the call away, and another may take it.
    TurnedAway,
    Unsent,
    /// It was sent, and the cost can't be learned.
    Assumed,
}

impl Cost {
    pub fn booked(self, held: Credits) -> (Credits, Outcome) {
        match self {
            Self::Known(credits) => (credits, Outcome::Settled),
            Self::Failed(fee) => (fee, Outcome::Failed),
            Self::TurnedAway => (0, Outcome::Failover),
            Self::Unsent => (0, Outcome::Unsent),
            Self::Assumed => (held, Outcome::Assumed),
        }
    }
}

/// The kinds of ledger entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Settled,
    Failed,
    Failover,
    Unsent,
    Assumed,
    Cached,
    Refused,
    /// Changes an earlier charge, by the difference.
    Correction,
}

impl Outcome {
    pub const ALL: [Self; 8] = [
        Self::Settled,
        Self::Failed,
        Self::Failover,
        Self::Unsent,
        Self::Assumed,
        Self::Cached,
        Self::Refused,
        Self::Correction,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Settled => "settled",
            Self::Failed => "failed",
            Self::Failover => "failover",
            Self::Unsent => "unsent",
            Self::Assumed => "assumed",
            Self::Cached => "cached",
            Self::Refused => "refused",
            Self::Correction => "correction",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|outcome| outcome.name() == name)
    }
}
