//! Accounts, their limits and their score: which credential carries a call? No I/O.

mod account;
mod balance;
mod plan;
mod route;
mod standing;

pub use account::{Account, Credential, Fingerprint};
pub use balance::{Balance, Comparison, Report};
pub use plan::Plan;
pub use route::{Offer, Score, Skip, best};
pub use standing::{CHECK_WAIT, Signal, Standing};
