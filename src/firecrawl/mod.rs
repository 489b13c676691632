//! What Firecrawl is: its routes, how its replies read and what its errors mean. No I/O.

mod endpoint;

pub use endpoint::{Bucket, Endpoint, Permission, Version};
