//! A stand-in Firecrawl.
