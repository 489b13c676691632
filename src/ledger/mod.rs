//! Transactions, and the only SQL. The database is the one truth, so processes need no other coordination.

mod admit;
pub mod alerts;
mod batch;
mod books;
pub mod db;
mod entry;
pub mod gauges;
mod handle;
mod hindsight;
pub mod jobs;
pub mod manage;
mod queue;
mod refusals;
pub mod reports;
mod roster;
pub mod scopes;
mod settle;
mod shelf;
pub mod sign_in;
mod standing;
mod tasks;
mod ticket;
pub mod upkeep;
mod writer;

pub use admit::{Admitted, Grant, Placement, Purpose, REPLAY_LIFETIME, Request, cache_partition};
pub use books::{Actor, Books};
pub use entry::Entry;
pub use handle::{Admission, Ledger, Mode, Rules};
pub use jobs::{Poll, Started};
pub use refusals::Refused;
pub use settle::{Ending, Settlement};
pub use standing::Refreshed;
pub use tasks::{LEASE, Task};
pub use ticket::{Receipt, Ticket};

pub type Result<T> = std::result::Result<T, Error>;

/// The last four are written for the person who asked; the others are for the log.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the ledger's database failed: {0}")]
    Database(String),
    #[error("the ledger holds something unreadable: {0}")]
    Corrupt(String),
    #[error("the ledger can't be used: {0}")]
    Unusable(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// A conflict that one field of the input causes.
    #[error("{message}")]
    Taken { field: &'static str, message: String },
    #[error("{field}: {message}")]
    Invalid { field: String, message: String },
}

/// For a failure of the keyring within a transaction.
fn unusable(error: anyhow::Error) -> Error {
    Error::Unusable(format!("{error:#}"))
}
