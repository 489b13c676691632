//! Logs to stderr, and traces to an OpenTelemetry collector.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;

use crate::config::{Log, LogFormat, Otel};

/// Spans of this target are exported, never logged. Without OpenTelemetry they are disabled at the callsite.
pub const TRACE_TARGET: &str = "firegate::trace";

/// Flushes traces when dropped. Drop it outside Tokio.
#[must_use = "traces stop when this is dropped"]
pub struct Guard(Option<SdkTracerProvider>);

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(SdkTracerProvider::shutdown) {
            tracing::warn!(%error, "the last traces were not exported");
        }
    }
}

/// Call once, outside Tokio: the exporter's HTTP client blocks.
pub fn init(log: &Log, otel: &Otel) -> Result<Guard> {
    let traces = otel.enabled.then(|| trace_provider(otel)).transpose()?;
    tracing::subscriber::set_global_default(subscriber(log, io::stderr, io::stderr().is_terminal(), traces.as_ref())?)?;
    log::set_logger(&Dependencies).ok().context("a logger is already set")?;
    log::set_max_level(log::LevelFilter::Warn);
    Ok(Guard(traces))
}

fn trace_provider(otel: &Otel) -> Result<SdkTracerProvider> {
    // reqwest panics without a provider.
    pingora::tls::install_default_crypto_provider();
    let mut exporter = SpanExporter::builder().with_http();
    if let Some(endpoint) = &otel.endpoint {
        let base = endpoint.as_str().trim_end_matches('/').trim_end_matches("/v1/traces");
        exporter = exporter.with_endpoint(format!("{base}/v1/traces"));
    }
    Ok(SdkTracerProvider::builder()
        .with_resource(Resource::builder().with_service_name("firegate").build())
        .with_batch_exporter(exporter.build().context("cannot set up the OpenTelemetry exporter")?)
        .build())
}

fn subscriber<W>(
    log: &Log,
    writer: W,
    is_terminal: bool,
    traces: Option<&SdkTracerProvider>,
) -> Result<impl Subscriber + use<W>>
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let wanted = Targets::new()
        // Below warnings, dependencies print headers, bodies and query parameters.
        .with_default(LevelFilter::WARN)
        .with_target("firegate", log.level.parse::<LevelFilter>()?)
        .with_target(TRACE_TARGET, if traces.is_some() { LevelFilter::TRACE } else { LevelFilter::OFF });
    // Left alone, the layer colours unless NO_COLOR is set.
    let lines = if is_terminal { fmt::layer() } else { fmt::layer().with_ansi(false) }.with_writer(writer);
    let lines = match log.format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let mut outputs = vec![lines.with_filter(filter_fn(|site| site.target() != TRACE_TARGET)).boxed()];
    outputs.extend(traces.map(|provider| {
        let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer("firegate"));
        spans.with_filter(filter_fn(|site| site.target() == TRACE_TARGET)).boxed()
    }));
    Ok(tracing_subscriber::registry().with(outputs).with(wanted))
}

/// Takes what dependencies write through the `log` crate.
struct Dependencies;

impl log::Log for Dependencies {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        // Pingora calls each second's wait for a handover an error. A real failure is returned, and logged by us.
        metadata.level() <= log::Level::Warn && !metadata.target().ends_with("::transfer_fd")
    }

    fn log(&self, record: &log::Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (source, message) = (record.target(), record.args().to_string());
        match record.level() {
            log::Level::Error => tracing::error!(target: "dependency", source, "{}", before_traffic(&message)),
            log::Level::Warn => tracing::warn!(target: "dependency", source, "{}", before_traffic(&message)),
            log::Level::Info | log::Level::Debug | log::Level::Trace => {}
        }
    }

    fn flush(&self) {}
}

/// Even Pingora's errors quote traffic: a query string, or the bytes that it could not parse.
fn before_traffic(message: &str) -> &str {
    let starts = ["?", "buf: ", "invalid uri "].into_iter().filter_map(|marker| message.find(marker));
    &message[..starts.min().unwrap_or(message.len())]
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc};
    use std::time::Duration;

    use axum::body::Bytes;
    use log::Log as _;
    use parking_lot::Mutex;

    use super::*;

    /// `tracing` caches each callsite's interest for the whole process.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

    fn logged(level: &str, format: LogFormat, emit: impl FnOnce()) -> String {
        let _turn = ONE_AT_A_TIME.lock();
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = Log { level: level.into(), format };
        tracing::subscriber::with_default(
            subscriber(&log, Arc::new(file.reopen().unwrap()), false, None).unwrap(),
            emit,
        );
        std::fs::read_to_string(file).unwrap()
    }

    fn pingora_says(level: log::Level, message: &str) {
        Dependencies
            .log(&log::Record::builder().level(level).target("pingora_proxy").args(format_args!("{message}")).build());
    }

    #[test]
    fn no_level_lets_a_dependency_quote_traffic() {
        let text = logged("trace", LogFormat::Text, || {
            tracing::trace!("ours");
            tracing::info!(target: "hyper::proto", "fc-secret");
            tracing::warn!(target: "hyper::proto", "theirs");
            pingora_says(log::Level::Debug, "Authorization: Bearer fc-secret");
            pingora_says(log::Level::Error, "Fail to proxy: GET /v2/browser?token=fc-secret, Host: a");
            pingora_says(log::Level::Warn, "InvalidHTTPHeader context: buf: Bearer fc-secret");
        });
        for expected in ["ours", "theirs", "Fail to proxy: GET /v2/browser", "InvalidHTTPHeader"] {
            assert!(text.contains(expected), "{text}");
        }
        assert!(!text.contains("fc-secret") && !text.contains('\u{1b}'), "{text}");
    }

    #[test]
    fn json_has_one_flat_object_for_each_event_at_the_level() {
        let text = logged("INFO", LogFormat::Json, || {
            tracing::debug!("hidden");
            tracing::info!(request_id = "r1", "two\nlines");
        });
        let line: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert_eq!([&line["level"], &line["request_id"], &line["message"]], ["INFO", "r1", "two\nlines"]);
    }

    #[test]
    fn without_opentelemetry_trace_spans_are_off_at_the_callsite() {
        logged("trace", LogFormat::Text, || {
            let span = tracing::error_span!(target: TRACE_TARGET, "request");
            assert!(span.is_disabled());
            let site = span.metadata().unwrap();
            assert!(tracing::dispatcher::get_default(|current| current.register_callsite(site).is_never()));
        });
    }

    #[test]
    fn trace_spans_reach_the_collector_whatever_the_log_level() {
        let _turn = ONE_AT_A_TIME.lock();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap()).parse().ok();
        let (sender, exports) = mpsc::channel();
        let collect = axum::routing::post(move |body: Bytes| async move { sender.send(body).unwrap() });
        runtime.spawn(axum::serve(listener, axum::Router::new().route("/v1/traces", collect)).into_future());

        let guard = init(&Log { level: "off".into(), ..Log::default() }, &Otel { enabled: true, endpoint }).unwrap();
        tracing::debug_span!(target: TRACE_TARGET, "exported-span", endpoint = "scrape").in_scope(|| {
            drop(tracing::error_span!(target: "hyper::proto", "foreign-span"));
        });
        drop(guard);

        let first = exports.recv_timeout(Duration::from_secs(60)).unwrap();
        let all: Vec<u8> = std::iter::once(first).chain(exports.try_iter()).flatten().collect();
        let export = String::from_utf8_lossy(&all);
        assert!(export.contains("exported-span") && export.contains("scrape") && !export.contains("foreign-span"));
        assert_eq!(log::max_level(), log::LevelFilter::Warn);
    }
}
