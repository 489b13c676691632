//! Jobs: their pages come in upstream, and polls tell the ledger.

use firegate::budget::{Hold, Job, Sighting};
use firegate::ledger::db::Value;
use firegate::ledger::{Poll, jobs};

use super::history::History;
use crate::support::desk::{block_on, status};

impl History {
    pub fn poll_jobs(&mut self, count: usize) {
        for poll in std::mem::take(&mut self.stale) {
            if self.desk().job(poll.job).revision != poll.revision {
                self.send(poll);
                self.saw("stale poll");
            }
        }
        let chosen = self.random.choose_multiple(self.running.iter().copied(), count);
        for job in self.stored_jobs(&chosen) {
            // The others are left free for their appends.
            if !self.one_in(5) {
                self.round.touched.insert(job.id);
                self.poll(&job);
            }
        }
        // Each says that its job is over and cost nothing, and arrives only if an append overtakes it.
        let (recent, over) = (self.owners.keys().rev().take(4).copied(), status("completed", Some(0), 0, 0));
        let quiet: Vec<_> = recent.filter(|job| !self.round.touched.contains(job)).collect();
        self.stale = self.stored_jobs(&quiet).iter().map(|job| Poll::of(job, over.clone())).collect();
    }

    fn poll(&mut self, job: &Job) {
        let (id, dearest) = (job.id, if self.one_in(40) { 5 } else { 2 });
        let (more, cancel) = (self.random.u64(..8), self.one_in(30));
        let truth = self.paper.jobs.get_mut(&id).unwrap();
        for _ in 0..more.min(truth.pages - truth.completed) {
            truth.completed += 1;
            truth.used += self.random.u64(1..=dearest);
        }
        let (pages, completed, used) = (truth.pages, truth.completed, truth.used);
        let cancel = cancel && truth.holds.len() == 1 && completed < pages;
        let (sighting, total) = match self.random.u8(..60) {
            0..=2 => (Sighting::Silent, None),
            3 => (Sighting::CancelAnswered, None),
            4..=6 => (status("scraping", None, completed, pages), None),
            7 => (Sighting::Unknown, Some(None)),
            8 => (status("failed", None, completed, pages), Some(None)),
            _ if cancel => (status("cancelled", Some(used), completed, pages), Some(Some(used))),
            _ if completed == pages => (status("completed", Some(used), completed, pages), Some(Some(used))),
            _ => {
                if self.paper.can_settle(id) {
                    // It must cover what is still to come, and may grow only by what has been billed past it.
                    let (booked, held) = self.paper.standing(id);
                    let (due, to_come) = (used as i64 - booked, 2 * (pages - completed) as i64);
                    self.round.resized.push((id, held.min(due + to_come).max(due), held.max(due)));
                }
                (status("scraping", Some(used), completed, pages), None)
            }
        };
        if let Some(total) = total.filter(|_| self.paper.can_settle(id)) {
            self.paper.job(id).cancelled = cancel;
            self.end_job(id, total);
        }
        if self.one_in(20) && total.is_some() {
            self.send(Poll::of(job, sighting.clone()));
        }
        self.send(Poll::of(job, sighting));
    }

    pub fn end_job(&mut self, id: i64, total: Option<u64>) {
        self.paper.settle_job(id, total);
        // Pages that are left are never billed.
        let truth = self.paper.job(id);
        truth.pages = truth.completed;
        self.running.remove(&id);
        self.saw("job ended");
    }

    /// A client polls a job whose one hold was charged as assumed.
    pub fn show_final_figure(&mut self, id: i64) {
        let truth = &self.paper.jobs[&id];
        let over = status("completed", Some(truth.used), truth.completed, truth.completed);
        let change = truth.used as i64 - self.paper.standing(id).0;
        block_on(self.desk().0.sight(Poll::of(&self.desk().job(id), over))).unwrap();
        if change != 0 {
            self.paper.correct(id, change);
        }
        self.paper.hold(id).confirmed = true;
        self.saw("late figure");
    }

    /// How far a hold shrinks is the ledger's choice, within bounds.
    pub fn adopt_sizes(&mut self) {
        let resized = std::mem::take(&mut self.round.resized);
        let ids: Vec<_> = resized.iter().flat_map(|&(job, ..)| self.paper.open_holds(job)).collect();
        let sql = "SELECT document FROM holds WHERE id = ANY($1)";
        for hold in self.desk().read(|db| db.all(sql, &[Value::Ints(&ids)], |row| row.json::<Hold>(0))) {
            if (hold.credits as i64) < self.paper.holds[&hold.id].credits {
                self.saw("shrunk");
            }
            self.paper.resize(hold.id, hold.credits as i64);
        }
        for (job, least, most) in resized {
            let held = self.paper.standing(job).1;
            assert!((least..=most).contains(&held), "{:?} holds {held}, not {least}..={most}", self.paper.jobs[&job]);
        }
    }

    /// Ends every job, and checks that each credit that one was billed has been booked.
    pub fn finish_jobs(&mut self) {
        for job in self.stored_jobs(&self.running.iter().copied().collect::<Vec<_>>()) {
            let truth = &self.paper.jobs[&job.id];
            let (used, over) = (truth.used, status("completed", Some(truth.used), truth.completed, truth.completed));
            self.send(Poll::of(&job, over));
            self.end_job(job.id, Some(used));
        }
        self.await_receipts();
        for job in self.stored_jobs(&self.paper.jobs.keys().copied().collect::<Vec<_>>()) {
            let (truth, booked) = (&self.paper.jobs[&job.id], self.paper.standing(job.id).0);
            let assumed = truth.holds.iter().any(|id| self.paper.holds[id].is_assumed());
            assert!(!job.is_open() && (assumed || booked == truth.used as i64), "{booked} booked for {truth:?}");
        }
    }

    fn stored_jobs(&self, ids: &[i64]) -> Vec<Job> {
        let mut stored = self.desk().read(|db| jobs::by_ids(db, ids));
        assert_eq!(stored.len(), ids.len());
        stored.sort_by_key(|job| job.id);
        stored
    }

    fn send(&mut self, poll: Poll) {
        let process = self.any_process();
        self.round.receipts.push(self.processes[process].desk.0.sight(poll));
        self.saw("operations");
    }
}
