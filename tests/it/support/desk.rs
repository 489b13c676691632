//! A ledger in this process, driven as the proxy and the workers drive it.

use std::sync::{Arc, LazyLock, mpsc};
use std::time::Instant;

use firegate::budget::*;
use firegate::config::Settings;
use firegate::credits::Credits;
use firegate::firecrawl::{Endpoint, Permission, Version};
use firegate::ledger::*;
use firegate::pool::{Account, Credential};
use firegate::pricing::{Order, Prices};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{Clock, PATIENCE};

/// Closed when dropped. A ticket that outlives it is like one whose process was killed.
pub struct Desk(pub Ledger);

impl Drop for Desk {
    fn drop(&mut self) {
        self.0.close();
    }
}

#[track_caller]
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap());
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, future).await }).expect("the ledger to answer")
}

/// Polls once, which is what sends an operation to the writer.
fn begin<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> BoxFuture<'static, T> {
    let mut future = future.boxed();
    (&mut future).now_or_never().map_or(future, |done| async { done }.boxed())
}

impl Desk {
    /// Returns once its first heartbeat has closed the calls of dead processes.
    pub fn open(settings: &Settings, clock: &Clock) -> Self {
        let desk = Self(clock.ledger(settings, Mode::Serve));
        desk.catch_up();
        desk
    }

    /// Waits until the writer has been through all that it was sent.
    pub fn catch_up(&self) {
        // The first may run ahead of the batch that it arrived with.
        (0..2).for_each(|_| self.write(|_| Ok(())));
    }

    #[track_caller]
    pub fn write<T: Send + 'static>(&self, work: impl FnOnce(&mut Books) -> Result<T> + Send + 'static) -> T {
        block_on(self.0.write(work)).unwrap()
    }

    #[track_caller]
    pub fn read<T>(&self, work: impl FnOnce(&mut dyn db::Db) -> Result<T>) -> T {
        self.0.read_blocking(work).unwrap()
    }

    /// Keeps the writer waiting while `send` runs, so that all it sends is one batch.
    pub fn in_one_batch<T>(&self, send: impl FnOnce() -> T) -> T {
        let ((entered, inside), (release, released), ledger) = (mpsc::channel(), mpsc::channel::<()>(), self.0.clone());
        let wait = move |_: &mut Books| Ok((entered.send(()), released.recv()));
        let _waiting = begin(async move { ledger.write(wait).await });
        inside.recv().unwrap();
        let sent = send();
        drop(release);
        sent
    }

    pub fn add(&self, limits: Limits, role: Role) -> ScopeId {
        let name = format!("s{:x}", fastrand::u64(..));
        let (public_id, created_at) = (name.clone(), self.0.now());
        let scope = Scope { id: 0, public_id, name, limits, raise: None, created_at, retired_at: None, role };
        self.write(|books| books.insert(scope)).id
    }

    pub fn add_account(&self, account: Account) -> ScopeId {
        self.add(Limits::default(), Role::Account(Account { credentials: vec![Credential::default()], ..account }))
    }

    pub fn add_key(&self, limits: Limits, key: Key) -> KeyRef {
        let ancestors = key.ancestors.clone();
        KeyRef { id: self.add(limits, Role::Key(Key { allow: Permission::DEFAULT.into(), ..key })), ancestors }
    }

    pub fn change(&self, id: ScopeId, change: impl FnOnce(&mut Scope) + Send + 'static) {
        self.write(move |books| {
            let mut scope = Scope::clone(&books.book(id)?.scope);
            change(&mut scope);
            books.replace(scope)
        });
    }

    /// Sends a request without waiting for the answer.
    pub fn apply(&self, request: Request) -> BoxFuture<'static, Admission> {
        let ledger = self.0.clone();
        begin(async move { ledger.admit(Arc::new(request), Instant::now()).await })
    }

    pub fn book(&self, id: ScopeId) -> Book {
        self.read(|db| scopes::books(db, &[id])).remove(0)
    }

    pub fn job(&self, id: JobId) -> Job {
        self.read(|db| jobs::by_ids(db, &[id])).remove(0)
    }

    pub fn holds(&self) -> Vec<Hold> {
        self.read(|db| db.all("SELECT document FROM holds", &[], |row| row.json(0)))
    }

    #[track_caller]
    pub fn verify(&self) {
        assert_eq!(self.read(upkeep::verify_on).differences, [""; 0]);
    }

    /// Oldest first.
    pub fn entries(&self) -> Vec<Entry> {
        self.read(|db| db.all(&format!("SELECT {} FROM entries ORDER BY id", Entry::COLUMNS), &[], Entry::read))
    }
}

pub fn order(endpoint: Endpoint, body: Value) -> Arc<Order> {
    let Value::Object(body) = body else { panic!("a body is an object") };
    Arc::new(Order::new(endpoint, Version::V2, body, &Prices::built_in()).unwrap())
}

/// A scrape whose ceiling is `credits`.
pub fn scrape_of(credits: Credits) -> Arc<Order> {
    order(Endpoint::Scrape, json!({"url": "https://example.com", "parsers": [{"type": "pdf", "maxPages": credits}]}))
}

/// A batch whose pages have a ceiling of 2 each.
pub fn batch_of(pages: u64) -> Arc<Order> {
    let urls: Vec<_> = (0..pages).map(|page| format!("https://example.com/{page}")).collect();
    order(Endpoint::BatchScrape, json!({"urls": urls, "parsers": [{"type": "pdf", "maxPages": 2}]}))
}

pub fn request(key: &KeyRef, order: Arc<Order>) -> Request {
    Request {
        id: "request".into(),
        key: key.clone(),
        token: None,
        order,
        body: Default::default(),
        tag: None,
        placement: Placement::Any,
        idempotency_key: None,
        purpose: Purpose::Send,
        spurned: Vec::new(),
        counted: false,
    }
}

pub fn costing(cost: Cost) -> Ending {
    Ending::Settled(Settlement::of(cost))
}

pub fn started(ticket: &Ticket) -> Ending {
    let Grant { hold, fit, .. } = ticket.grant;
    let upstream_id = format!("job-{hold}");
    Ending::Started(Box::new(Started { upstream_id, thread_id: None, version: Version::V2, fit, page_timeout: None }))
}

pub fn status(status: &str, credits: Option<Credits>, completed: u64, total: u64) -> Sighting {
    Sighting::Status { status: status.into(), credits, completed: Some(completed), total: Some(total) }
}
