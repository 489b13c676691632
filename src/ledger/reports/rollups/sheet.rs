//! One period's totals, whole and split every way that a report asks for. No I/O.

use std::cmp::Reverse;
use std::ops::AddAssign;
use std::sync::Arc;

use foldhash::HashMap;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::budget::{Outcome, ScopeId};
use crate::ledger::Entry;

/// What a set of entries adds up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Figures {
    /// Charged, after corrections.
    pub credits: i64,
    /// Calls that were admitted or served from the cache.
    #[serde(default)]
    pub calls: i64,
    /// Calls that the gateway refused.
    #[serde(default)]
    pub refused: i64,
    /// Admitted calls that Firecrawl failed, or that never reached it.
    #[serde(default)]
    pub failed: i64,
    /// What the replies from the cache would have cost.
    #[serde(default)]
    pub saved: i64,
    /// Admitted calls whose cost could not be learned.
    #[serde(default)]
    pub assumed_calls: i64,
    /// What those were charged, before corrections.
    #[serde(default)]
    pub assumed_credits: i64,
}

impl Figures {
    pub fn of(entry: &Entry) -> Self {
        let calls = entry.calls as i64;
        let plain = Self { credits: entry.charge, calls, saved: entry.saved as i64, ..Self::default() };
        match entry.outcome {
            Outcome::Refused => Self { refused: calls, ..Self::default() },
            Outcome::Failed | Outcome::Unsent => Self { failed: calls, ..plain },
            Outcome::Assumed => Self { assumed_calls: calls, assumed_credits: entry.charge, ..plain },
            Outcome::Settled | Outcome::Failover | Outcome::Cached | Outcome::Correction => plain,
        }
    }

    /// Sorts the dearest first, then the busiest.
    pub fn rank(&self) -> Reverse<(i64, i64)> {
        Reverse((self.credits, self.calls + self.refused))
    }
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.credits += other.credits;
        self.calls += other.calls;
        self.refused += other.refused;
        self.failed += other.failed;
        self.saved += other.saved;
        self.assumed_calls += other.assumed_calls;
        self.assumed_credits += other.assumed_credits;
    }
}

/// [`Figures`], stored as a list without its trailing zeros.
#[derive(Clone, Copy, Deserialize)]
pub struct Packed(pub Figures);

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Figures { credits, calls, refused, failed, saved, assumed_calls, assumed_credits } = self.0;
        let all = [credits, calls, refused, failed, saved, assumed_calls, assumed_credits];
        all[..=all.iter().rposition(|&figure| figure != 0).unwrap_or(0)].serialize(serializer)
    }
}

/// A way to split spending.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    /// Keys that have no parent, each with all its descendants.
    #[default]
    Key,
    /// Child keys, each by itself.
    Child,
    Group,
    Account,
    Endpoint,
    Host,
    Tag,
    /// The codes of the gateway's refusals.
    Refusal,
}

const DIMENSIONS: usize = 8;

/// A scope by its id, or a text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
pub enum Subject {
    Id(ScopeId),
    Name(Arc<str>),
}

impl Subject {
    /// Entries that have no such thing.
    pub const NONE: Self = Self::Id(0);
    /// Those that a full sheet had no room for.
    pub const OTHER: Self = Self::Id(-1);

    pub fn id(id: Option<ScopeId>) -> Self {
        id.map_or(Self::NONE, Self::Id)
    }

    pub fn name(name: Option<&str>) -> Self {
        name.map_or(Self::NONE, |name| Self::Name(name.into()))
    }
}

// The derived one buffers each value and builds an error for each text, and a report reads half a million of them.
impl<'de> Deserialize<'de> for Subject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SubjectVisitor)
    }
}

struct SubjectVisitor;

impl Visitor<'_> for SubjectVisitor {
    type Value = Subject;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an id or a text")
    }

    fn visit_i64<E: de::Error>(self, id: i64) -> Result<Subject, E> {
        Ok(Subject::Id(id))
    }

    fn visit_u64<E: de::Error>(self, id: u64) -> Result<Subject, E> {
        id.try_into().map(Subject::Id).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Subject, E> {
        Ok(Subject::Name(name.into()))
    }
}

pub type Split = HashMap<Subject, Figures>;

#[derive(Default)]
pub struct Sheet {
    pub total: Figures,
    splits: [Split; DIMENSIONS],
}

/// A sheet as it is stored, which is quicker to read than to index.
#[derive(Serialize, Deserialize)]
pub struct Stored(Packed, [Vec<(Subject, Packed)>; DIMENSIONS]);

impl Stored {
    pub fn total(&self) -> Figures {
        self.0.0
    }

    pub fn split(&self, dimension: Dimension) -> impl Iterator<Item = (&Subject, Figures)> {
        self.1[dimension as usize].iter().map(|(subject, packed)| (subject, packed.0))
    }
}

impl Sheet {
    pub fn add(&mut self, dimension: Dimension, subject: &Subject, figures: Figures) {
        *self.splits[dimension as usize].entry(subject.clone()).or_default() += figures;
    }

    pub fn absorb(&mut self, other: &Stored) {
        self.total += other.total();
        for (split, cells) in self.splits.iter_mut().zip(&other.1) {
            split.reserve(cells.len().saturating_sub(split.len()));
            for (subject, packed) in cells {
                *split.entry(subject.clone()).or_default() += packed.0;
            }
        }
    }

    /// Keeps the `most` dearest subjects of each of these dimensions, and adds the rest to [`Subject::OTHER`].
    pub fn trim(&mut self, dimensions: &[Dimension], most: usize) {
        for &dimension in dimensions {
            let split = &mut self.splits[dimension as usize];
            if split.len() <= most {
                continue;
            }
            let mut named: Vec<_> = split.extract_if(|it, _| ![Subject::NONE, Subject::OTHER].contains(it)).collect();
            if named.len() > most {
                // Ties go by name, so that among equals the same ones stay from one fold to the next.
                named.select_nth_unstable_by(most, |a, b| (a.1.rank(), &a.0).cmp(&(b.1.rank(), &b.0)));
                let other = split.entry(Subject::OTHER).or_default();
                named.drain(most..).for_each(|(_, figures)| *other += figures);
            }
            split.extend(named);
        }
    }

    pub fn stored(self) -> Stored {
        let cells = |split: Split| split.into_iter().map(|(subject, figures)| (subject, Packed(figures))).collect();
        Stored(Packed(self.total), self.splits.map(cells))
    }
}
