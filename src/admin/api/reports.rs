//! Where the credits went.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Answer, Operator, Routes, queried};
use crate::admin::Shared;
use crate::admin::failure::Reply;
use crate::admin::input::{Body, Path, Query};
use crate::ledger::reports::{
    self, AlertQuery, AlertView, AuditQuery, AuditView, Chargeback, ChargebackQuery, Corrected, KeyOverview, Overview,
    Range, RequestDetail, RequestPage, RequestQuery, Usage,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(usage))
        .routes(routes!(chargeback))
        .routes(routes!(export_chargeback))
        .routes(routes!(overview))
        .routes(routes!(key_report))
        .routes(routes!(list_alerts))
        .routes(routes!(audit_logs))
        .routes(routes!(list_entries))
        .routes(routes!(export_entries))
        .routes(routes!(show_entry))
        .routes(routes!(correct_entry))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RangeQuery {
    #[param(inline)]
    range: Range,
}

#[derive(Serialize, ToSchema)]
struct AlertList {
    alerts: Vec<AlertView>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Correction {
    /// What the call should have been charged in all.
    credits: u64,
    reason: String,
}

/// Every balance, and the latest entries.
#[utoipa::path(get, path = "/admin/usage", tag = "reports", responses((status = OK, body = Usage)))]
async fn usage(State(gateway): Shared) -> Answer<Usage> {
    queried(reports::usage(&gateway.ledger).await)
}

/// Who spent what, over a range of days.
#[utoipa::path(get, path = "/admin/usage/chargeback", tag = "reports", params(ChargebackQuery),
    responses((status = OK, body = Chargeback)))]
async fn chargeback(State(gateway): Shared, Query(query): Query<ChargebackQuery>) -> Answer<Chargeback> {
    queried(reports::chargeback(&gateway.ledger, query).await)
}

/// The chargeback report, as CSV.
#[utoipa::path(get, path = "/admin/usage/chargeback.csv", tag = "reports", params(ChargebackQuery),
    responses((status = OK, body = String, content_type = "text/csv")))]
async fn export_chargeback(gateway: Shared, query: Query<ChargebackQuery>) -> Reply<Response> {
    let Json(report) = chargeback(gateway, query).await?;
    Ok(download(&format!("chargeback-{}-{}", report.from, report.to), report.csv().into()))
}

/// The pool, spending over time, and what needs attention.
#[utoipa::path(get, path = "/v2/admin/firecrawl/overview", tag = "reports", params(RangeQuery),
    responses((status = OK, body = Overview)))]
async fn overview(State(gateway): Shared, Query(query): Query<RangeQuery>) -> Answer<Overview> {
    queried(reports::overview(&gateway.ledger, query.range).await)
}

/// One key's spending over time.
#[utoipa::path(get, path = "/admin/keys/{id}/report", tag = "reports", params(("id" = String, Path), RangeQuery),
    responses((status = OK, body = KeyOverview)))]
async fn key_report(
    State(gateway): Shared,
    Path(id): Path<String>,
    Query(query): Query<RangeQuery>,
) -> Answer<KeyOverview> {
    queried(reports::key_overview(&gateway.ledger, id, query.range).await)
}

/// Alerts, newest first.
#[utoipa::path(get, path = "/admin/alerts", tag = "reports", params(AlertQuery),
    responses((status = OK, body = AlertList)))]
async fn list_alerts(State(gateway): Shared, Query(query): Query<AlertQuery>) -> Answer<AlertList> {
    queried(reports::alerts(&gateway.ledger, query).await.map(|alerts| AlertList { alerts }))
}

/// Every change and sign-in, newest first.
#[utoipa::path(get, path = "/api/audit-logs", tag = "reports", params(AuditQuery),
    responses((status = OK, body = [AuditView])))]
async fn audit_logs(State(gateway): Shared, Query(query): Query<AuditQuery>) -> Answer<Vec<AuditView>> {
    queried(reports::audit(&gateway.ledger, query).await)
}

/// The ledger's entries, newest first.
#[utoipa::path(get, path = "/v2/admin/firecrawl/logs", tag = "requests", params(RequestQuery),
    responses((status = OK, body = RequestPage)))]
async fn list_entries(State(gateway): Shared, Query(query): Query<RequestQuery>) -> Answer<RequestPage> {
    queried(reports::requests(&gateway.ledger, query).await)
}

/// Every entry that matches, streamed as CSV.
#[utoipa::path(get, path = "/v2/admin/firecrawl/logs.csv", tag = "requests", params(RequestQuery),
    responses((status = OK, body = String, content_type = "text/csv")))]
async fn export_entries(State(gateway): Shared, Query(query): Query<RequestQuery>) -> Reply<Response> {
    let mut pages = Box::pin(reports::requests_csv(gateway.ledger.clone(), query));
    // A fault in the query shows in the first page, while a status can still be chosen. A later one cuts the reply off.
    let Json(first) = queried(pages.try_next().await)?;
    let rest = pages.inspect_err(|error| tracing::error!(%error, "an export was cut off"));
    Ok(download("requests", axum::body::Body::from_stream(stream::iter(first.map(Ok)).chain(rest))))
}

/// One entry, with what its hold was for and why it was charged what it was.
#[utoipa::path(get, path = "/v2/admin/firecrawl/logs/{id}", tag = "requests", params(("id" = i64, Path)),
    responses((status = OK, body = RequestDetail)))]
async fn show_entry(State(gateway): Shared, Path(id): Path<i64>) -> Answer<RequestDetail> {
    queried(reports::request(&gateway.ledger, id).await)
}

/// Corrects a charge, by a new entry for the difference.
#[utoipa::path(post, path = "/v2/admin/firecrawl/logs/{id}/correct", tag = "requests", params(("id" = i64, Path)),
    request_body = Correction, responses((status = OK, body = Corrected)))]
async fn correct_entry(operator: Operator, Path(id): Path<i64>, Body(input): Body<Correction>) -> Answer<Corrected> {
    operator.change(move |books, actor| reports::correct(books, id, input.credits, &input.reason, actor)).await
}

fn download(name: &str, csv: axum::body::Body) -> Response {
    let saved_as = format!("attachment; filename=\"{name}.csv\"");
    ([(header::CONTENT_TYPE, "text/csv; charset=utf-8"), (header::CONTENT_DISPOSITION, &saved_as)], csv).into_response()
}
