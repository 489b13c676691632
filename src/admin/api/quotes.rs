//! What would become of a call. Nothing is held or sent.

use axum::Json;
use axum::extract::DefaultBodyLimit;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, Operator, Routes};
use crate::admin::failure::{Failure, Reply};
use crate::admin::input::Body;
use crate::budget::{KeyRef, Refusal};
use crate::ledger::manage::{explain, keys};
use crate::proxy::{self, Explained, Quote};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(quote)).routes(routes!(routing)).layer(DefaultBodyLimit::max(proxy::BATCH_LIMIT))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Question {
    /// The id or name of the key that would call. By default, one with every scope and no budget.
    key: Option<String>,
    /// Such as `/v2/crawl`.
    path: String,
    #[serde(default)]
    #[schema(value_type = Object)]
    body: Map<String, Value>,
}

/// What `POST /gateway/quote` would tell this key.
#[utoipa::path(post, path = "/admin/quote", tag = "quotes", request_body = Question,
    responses((status = OK, body = Quote)))]
async fn quote(operator: Operator, Body(question): Body<Question>) -> Answer<Quote> {
    if question.key.is_none() {
        return Ok(Json(routing(operator, Body(question)).await?.0.quote));
    }
    proxy::billed_route(&question.path).map_err(blame("path"))?;
    let (key, id) = caller(&operator, question.key).await?;
    let (ledger, prices) = (&operator.gateway.ledger, operator.gateway.prices.load_full());
    let quote = proxy::quote(ledger, &prices, (&key, &id), None, &question.path, question.body).await;
    quote.map(Json).map_err(blame("body"))
}

/// Which account would carry a call now, and why not the others.
#[utoipa::path(post, path = "/admin/routing", tag = "quotes", request_body = Question,
    responses((status = OK, body = Explained)))]
async fn routing(operator: Operator, Body(question): Body<Question>) -> Answer<Explained> {
    let route = proxy::billed_route(&question.path).map_err(blame("path"))?;
    let (key, id) = caller(&operator, question.key).await?;
    let (ledger, prices) = (&operator.gateway.ledger, operator.gateway.prices.load_full());
    let request = proxy::prepare(ledger, &prices, (&key, &id), route, question.body).await.map_err(blame("body"))?;
    operator.read(move |db, at| Ok(Explained::of(&request.order, explain::explain(db, &request, at)?))).await
}

/// The key's rows and its public id.
async fn caller(operator: &Operator, which: Option<String>) -> Reply<(KeyRef, String)> {
    let Some(which) = which else { return Ok(Default::default()) };
    let Json(book) = operator.read(move |db, _| keys::find(db, &which)).await.map_err(|failure| failure.at("key"))?;
    Ok((KeyRef::of(&book.scope), book.scope.public_id.clone()))
}

/// A dead key's 401 is not passed on: here it would mean that the operator is signed out.
fn blame(field: &str) -> impl FnOnce(Refusal) -> Failure {
    move |refusal| match refusal {
        Refusal::LedgerUnavailable => {
            Failure::new(StatusCode::SERVICE_UNAVAILABLE, "ledger_unavailable", refusal.text())
        }
        Refusal::InvalidKey(_) => Failure::invalid(refusal.text()).at("key"),
        _ => Failure::invalid(refusal.text()).at(field),
    }
}
