//! Health, and facts about this process.

use std::net::SocketAddr;
use std::path::Path;

use axum::extract::State;
use axum::{Extension, Json};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Shared;
use super::failure::Reply;
use super::routes::Routes;
use crate::config::Database;

#[derive(Serialize, ToSchema)]
pub struct Status {
    pub status: &'static str,
}

pub const OK: Json<Status> = Json(Status { status: "ok" });

pub fn health() -> Routes {
    let aliased = [
        ("/healthz", routes!(live)),
        ("/health", routes!(live)),
        ("/health/live", routes!(live)),
        ("/readyz", routes!(ready)),
        ("/health/ready", routes!(ready)),
    ];
    aliased.into_iter().fold(Routes::new(), |all, (path, (schemas, mut paths, handler))| {
        for operation in paths.paths.values_mut().filter_map(|item| item.get.as_mut()) {
            operation.operation_id = Some(path[1..].replace('/', "_"));
        }
        all.nest(path, Routes::new().routes((schemas, paths, handler)))
    })
}

pub fn routes() -> Routes {
    Routes::new().routes(routes!(runtime)).routes(routes!(version))
}

/// The process is running.
#[utoipa::path(get, path = "", tag = "health", responses((status = OK, body = Status)))]
async fn live() -> Json<Status> {
    OK
}

/// The ledger answers.
#[utoipa::path(get, path = "", tag = "health", responses((status = OK, body = Object)))]
async fn ready(State(gateway): Shared) -> Reply<Json<Value>> {
    gateway.ledger.ping().await?;
    Ok(Json(json!({ "status": "ok", "checks": { "database": "ok" } })))
}

/// As bound, which differs from the setting when that has port 0.
#[derive(Clone, Copy)]
pub struct ProxyAddress(pub SocketAddr);

#[derive(Serialize, ToSchema)]
struct Runtime {
    refresh_scheduler_enabled: bool,
    data_dir: String,
    database_url_masked: String,
    encryption_key_file: String,
    /// Where the proxy listens.
    proxy_listen: String,
    proxy_tls: bool,
    /// The address that agents use, if it is configured.
    proxy_public_url: Option<String>,
    upstream_url: String,
    /// The zone whose midnights end the daily and monthly windows.
    timezone: Option<String>,
}

/// The settings that this process runs with.
#[utoipa::path(get, path = "/api/settings/firecrawl-runtime", tag = "system", responses((status = OK, body = Runtime)))]
async fn runtime(State(gateway): Shared, Extension(ProxyAddress(proxy)): Extension<ProxyAddress>) -> Json<Runtime> {
    let (settings, key_file) = (gateway.settings(), gateway.config.encryption_key_file());
    let data_file = match &settings.database {
        Database::Sqlite(path) => path,
        Database::Postgres(_) => key_file,
    };
    Json(Runtime {
        refresh_scheduler_enabled: settings.refresh.enabled,
        data_dir: data_file.parent().unwrap_or(Path::new("")).display().to_string(),
        database_url_masked: settings.database.to_string(),
        encryption_key_file: key_file.display().to_string(),
        proxy_listen: proxy.to_string(),
        proxy_tls: settings.proxy.tls.is_some(),
        proxy_public_url: settings.proxy.public_url.as_ref().map(ToString::to_string),
        upstream_url: settings.upstream.url.to_string(),
        timezone: settings.timezone.iana_name().map(Into::into),
    })
}

/// This build's version. Nobody is asked for a newer one, so firecrawl-lb's other fields are empty.
#[utoipa::path(get, path = "/api/runtime/version", tag = "system", responses((status = OK, body = Object)))]
async fn version() -> Json<Value> {
    Json(json!({
        "currentVersion": env!("CARGO_PKG_VERSION"),
        "latestVersion": null,
        "updateAvailable": false,
        "checkedAt": null,
        "source": null,
        "releaseUrl": null,
    }))
}
