//! The ledger as the rest of the program uses it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot, watch};

use super::batch::{Fact, Happened};
use super::db::{Connector, Db};
use super::queue::Applicant;
use super::refusals::Runs;
use super::writer::{Op, Writer};
use super::{Admitted, Books, Error, Poll, Receipt, Refused, Request, Result, Task, Ticket, tasks};
use crate::budget::{Calendar, Refusal};
use crate::clock::{self, Millis};
use crate::config::{self, Settings};

const READERS: usize = 8;
/// How long a read waits for its turn, so that a database that hangs gives errors rather than a pile of callers.
const READ_PATIENCE: Duration = Duration::from_secs(30);
/// How long a read waits for a connection, and the least that it does after queueing for its turn.
const CONNECTION_PATIENCE: Duration = Duration::from_secs(3);
const LEAST_CONNECTION_PATIENCE: Duration = Duration::from_millis(50);

pub type Admission = std::result::Result<Admitted<Ticket>, Refusal>;

/// The settings that decide what is booked.
pub struct Rules {
    pub calendar: Calendar,
    pub queue: config::Queue,
    pub jobs: config::Jobs,
    pub refresh: config::Refresh,
    pub thresholds: Vec<u64>,
    pub dead_after: Millis,
    /// Stands in for the database's clock, so that a test can move the time.
    pub clock: Option<Arc<AtomicI64>>,
    /// How far the database's clock was ahead of this host's at the last transaction.
    pub skew: AtomicI64,
}

impl Rules {
    pub fn of(settings: &Settings) -> Self {
        Self {
            calendar: Calendar(settings.timezone.clone()),
            queue: settings.queue,
            jobs: settings.jobs,
            refresh: settings.refresh,
            thresholds: settings.alerts.thresholds.clone(),
            dead_after: settings.replicas.dead_after_ms as Millis,
            clock: None,
            skew: AtomicI64::new(0),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Admits calls, so it keeps a heartbeat and looks after the calls of dead processes.
    Serve,
    Manage,
}

/// Cheap to clone. Open it and [`Ledger::close`] it outside Tokio, since both block.
#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

struct Shared {
    writer: Sender<Op>,
    thread: Mutex<Option<JoinHandle<()>>>,
    readers: Mutex<Option<r2d2::Pool<Connector>>>,
    reading: Semaphore,
    refusals: Arc<Mutex<Runs>>,
    rules: Arc<Rules>,
    due: watch::Receiver<()>,
    created: bool,
}

impl Ledger {
    pub fn open(settings: &Settings, mode: Mode) -> Result<Self> {
        Self::open_with(settings, Rules::of(settings), mode)
    }

    pub fn open_with(settings: &Settings, rules: Rules, mode: Mode) -> Result<Self> {
        let connector = Connector { database: settings.database.clone(), ca_file: settings.database_ca_file.clone() };
        let (db, created) = connector.writer()?;
        let (rules, refusals, (signal, due)) = (Arc::new(rules), Arc::<Mutex<Runs>>::default(), watch::channel(()));
        let mut books = Books::new(db, rules.clone(), signal);
        let register = |books: &mut Books| {
            books.db.scalar("INSERT INTO processes (seen_at) VALUES ($1) RETURNING id", &[books.now.into()])
        };
        // Even with nothing to register, the transaction tells the database's time.
        let process = books.transact(|books| (mode == Mode::Serve).then(|| register(books)).transpose())?;

        let (writer, inbox) = mpsc::channel();
        let work = Writer::new(books, (writer.clone(), inbox), refusals.clone(), process);
        let thread = std::thread::Builder::new().name("ledger".into()).spawn(|| {
            // Without its writer the process can only refuse. Dying lets a supervisor start one that works.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work.run())).is_err() {
                std::process::abort();
            }
        });
        let readers = r2d2::Pool::builder()
            .max_size(READERS as u32)
            .min_idle(Some(0))
            .connection_timeout(CONNECTION_PATIENCE)
            .error_handler(Box::new(r2d2::NopErrorHandler))
            .build_unchecked(connector);
        Ok(Self(Arc::new(Shared {
            writer,
            thread: Mutex::new(Some(thread.map_err(|error| Error::Database(error.to_string()))?)),
            readers: Mutex::new(Some(readers)),
            reading: Semaphore::new(READERS),
            refusals,
            rules,
            due,
            created,
        })))
    }

    /// Whether opening it made a new ledger.
    pub fn is_new(&self) -> bool {
        self.0.created
    }

    pub fn rules(&self) -> &Rules {
        &self.0.rules
    }

    /// The database's time, as near as this host knows it. What is booked goes by [`Books::now`].
    pub fn now(&self) -> Millis {
        let Rules { clock, skew, .. } = self.rules();
        clock.as_ref().map_or_else(|| clock::now() + skew.load(Ordering::Relaxed), |clock| clock.load(Ordering::SeqCst))
    }

    /// Takes a durable hold, waiting its turn if need be. Dropping the future gives up the place, or the hold.
    pub async fn admit(&self, request: Arc<Request>, arrived: Instant) -> Admission {
        let (reply, answer) = oneshot::channel();
        self.send(Op::Admit(Applicant { request, arrived, reply, wide: false, waited: false }));
        answer.await.unwrap_or(Err(Refusal::LedgerUnavailable))
    }

    /// Books what a poll or a cancel showed.
    pub fn sight(&self, poll: Poll) -> Receipt {
        let (done, receipt) = oneshot::channel();
        self.send(Op::Book(Fact { what: Happened::Polled(poll), done: Some(done) }));
        receipt
    }

    pub fn refused(&self, refused: &Refused) {
        self.0.refusals.lock().add(refused);
    }

    /// Runs `work` in a write transaction. Calls wait meanwhile, so keep it short.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Books) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.send(Op::Run(Box::new(move |books| drop(reply.send(books.transact(work))))));
        answer.await.map_err(|_| closed())?
    }

    /// Runs `work` on a connection that neither waits for the writer nor holds it up.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let arrived = Instant::now();
        let turn = tokio::time::timeout(READ_PATIENCE, self.0.reading.acquire()).await;
        let _turn = turn.map_err(|_| Error::Database("every reader stayed busy".into()))?.map_err(|_| closed())?;
        // While the database is away, the reads in the queue must not each wait for it afresh.
        let (ledger, patience) =
            (self.clone(), CONNECTION_PATIENCE.saturating_sub(arrived.elapsed()).max(LEAST_CONNECTION_PATIENCE));
        let read = tokio::task::spawn_blocking(move || ledger.read_within(patience, work));
        read.await.map_err(|error| Error::Database(error.to_string()))?
    }

    /// [`Self::read`], for a thread outside Tokio.
    pub fn read_blocking<T>(&self, work: impl FnOnce(&mut dyn Db) -> Result<T>) -> Result<T> {
        self.read_within(CONNECTION_PATIENCE, work)
    }

    fn read_within<T>(&self, patience: Duration, work: impl FnOnce(&mut dyn Db) -> Result<T>) -> Result<T> {
        let readers = self.0.readers.lock().clone().ok_or_else(closed)?;
        work(&mut **readers.get_timeout(patience).map_err(|error| Error::Database(error.to_string()))?)
    }

    /// Whether the database answers. The pool tries a connection before it lends it.
    pub async fn ping(&self) -> Result<()> {
        self.read(|_| Ok(())).await
    }

    /// Claims tasks that are due, leaving alone the lanes given. A database that fails gives none.
    pub async fn claim(&self, task: Task, most: usize, except_lanes: Vec<i64>) -> Vec<i64> {
        // Asked of a reader first, so that an idle worker takes no write lock.
        if most == 0 || !self.read(move |db| tasks::any_due(db, task)).await.unwrap_or(false) {
            return Vec::new();
        }
        self.write(move |books| books.claim(task, most as u32, &except_lanes)).await.unwrap_or_default()
    }

    /// Changes whenever this process makes a background task due.
    pub fn tasks_due(&self) -> watch::Receiver<()> {
        self.0.due.clone()
    }

    /// Books what is pending and stops the writer.
    pub fn close(&self) {
        self.send(Op::Stop);
        if let Some(thread) = self.0.thread.lock().take() {
            let _ = thread.join();
        }
        self.0.readers.lock().take();
    }

    /// If the writer has stopped, dropping the operation tells whoever waits for it.
    fn send(&self, op: Op) {
        let _ = self.0.writer.send(op);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let _ = self.writer.send(Op::Stop);
    }
}

fn closed() -> Error {
    Error::Database("it has been closed".into())
}
