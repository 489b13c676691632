//! Who may keep a connection when there are too few: a key can't fill them all, and an idle one makes way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::budget::Refusal;

/// A connection that has carried no key's request for this long is closed to let a new one in.
const IDLE: Duration = Duration::from_secs(1);
/// How long after finding none idle it is worth looking through them all again.
const RESPITE: Duration = Duration::from_millis(100);

tokio::task_local! {
    static SEAT: Arc<Seat>;
}

pub struct Seats {
    capacity: usize,
    room: Mutex<Room>,
}

#[derive(Default)]
struct Room {
    taken: HashMap<u64, Arc<Seat>>,
    last_id: u64,
    searched_in_vain: Option<Instant>,
}

struct Seat {
    state: Mutex<State>,
    evicted: Notify,
    most_per_key: usize,
}

enum State {
    IdleSince(Instant),
    Busy(#[expect(dead_code, reason = "held to be counted")] Arc<()>),
    Evicted,
}

/// One connection's seat, given up when dropped.
pub struct Place<'a> {
    seats: &'a Seats,
    id: u64,
    seat: Arc<Seat>,
}

impl Seats {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, room: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.room.lock().taken.is_empty()
    }

    pub fn take(&self) -> Option<Place<'_>> {
        let mut room = self.room.lock();
        if room.taken.len() >= self.capacity {
            if room.searched_in_vain.is_some_and(|at| at.elapsed() < RESPITE) {
                return None;
            }
            let now = Instant::now();
            let idle = room.taken.iter().find(|(_, seat)| seat.evict_if_idle(now)).map(|(&id, _)| id);
            room.searched_in_vain = idle.is_none().then_some(now);
            room.taken.remove(&idle?);
        }
        let (state, most_per_key) = (Mutex::new(State::IdleSince(Instant::now())), self.capacity - self.capacity / 4);
        room.last_id += 1;
        let (id, seat) = (room.last_id, Arc::new(Seat { state, evicted: Notify::new(), most_per_key }));
        room.taken.insert(id, seat.clone());
        Some(Place { seats: self, id, seat })
    }
}

impl Seat {
    fn evict_if_idle(&self, now: Instant) -> bool {
        let mut state = self.state.lock();
        let is_idle = matches!(*state, State::IdleSince(since) if now - since >= IDLE);
        if is_idle {
            *state = State::Evicted;
            self.evicted.notify_one();
        }
        is_idle
    }
}

impl Place<'_> {
    /// Runs a connection until it ends or has to make way.
    pub async fn serve(self, connection: impl Future) {
        tokio::select! {
            biased;
            _ = SEAT.scope(self.seat.clone(), connection) => {}
            () = self.seat.evicted.notified() => {}
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.seats.room.lock().taken.remove(&self.id);
    }
}

/// Keeps the current connection for a key's request, until [`vacate`].
pub fn occupy(presence: &Arc<()>) -> Result<(), Refusal> {
    SEAT.with(|seat| {
        let mut state = seat.state.lock();
        match *state {
            State::Busy(_) => {}
            State::IdleSince(_) if Arc::strong_count(presence) <= seat.most_per_key => {
                *state = State::Busy(presence.clone());
            }
            State::IdleSince(_) | State::Evicted => return Err(Refusal::Overloaded),
        }
        Ok(())
    })
}

pub fn vacate() {
    SEAT.with(|seat| {
        let mut state = seat.state.lock();
        if let State::Busy(_) = *state {
            *state = State::IdleSince(Instant::now());
        }
    });
}
