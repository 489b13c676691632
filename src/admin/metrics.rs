//! `GET /metrics`. Gauges are read from the ledger at each scrape, so a series ends with its key or account.

use std::collections::BTreeMap;

use anyhow::Context;
use axum::extract::State;
use axum::response::IntoResponse;
use http::header;
use prometheus::proto::{Gauge, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{TEXT_FORMAT, TextEncoder};

use super::Shared;
use super::failure::Reply;
use crate::budget::{Book, Refusal, Window};
use crate::firecrawl::{Endpoint, ROUTES};
use crate::ledger::db::Db;
use crate::ledger::manage::accounts::AccountView;
use crate::ledger::manage::{Moment, WindowView};
use crate::ledger::{self, gauges};
use crate::telemetry::metrics::METRICS;

const ACCOUNT_STATUSES: [&str; 5] = ["active", "rate_limited", "credit_exhausted", "paused", "invalid"];

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", tag = "system", responses((status = OK, body = String)))]
pub async fn metrics(State(gateway): Shared) -> Reply<impl IntoResponse> {
    let at = Moment::of(&gateway.ledger);
    let read = gateway.ledger.read(move |db| Gauges::read(db, &at)).await;
    // The counters matter most while the ledger is away.
    let read = read.inspect_err(|error| tracing::warn!(%error, "could not read the gauges"));
    let (is_up, mut gauges) = (read.is_ok(), read.unwrap_or_default());
    gauges.add("ledger_up", "Whether this scrape could read the ledger.", &[], u8::from(is_up));
    gauges.add("build_info", "The running version.", &[("version", env!("CARGO_PKG_VERSION"))], 1);
    let encode = move || {
        let families: Vec<_> = gauges.0.into_values().chain(prometheus::gather()).collect();
        TextEncoder::new().encode_to_string(&families)
    };
    let text = tokio::task::spawn_blocking(encode).await.context("cannot encode the metrics")?;
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text.context("cannot encode the metrics")?))
}

/// `rate()` and `increase()` miss the first event of a series that starts with it.
pub fn start_at_zero() {
    for route in ROUTES.iter().map(|route| route.template).chain(["unknown"]) {
        for class in ["2xx", "4xx", "5xx"] {
            METRICS.requests.with_label_values(&[route, class]);
        }
    }
    for code in Refusal::CODES {
        METRICS.refusals.with_label_values(&[code]);
    }
    for endpoint in Endpoint::ALL {
        METRICS.credits.with_label_values(&[endpoint.name()]);
    }
}

#[derive(Default)]
struct Gauges(BTreeMap<String, MetricFamily>);

impl Gauges {
    fn read(db: &mut dyn Db, at: &Moment) -> ledger::Result<Self> {
        let mut all = Self::default();
        let frozen_children = gauges::frozen_children(db, at.now)?;
        gauges::each_book(db, at.now, |book| match AccountView::of(&book, at) {
            Some(account) => all.account(&account),
            None => all.budget(&book, frozen_children.get(&book.scope.id).copied().unwrap_or(0), at),
        })?;

        let kinds = Endpoint::ALL.into_iter().filter(|endpoint| endpoint.is_job());
        let mut jobs: BTreeMap<_, (u32, u32)> = kinds.map(|endpoint| (endpoint.name(), (0, 0))).collect();
        gauges::each_open_job(db, |job| {
            let (open, stuck) = jobs.entry(job.endpoint.name()).or_default();
            *open += 1;
            *stuck += u32::from(job.is_stuck(at.now));
        })?;
        for (endpoint, (open, stuck)) in jobs {
            all.add("jobs_open", "Jobs that have not settled.", &[("endpoint", endpoint)], open);
            all.add("jobs_stuck", "Open jobs that make no progress.", &[("endpoint", endpoint)], stuck);
        }
        Ok(all)
    }

    /// A key's or a group's.
    fn budget(&mut self, book: &Book, frozen_children: u64, at: &Moment) {
        let (kind, name) = (book.scope.kind(), book.scope.name.as_str());
        for window in Window::ALL {
            let WindowView { limit, spent, held, remaining, .. } = WindowView::of(book, window, at);
            let figures = [
                ("limit", "The budget, a temporary raise included.", limit),
                ("spent", "Credits charged in the window.", Some(spent)),
                ("held", "Credits reserved for calls and jobs that have not settled.", Some(held)),
                ("remaining", "The limit, less what is spent and held.", remaining),
            ];
            for (figure, help, credits) in figures {
                let Some(credits) = credits else { continue };
                let labels = [(kind, name), ("window", window.name())];
                self.add(&format!("{kind}_credits_{figure}"), help, &labels, credits as f64);
            }
        }
        if book.scope.key().is_some() {
            let frozen = frozen_children + u64::from(book.state.frozen.is_some());
            self.add("key_frozen", "Frozen keys, among a key and its descendants.", &[(kind, name)], frozen as f64);
        }
    }

    fn account(&mut self, account: &AccountView) {
        let (label, month) = (("account", account.id.as_str()), account.windows.monthly);
        let credits = [
            ("remaining", "Firecrawl's last report, less what was charged since.", account.remaining_credits_live),
            ("held", "Credits reserved for calls and jobs that have not settled.", Some(account.held)),
            ("available", "What a new hold may take.", account.available),
            ("plan", "The credits of the account's plan.", account.plan_credits_live),
            ("monthly_spent", "Credits charged this month.", Some(month.spent)),
            ("monthly_limit", "The monthly budget.", month.limit),
        ];
        for (figure, help, credits) in credits {
            let Some(credits) = credits else { continue };
            self.add(&format!("account_credits_{figure}"), help, &[label], credits as f64);
        }
        let drift = account.drift as f64;
        self.add("account_credits_drift", "Credits that Firecrawl took beyond the ledger's figure.", &[label], drift);
        self.add("account_calls", "Synchronous calls in flight.", &[label], account.calls);
        let is_failing = u8::from(account.refresh_error.is_some());
        self.add("account_refresh_failing", "Whether the last request for its balance failed.", &[label], is_failing);
        let current = serde_json::json!(account.status);
        for status in ACCOUNT_STATUSES {
            let labels = [label, ("status", status)];
            self.add("account_status", "1 for the status that the account has.", &labels, u8::from(current == status));
        }
    }

    fn add(&mut self, name: &str, help: &str, labels: &[(&str, &str)], value: impl Into<f64>) {
        let family = self.0.entry(name.into()).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(format!("firegate_{name}"));
            family.set_help(help.into());
            family.set_field_type(MetricType::GAUGE);
            family
        });
        let pair = |&(name, text): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(text.into());
            pair
        };
        let (mut metric, mut gauge) = (Metric::from_label(labels.iter().map(pair).collect()), Gauge::default());
        gauge.set_value(value.into());
        metric.set_gauge(gauge);
        family.mut_metric().push(metric);
    }
}
