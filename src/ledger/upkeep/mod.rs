//! Keeping the ledger quick, small and provably right, and moving it.

mod backup;
mod copy;
mod fill;
mod fold;
mod prune;
mod verify;

pub use backup::{Backup, backup};
pub use copy::{Copied, copy};
pub use fill::{Cast, fill};
pub use fold::Folder;
pub use prune::prune;
pub use verify::{Verification, verify, verify_on};
