//! All that is waiting to be written, decided in one transaction with a fixed number of round trips.

use std::time::Instant;

use tokio::sync::oneshot;

use super::admit::{Attempt, Verdict};
use super::queue::Applicant;
use super::roster::Roster;
use super::{Books, Ending, Entry, Placement, Poll, Result};
use crate::budget::{Hold, HoldId, KeyRef};

/// Something that has happened upstream. It must be booked however long that takes.
pub(super) struct Fact {
    pub what: Happened,
    /// Signalled once it is durable.
    pub done: Option<oneshot::Sender<()>>,
}

pub(super) enum Happened {
    Ended { hold: HoldId, key: KeyRef, ending: Ending },
    Polled(Poll),
}

#[derive(Default)]
pub(super) struct Batch {
    pub facts: Vec<Fact>,
    pub applicants: Vec<Applicant>,
    pub refusals: Vec<Entry>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.facts.len() + self.applicants.len() + self.refusals.len()
    }

    /// Gives each applicant's verdict. The applicant at index `n` gets hold `first_hold + n`, if it gets one.
    pub fn decide(
        &self,
        books: &mut Books,
        roster: &mut Roster,
        process: i64,
        first_hold: HoldId,
    ) -> Result<Vec<Verdict>> {
        let keys = self.facts.iter().map(|fact| match &fact.what {
            Happened::Ended { key, .. } | Happened::Polled(Poll { key, .. }) => key,
        });
        let keys = keys.chain(self.applicants.iter().map(|applicant| &applicant.request.key));
        books.scopes.load(&mut *books.db, keys.flat_map(KeyRef::lineage))?;
        let holds = self.load_work(books)?;

        if !self.applicants.is_empty() {
            roster.update(books, self.applicants.iter().any(|applicant| applicant.wide))?;
        }
        let offers: Vec<_> = self.applicants.iter().map(|it| roster.offer(books, &it.request, it.wide)).collect();
        let held =
            holds.iter().filter_map(|&id| books.holds.peek(id).or(books.doubts.peek(id).map(|doubt| &doubt.hold)));
        let mut others: Vec<_> = held.flat_map(Hold::scopes).collect();
        others.extend(self.applicants.iter().filter_map(|applicant| books.group_of(&applicant.request.key)));
        others.extend(offers.iter().flat_map(|(accounts, _)| accounts));
        books.scopes.load(&mut *books.db, others)?;

        // Endings first: the credits that they free can serve the calls in the same batch.
        for fact in &self.facts {
            match &fact.what {
                Happened::Ended { hold, ending, .. } => books.end(*hold, ending)?,
                Happened::Polled(poll) => books.sight(poll)?,
            }
        }
        let (at, day, now) = (books.now, books.today, Instant::now());
        books.entries.extend(self.refusals.iter().map(|refusal| Entry { at, day, ..refusal.clone() }));
        let attempts = self.applicants.iter().zip(&offers).zip(first_hold..);
        attempts
            .map(|((applicant, offer), hold)| {
                // An earlier call in this batch may have given the key its home.
                let homed = applicant.request.placement == Placement::Home;
                let again = homed.then(|| roster.offer(books, &applicant.request, applicant.wide));
                let (accounts, exhaustive) = again.as_ref().unwrap_or(offer);
                let patient = applicant.is_patient(&books.rules.queue, now);
                books.admit(&applicant.request, &Attempt { accounts, exhaustive: *exhaustive, patient, process, hold })
            })
            .collect()
    }

    /// Reads the replays, holds, jobs and doubts that the batch may touch, and gives the ids of those holds.
    fn load_work(&self, books: &mut Books) -> Result<Vec<HoldId>> {
        let db = &mut *books.db;
        let (mut holds, mut jobs) = (Vec::new(), Vec::new());
        for fact in &self.facts {
            match &fact.what {
                Happened::Ended { hold, .. } => holds.push(*hold),
                Happened::Polled(poll) => jobs.push(poll.job),
            }
        }
        jobs.extend(self.applicants.iter().filter_map(|applicant| match applicant.request.placement {
            Placement::Append { job, .. } => Some(job),
            _ => None,
        }));
        let replays: Vec<_> = self.applicants.iter().filter_map(|applicant| applicant.request.replay_id()).collect();
        books.replays.load(db, replays.iter().copied())?;
        for replay in replays.iter().filter_map(|&id| books.replays.peek(id)) {
            holds.push(replay.hold);
            jobs.push(replay.job);
        }
        books.holds.load(db, holds.iter().copied())?;
        books.doubts.load(db, holds.iter().copied().filter(|&id| books.holds.peek(id).is_none()))?;
        jobs.extend(holds.iter().filter_map(|&id| books.holds.peek(id)?.job));
        books.jobs.load(db, jobs.iter().copied())?;
        holds.extend(jobs.iter().filter_map(|&id| books.jobs.peek(id)).flat_map(|job| &job.holds));
        books.holds.load(db, holds.iter().copied())?;
        let open = holds.len();
        holds.extend(jobs.iter().filter_map(|&id| books.jobs.peek(id)).flat_map(|job| &job.doubted));
        books.doubts.load(db, holds[open..].iter().copied())?;
        Ok(holds)
    }
}
