//! Counters and histograms. Every label comes from a fixed set, never from a caller.

use std::time::Duration;

use once_cell::sync::Lazy;
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, exponential_buckets};

fn registered<C: Collector + Clone + 'static>(collector: prometheus::Result<C>) -> C {
    let collector = collector.expect("a valid metric");
    prometheus::register(Box::new(collector.clone())).expect("each metric is registered once");
    collector
}

fn counters(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    registered(IntCounterVec::new(Opts::new(name, help).namespace("firegate"), labels))
}

fn counter(name: &str, help: &str) -> IntCounter {
    registered(IntCounter::with_opts(Opts::new(name, help).namespace("firegate")))
}

fn gauge(name: &str, help: &str) -> IntGauge {
    registered(IntGauge::with_opts(Opts::new(name, help).namespace("firegate")))
}

/// Fourteen buckets, each 2.5 times the last.
fn seconds(name: &str, help: &str, smallest: f64) -> Histogram {
    let buckets = exponential_buckets(smallest, 2.5, 14).expect("valid buckets");
    registered(Histogram::with_opts(HistogramOpts::new(name, help).namespace("firegate").buckets(buckets)))
}

pub struct Metrics {
    /// By route template and class of status.
    pub requests: IntCounterVec,
    pub refusals: IntCounterVec,
    pub credits: IntCounterVec,
    pub assumed_charges: IntCounter,
    pub assumed_credits: IntCounter,
    pub returned_credits: IntCounter,
    pub saved_credits: IntCounter,
    pub overruns: IntCounter,
    pub overrun_credits: IntCounter,
    pub failovers: IntCounter,
    pub commit_failures: IntCounter,
    pub connections: IntGauge,
    pub waiting: IntGauge,
    pub queue_wait: Histogram,
    pub upstream_latency: Histogram,
    pub gateway_latency: Histogram,
    pub commit_latency: Histogram,
}

pub static METRICS: Lazy<Metrics> = Lazy::new(|| Metrics {
    requests: counters("requests_total", "Requests to the proxy.", &["route", "status"]),
    refusals: counters("refusals_total", "Requests that the gateway answered with an error of its own.", &["code"]),
    credits: counters("credits_charged_total", "Credits charged, assumed ones included.", &["endpoint"]),
    assumed_charges: counter("assumed_charges_total", "Calls charged their whole hold for want of a known cost."),
    assumed_credits: counter("assumed_credits_total", "Credits in assumed charges."),
    returned_credits: counter("returned_credits_total", "Credits given back by corrections."),
    saved_credits: counter("saved_credits_total", "Credits that replies from the cache would have cost."),
    overruns: counter("overruns_total", "Calls that Firecrawl billed past their hold."),
    overrun_credits: counter("overrun_credits_total", "Credits billed past a hold."),
    failovers: counter("failovers_total", "Attempts that an account turned away."),
    commit_failures: counter("commit_failures_total", "Batches that the ledger could not commit."),
    connections: gauge("connections", "Open client connections."),
    waiting: gauge("waiting_requests", "Calls waiting for credits or an account."),
    queue_wait: seconds("queue_wait_seconds", "How long calls that had to wait did.", 0.001),
    upstream_latency: seconds("upstream_latency_seconds", "From sending a call to the end of its reply.", 0.002),
    gateway_latency: seconds("gateway_latency_seconds", "What the gateway added to a forwarded call.", 0.0001),
    commit_latency: seconds("commit_latency_seconds", "How long a ledger batch took, its sync included.", 0.00005),
});

pub fn committed(took: Duration) {
    METRICS.commit_latency.observe(took.as_secs_f64());
}

pub fn waited(took: Duration) {
    METRICS.queue_wait.observe(took.as_secs_f64());
}
