//! `GET /metrics`.

use anyhow::Context;
use axum::response::IntoResponse;
use http::header;
use prometheus::{TEXT_FORMAT, TextEncoder};

use super::failure::Reply;

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", tag = "system", responses((status = OK, body = String)))]
pub async fn metrics() -> Reply<impl IntoResponse> {
    // Registered on first use, and a scrape may come before any call.
    once_cell::sync::Lazy::force(&crate::telemetry::metrics::METRICS);
    let text = TextEncoder::new().encode_to_string(&prometheus::gather()).context("cannot encode the metrics")?;
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
}
