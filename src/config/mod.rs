//! Settings: what they are, and how the file, the environment and flags combine.

mod settings;

pub use settings::*;
