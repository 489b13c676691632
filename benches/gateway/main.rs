//! Compares firegate with its origin, nginx and a stock Pingora proxy, all on loopback. See `docs/performance.md`.

mod figures;
mod gateway;
mod interfaces;
mod latency;
mod load;
mod memory;
mod origins;
mod process;
mod throughput;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The stock proxy runs in this binary, and gets the same allocator as firegate.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    Scrapes,
    Variants,
    LargeReplies,
    Latency,
    Refusals,
    InFlight,
    HugeReplies,
    OpenJobs,
    Routes,
    LargeLedger,
}

#[derive(Parser)]
pub struct Options {
    /// By default, all of them
    cases: Vec<Case>,
    /// How often each contender runs, in alternation
    #[arg(long, default_value_t = 5)]
    pub rounds: usize,
    /// The length of each run
    #[arg(long, default_value_t = 3)]
    pub seconds: u64,
    /// The entries of the large ledger
    #[arg(long, default_value_t = 5_000_000)]
    pub entries: u64,
    /// The origin's port for short replies, where another gateway must be pointed at it
    #[arg(long, default_value_t = 0)]
    pub origin_port: u16,
    /// Another gateway to run the scrapes through
    #[arg(long, value_name = "URL")]
    pub other: Option<String>,
    #[arg(long, default_value = "unused", value_name = "KEY")]
    pub other_key: String,
    /// An empty PostgreSQL database, to run the scrapes on as well
    #[arg(long, value_name = "URL")]
    pub postgres: Option<String>,
    /// Runs the stock proxy: its address, then its upstream's
    #[arg(long, num_args = 2, hide = true)]
    stock: Vec<String>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let [listen, upstream] = &options.stock[..] {
        origins::run_stock(listen, upstream);
    }
    pingora::tls::install_default_crypto_provider();
    let descriptors = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors })?;
    let bed = origins::Bed::start(&options)?;
    for case in if options.cases.is_empty() { Case::value_variants() } else { &options.cases } {
        let run = match case {
            Case::Scrapes => throughput::scrapes,
            Case::Variants => throughput::variants,
            Case::LargeReplies => throughput::large_replies,
            Case::Latency => latency::added,
            Case::Refusals => latency::refusals,
            Case::InFlight => memory::in_flight,
            Case::HugeReplies => memory::huge_replies,
            Case::OpenJobs => memory::open_jobs,
            Case::Routes => interfaces::routes,
            Case::LargeLedger => interfaces::large_ledger,
        };
        run(&bed, &options)?;
    }
    Ok(())
}
