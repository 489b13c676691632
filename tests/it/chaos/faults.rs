//! The deck of faults. One is counted only if it struck.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{JoinHandle, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use firegate::simulator::{Effect, Fault, FaultId, JobFault, Route};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::PATIENCE_MS;
use super::fleet::Fleet;
use super::load::Load;
use crate::support::{Cluster, Process, Rig, Signal, Tap, eventually, wait_for};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill,
    Pause,
    DatabaseRestart,
    DatabaseCrash,
    LostCommit,
    FullDisk,
    UpstreamReset,
    UpstreamStall,
    UpstreamGarbage,
    UpstreamError,
    UpstreamRateLimit,
    BrokenPoll,
    BrokenJob,
    ClientVanishes,
    ClientStopsReading,
}
use Kind::*;

#[rustfmt::skip]
const DECK: [Kind; 15] = [
    Kill, Kill, Kill, Kill, Pause, UpstreamReset, UpstreamStall, UpstreamGarbage, UpstreamError, UpstreamRateLimit,
    BrokenPoll, BrokenJob, ClientVanishes, ClientVanishes, ClientStopsReading,
];
const ON_SQLITE: [Kind; 2] = [FullDisk, FullDisk];
const ON_POSTGRES: [Kind; 4] = [DatabaseRestart, DatabaseCrash, LostCommit, LostCommit];

pub struct Injector<'a> {
    rig: &'a Rig,
    fleet: &'a Fleet<'a>,
    load: &'a Load<'a>,
    database: Option<&'a (Tap, Arc<Cluster>)>,
    random: Rng,
    struck: BTreeMap<Kind, u64>,
    armed: Vec<(Kind, FaultId)>,
    /// Faults that last, so that others strike meanwhile.
    lasting: Vec<JoinHandle<()>>,
}

impl<'a> Injector<'a> {
    pub fn new(
        rig: &'a Rig,
        fleet: &'a Fleet<'a>,
        load: &'a Load<'a>,
        database: Option<&'a (Tap, Arc<Cluster>)>,
        seed: u64,
    ) -> Self {
        let (struck, armed, lasting) = Default::default();
        Self { rig, fleet, load, database, random: Rng::with_seed(seed), struck, armed, lasting }
    }

    pub fn play_deck(&mut self) {
        let mut deck = [&DECK[..], if self.database.is_some() { &ON_POSTGRES } else { &ON_SQLITE }].concat();
        self.random.shuffle(&mut deck);
        for kind in deck {
            // On a slow machine, faults on a timer would leave no calls to strike.
            let wanted = self.load.successes.load(SeqCst) + self.random.u64(2..8);
            eventually("calls to succeed again", || self.load.successes.load(SeqCst) >= wanted);
            self.inject(kind);
        }
    }

    pub fn finish(mut self) -> BTreeMap<Kind, u64> {
        self.rig.simulator.clear_faults();
        self.lasting.into_iter().for_each(|fault| fault.join().unwrap());
        for (kind, id) in self.armed {
            *self.struck.entry(kind).or_default() += self.rig.simulator.fault_hits(id);
        }
        self.struck
    }

    fn inject(&mut self, kind: Kind) {
        if let Some(fault) = self.upstream(kind) {
            return self.armed.push((kind, self.rig.simulator.inject(fault.times(1))));
        }
        match (kind, self.database) {
            (Kill, _) => self.victim().1.signal(Signal::KILL),
            (Pause, _) => {
                let (slot, process) = self.victim();
                self.fleet.give_back(slot, process.clone());
                process.signal(Signal::STOP);
                self.after(2 * PATIENCE_MS, move || process.signal(Signal::CONT));
            }
            (DatabaseRestart | DatabaseCrash, Some((_, cluster))) => {
                if kind == DatabaseCrash {
                    cluster.crash()
                } else {
                    cluster.stop()
                }
                self.endure_outage();
                cluster.start();
            }
            (LostCommit, Some((tap, _))) => {
                tap.lose_next_commit();
                eventually("a commit to be lost", || tap.has_lost_it());
            }
            (FullDisk, _) => self.fill_disk(),
            (ClientVanishes, _) if self.random.bool() => drop((self.caller("delay_ms=200"), sleep(ms(60)))),
            (ClientVanishes, _) => {
                // Closing with part of the reply unread sends a reset.
                let mut stream = self.caller("bytes=500000");
                self.after(0, move || drop(stream.read(&mut [0])));
            }
            (ClientStopsReading, _) => {
                let stream = self.caller("bytes=5000000");
                self.after(4 * PATIENCE_MS, move || drop(stream));
            }
            _ => unreachable!("{kind:?} is not in this database's deck"),
        }
        *self.struck.entry(kind).or_default() += 1;
    }

    fn upstream(&mut self, kind: Kind) -> Option<Fault> {
        let billed = self.random.u8(..4) > 0;
        let garbage = [Effect::Garbage { billed }, Effect::CutBody, Effect::reply(200, "{\"success\": tr", billed)];
        let garbage = self.random.choice(garbage)?;
        let effect = match kind {
            UpstreamReset => Effect::Reset { billed },
            UpstreamStall => Effect::Silence { billed },
            UpstreamGarbage => garbage,
            UpstreamError => Effect::reply(self.random.choice([500, 502, 503])?, "{\"success\": false}", billed),
            UpstreamRateLimit => Effect::RateLimited { seconds: 1, header: true },
            BrokenPoll => return Some(Fault::new(garbage).routes([Route::Status, Route::Cancel])),
            BrokenJob => {
                use JobFault::*;
                Effect::Job(self.random.choice([UnknownForPolls(2), CreditsAbsent, Expired, FailsToStart])?)
            }
            _ => return None,
        };
        let jobs_only = self.random.u8(..4) == 0;
        Some(Fault::new(effect).routes(if jobs_only { vec![Route::Crawl, Route::Batch] } else { Route::BILLED.into() }))
    }

    /// A gateway that serves, taken out of the reach of new calls.
    fn victim(&mut self) -> (usize, Arc<Process>) {
        wait_for("a gateway that serves", || {
            let slot = self.random.choice(self.fleet.slots_serving())?;
            Some((slot, self.fleet.take(slot)?))
        })
    }

    fn caller(&mut self, query: &str) -> TcpStream {
        wait_for("a gateway to take a call", || {
            self.load.send_only(self.random.choice(self.fleet.slots_serving())?, query).ok()
        })
    }

    fn after(&mut self, delay_ms: u64, end: impl FnOnce() + Send + 'static) {
        let due = Instant::now() + ms(delay_ms);
        self.lasting.push(std::thread::spawn(move || {
            sleep(due - Instant::now());
            end();
        }));
    }

    /// Sometimes a gateway dies with settlements that it could not write.
    fn endure_outage(&mut self) {
        sleep(ms(self.random.u64(100..PATIENCE_MS / 2)));
        if self.random.u8(..3) == 0 && !self.fleet.slots_serving().is_empty() {
            self.inject(Kill);
        }
    }

    /// No file may be written past a point, which is sometimes in the middle of a commit.
    fn fill_disk(&mut self) {
        let log = self.rig.store.sqlite_file().with_extension("sqlite-wal").metadata().unwrap().len();
        let room = if self.random.bool() { 0 } else { log.min(1 << 20) + self.random.u64(..20_000) };
        let slots = self.fleet.slots_serving().into_iter();
        let gateways: Vec<_> = slots.filter_map(|slot| Some((slot, self.fleet.take(slot)?))).collect();
        let limit = |current| {
            for (_, process) in gateways.iter().filter(|(_, process)| process.is_running()) {
                let _ =
                    prlimit(Pid::from_raw(process.pid() as i32), Resource::Fsize, Rlimit { current, maximum: None });
            }
        };
        limit(Some(room));
        gateways.iter().for_each(|(slot, process)| self.fleet.give_back(*slot, process.clone()));
        let failures = || gateways.iter().map(|(_, it)| it.logs().matches("could not").count()).sum::<usize>();
        let before = failures();
        eventually("a write to fail", || failures() > before);
        self.endure_outage();
        limit(None);
    }
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}
