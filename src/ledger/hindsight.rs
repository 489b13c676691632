//! A final figure that shows only after its job was charged as assumed.

use super::settle::Doubt;
use super::{Books, Entry, Poll, Result};
use crate::budget::Outcome;

impl Books {
    /// Corrects a closed job's assumed charges to a final figure, once.
    pub(super) fn sight_closed(&mut self, poll: &Poll) -> Result<()> {
        let job = self.jobs.get(&mut *self.db, poll.job)?;
        if !job.is_some_and(|job| !job.is_open() && job.awaits_cost() && job.revision == poll.revision) {
            return Ok(());
        }
        let mut job = self.take_job(poll.job)?;
        let Some(total) = job.review(&poll.sighting, &self.rules.jobs, self.now) else {
            self.store(job);
            return Ok(());
        };
        let (mut owed, doubted) = (total as i64 - job.billed as i64, std::mem::take(&mut job.doubted));
        self.store(job);
        for id in doubted.into_iter().rev() {
            let Some(Doubt { hold, charge, .. }) = self.doubts.get(&mut *self.db, id)? else { continue };
            let (hold, charge) = (hold.clone(), *charge);
            let change = owed.max(-(charge as i64));
            owed -= change;
            if change != 0 {
                let entry = Entry::of(hold.clone(), Outcome::Assumed, self.now);
                self.correct(&entry, change, "Firecrawl has since shown the job's final cost")?;
            }
            if change > 0 {
                self.react(&hold, change as u64, Outcome::Settled)?;
                self.flag_overrun(&hold, hold.credits.min(hold.ceiling), charge + change as u64)?;
            }
            // The charge is now known, so no balance may lower it.
            self.doubts.take(&mut *self.db, id)?;
        }
        Ok(())
    }
}
