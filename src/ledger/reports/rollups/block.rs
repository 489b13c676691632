//! A Bloom filter for each run of entries. It stands in for the indexes that every call would have to write.

use crate::budget::ScopeId;
use crate::clock::Millis;
use crate::ledger::db::{Row, Table, Value};
use crate::ledger::reports::Status;
use crate::ledger::{Entry, Result};

/// Block `n` covers this many ids from `n` times as much.
pub const BLOCK: i64 = 1_024;
/// Six bits a character, so that it is text. With two new terms an entry, one block in 55 is searched in vain.
const CHARACTERS: usize = 3_000;
const PROBES: u64 = 4;

/// Something that a search of the log can ask for, hashed.
#[derive(Clone, Copy)]
pub struct Term(u64);

impl Term {
    pub fn scope(id: ScopeId) -> Self {
        Self::of(&id.to_le_bytes())
    }

    pub fn text(text: &str) -> Self {
        Self::of(text.as_bytes())
    }

    /// FNV-1a. Its bits are stored, so it must never change, which no hashing library here promises.
    fn of(bytes: &[u8]) -> Self {
        Self(bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ byte as u64).wrapping_mul(0x100_0000_01b3)))
    }

    /// Each as the index of a character, and a mask.
    fn bits(self) -> impl Iterator<Item = (usize, u8)> {
        let mixed = (self.0 ^ self.0 >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (0..PROBES).map(move |probe| {
            let bit = ((mixed >> 32) + probe * (mixed & 0xffff_ffff)) as usize % (6 * CHARACTERS);
            (bit / 6, 1 << (bit % 6))
        })
    }

    pub fn may_be_in(self, bits: &str) -> bool {
        self.bits()
            .all(|(index, mask)| bits.as_bytes().get(index).is_none_or(|byte| byte.wrapping_sub(b'0') & mask != 0))
    }
}

pub struct Block {
    first_at: Millis,
    last_at: Millis,
    bits: Vec<u8>,
}

impl Default for Block {
    fn default() -> Self {
        Self { first_at: Millis::MAX, last_at: Millis::MIN, bits: vec![0; CHARACTERS] }
    }
}

impl Block {
    pub const SELECT: &str = "SELECT id, first_at, last_at, bits FROM blocks";
    pub const TABLE: Table = Table {
        name: "blocks",
        columns: &["id", "first_at", "last_at", "bits"],
        conflict: "ON CONFLICT (id) DO UPDATE
                   SET first_at = excluded.first_at, last_at = excluded.last_at, bits = excluded.bits",
    };

    pub fn add(&mut self, entry: &Entry, lineage: &[ScopeId]) {
        self.span(entry.at, entry.at);
        let named = [Some(entry.outcome.name()), Some(Status::of(entry).name()), entry.endpoint.map(|it| it.name())];
        let free = [&entry.host, &entry.tag, &entry.request_id, &entry.code].map(Option::as_deref);
        let texts = named.into_iter().chain(free).flatten().map(Term::text);
        for term in texts.chain(lineage.iter().copied().chain(entry.account).map(Term::scope)) {
            term.bits().for_each(|(index, mask)| self.bits[index] |= mask);
        }
    }

    /// Adds what a row of [`Self::SELECT`] holds.
    pub fn absorb(&mut self, row: &dyn Row) -> Result<()> {
        self.span(row.get(1)?, row.get(2)?);
        let stored = row.text(3)?.unwrap_or_default().bytes();
        self.bits.iter_mut().zip(stored).for_each(|(bits, byte)| *bits |= byte.wrapping_sub(b'0') & 63);
        Ok(())
    }

    fn span(&mut self, first_at: Millis, last_at: Millis) {
        (self.first_at, self.last_at) = (self.first_at.min(first_at), self.last_at.max(last_at));
    }

    pub fn values(&self, id: i64) -> [Value<'static>; 4] {
        let bits: String = self.bits.iter().map(|bits| char::from(b'0' + bits)).collect();
        [id.into(), self.first_at.into(), self.last_at.into(), bits.into()]
    }
}
