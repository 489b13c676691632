//! From a request to its ceiling, and the rewrite that makes the ceiling true. No I/O.

mod surcharges;

pub use surcharges::Surcharges;
