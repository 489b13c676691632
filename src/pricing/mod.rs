//! From a request to its ceiling, and the rewrite that makes the ceiling true. No I/O.
//!
//! [`Order::new`] reads a body once. [`Order::fit`] then chooses the limits that the caller left open, which is plain
//! arithmetic, and [`Order::body`] writes them in.

mod aftermath;
mod cost;
mod explain;
mod fence;
mod fit;
mod json;
mod order;
mod page;
mod plan;
mod prices;
mod reader;
mod rewrite;
mod surcharges;
mod target;

pub use explain::Line;
pub use fit::{Fit, Terms, Unfit};
pub use json::parse_body;
pub use order::Order;
pub use prices::Prices;
pub use surcharges::Surcharges;

/// A request that is wrong whatever the budget. The text names the field, and is safe to show to the caller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);
