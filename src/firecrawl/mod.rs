//! What Firecrawl is: its routes, how its replies read and what its errors mean. No I/O.

mod endpoint;
mod meter;
mod routes;
mod verdict;

pub use endpoint::{Bucket, Endpoint, Permission, Version};
pub use meter::{Edits, Meter, Reading, Shape};
pub use routes::{Action, ROUTES, Route, Target, View, is_id};
pub use verdict::{Verdict, judge};
