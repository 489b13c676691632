//! Keys, groups and windows: may this request go, and what does its ending cost? No I/O.

mod admit;
mod alert;
mod breaker;
mod hold;
mod job;
mod key;
mod refusal;
mod scope;
mod window;

pub use admit::{Ask, Choice, Decision, decide, permitted, vet};
pub use alert::{Alert, AlertKind};
pub use breaker::{Breaker, Freeze, Watch};
pub use hold::{Cost, Hold, HoldId, Outcome};
pub use job::{Cancel, CancelReason, Job, JobId, Sighting, Step};
pub use key::{Grace, Key, KeyRef, TokenHash};
pub use refusal::{Refusal, Shortfall};
pub use scope::{Book, Group, Limits, Raise, Role, Scope, ScopeId, State};
pub use window::{Balances, Calendar, Day, Tally, Window};
