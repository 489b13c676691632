//! The unit that everything is priced in.

/// Whole Firecrawl credits. Every figure from outside is checked against [`MAX`] where it enters.
pub type Credits = u64;

/// The largest budget, hold or charge. Millions of them add up within an `i64`, and one fits a JSON number exactly.
pub const MAX: Credits = 1_000_000_000_000;

/// Stands for "no limit" where free credits are compared.
pub const UNLIMITED: Credits = Credits::MAX;
