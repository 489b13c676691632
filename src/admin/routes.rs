//! Every route, grouped by what it asks of a caller. The OpenAPI document is made from the same lists.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::{Extension, Json, Router};
use http::StatusCode;
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{ContentBuilder, OpenApi, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::failure::{Failure, FailureBody};
use super::guard::{self, Guard};
use super::{allowlist, api, dashboard, input, metrics, sign_in, system};
use crate::gateway::Gateway;

pub type Routes = OpenApiRouter<Arc<Gateway>>;

/// The gateway's admin API. Send the admin token as a bearer token, or sign in and keep the cookie.
#[derive(utoipa::OpenApi)]
#[openapi(info(title = "firegate admin API"), components(schemas(FailureBody)))]
struct Document;

pub fn router(guard: Guard, gateway: Arc<Gateway>) -> Router {
    let api =
        Routes::new().routes(routes!(openapi)).merge(system::routes()).merge(allowlist::routes()).merge(api::routes());
    let api = secured(api, &["adminToken", "session"]).route_layer(from_fn(guard::administrator));

    let metrics = Routes::new().routes(routes!(metrics::metrics));
    let metrics = secured(metrics, &["metricsToken", "adminToken", "session"]).route_layer(from_fn(guard::observer));

    // These need no credentials. The dashboard's files belong here too: they hold no data.
    let open = sign_in::routes().merge(dashboard::routes());

    let screened = api
        .merge(metrics)
        .merge(open)
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "not_found", "There is no such route."))
        .layer(from_fn_with_state(Arc::new(guard), guard::screen));

    let all = Routes::with_openapi(<Document as utoipa::OpenApi>::openapi()).merge(system::health()).merge(screened);
    let (router, document) = all.split_for_parts();
    router
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "This route does not take that method.")
        })
        .layer(Extension(Arc::new(completed(document))))
        .layer(DefaultBodyLimit::max(input::MAX_BODY_BYTES))
        .layer(from_fn(guard::envelop))
        .with_state(gateway)
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "system", responses((status = OK, body = Object)))]
async fn openapi(Extension(document): Extension<Arc<OpenApi>>) -> Json<Arc<OpenApi>> {
    Json(document)
}

fn operations(document: &mut OpenApi) -> impl Iterator<Item = &mut utoipa::openapi::path::Operation> {
    let items = document.paths.paths.values_mut();
    items.flat_map(|item| [&mut item.get, &mut item.post, &mut item.patch, &mut item.delete]).flatten()
}

/// Notes in the document that any one of `schemes` opens these routes.
fn secured(mut routes: Routes, schemes: &[&str]) -> Routes {
    for operation in operations(routes.get_openapi_mut()) {
        operation.security = Some(schemes.iter().map(|&name| SecurityRequirement::new(name, [""; 0])).collect());
    }
    routes
}

/// Adds what all routes share.
fn completed(mut document: OpenApi) -> OpenApi {
    let failure = ContentBuilder::new().schema(Some(Ref::from_schema_name("FailureBody"))).build();
    let failure = ResponseBuilder::new().description("A refusal").content("application/json", failure).build();
    for operation in operations(&mut document) {
        operation.responses.responses.insert("default".into(), failure.clone().into());
    }
    let bearer = || SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let cookie = SecurityScheme::ApiKey(ApiKey::Cookie(ApiKeyValue::new(sign_in::COOKIE)));
    let schemes = [("adminToken", bearer()), ("metricsToken", bearer()), ("session", cookie)];
    document.components.get_or_insert_default().add_security_schemes_from_iter(schemes);
    document
}
