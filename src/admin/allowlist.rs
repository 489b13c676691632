//! `/api/firewall/ips`.

use std::net::IpAddr;

use axum::extract::State;
use axum::{Extension, Json};
use http::StatusCode;
use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Shared;
use super::failure::{Failure, Reply};
use super::input::{Body, Path};
use super::routes::Routes;
use super::system::Status;
use crate::clock;
use crate::ledger::Actor;
use crate::ledger::sign_in::allowlist::{self, Allowed};

/// Every request reads the whole list.
const MAX_ENTRIES: usize = 1_000;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_allowed, allow_address)).routes(routes!(remove_address))
}

#[derive(Serialize, ToSchema)]
struct Allowlist {
    /// `allow_all` or `allowlist_active`.
    mode: &'static str,
    entries: Vec<AllowedAddress>,
    /// The caller's address, as the list sees it.
    #[serde(rename = "clientIp")]
    client_ip: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct AllowedAddress {
    ip_address: String,
    created_at: Timestamp,
}

impl From<Allowed> for AllowedAddress {
    fn from(Allowed { network, created_at }: Allowed) -> Self {
        let is_single = network.prefix_len() == network.max_prefix_len();
        let ip_address = if is_single { network.addr().to_string() } else { network.to_string() };
        Self { ip_address, created_at: clock::timestamp(created_at) }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NewAddress {
    /// An address, or a range such as `10.0.0.0/8`.
    #[serde(alias = "ip_address")]
    ip_address: String,
}

/// The addresses that may reach this listener.
#[utoipa::path(get, path = "/api/firewall/ips", tag = "allowlist", responses((status = OK, body = Allowlist)))]
async fn list_allowed(State(gateway): Shared, Extension(actor): Extension<Actor>) -> Reply<Json<Allowlist>> {
    let list = gateway.ledger.read(allowlist::read).await?;
    Ok(Json(Allowlist {
        mode: if list.is_empty() { "allow_all" } else { "allowlist_active" },
        entries: list.into_iter().map(Into::into).collect(),
        client_ip: actor.ip.map(|ip| ip.to_string()),
    }))
}

/// Adds an address or a range. The first one shuts out all others.
#[utoipa::path(post, path = "/api/firewall/ips", tag = "allowlist", request_body = NewAddress,
    responses((status = OK, body = AllowedAddress)))]
async fn allow_address(
    State(gateway): Shared,
    Extension(actor): Extension<Actor>,
    Body(new): Body<NewAddress>,
) -> Reply<Json<AllowedAddress>> {
    let network = parse(&new.ip_address)?;
    let added = gateway.ledger.write(move |books| {
        let mut list = allowlist::lock(books)?;
        if list.iter().any(|allowed| allowed.network == network) {
            return Ok(Err(refusal(StatusCode::CONFLICT, "ip_exists", "That is on the list already.")));
        }
        if list.len() >= MAX_ENTRIES {
            return Ok(Err(refusal(StatusCode::CONFLICT, "allowlist_full", "The list is full. Use ranges.")));
        }
        let allowed = Allowed { network, created_at: books.now };
        list.push(allowed);
        if let Some(refusal) = lock_out(&list, &actor) {
            return Ok(Err(refusal));
        }
        allowlist::add(books, &actor, allowed).map(|()| Ok(Json(allowed.into())))
    });
    added.await?
}

/// Removes an address, or a range with its slash written as `%2F`.
#[utoipa::path(delete, path = "/api/firewall/ips/{ip}", tag = "allowlist", params(("ip" = String, Path)),
    responses((status = OK, body = Status)))]
async fn remove_address(
    State(gateway): Shared,
    Extension(actor): Extension<Actor>,
    Path(ip): Path<String>,
) -> Reply<Json<Status>> {
    let network = parse(&ip)?;
    let removed = gateway.ledger.write(move |books| {
        let (gone, rest): (Vec<_>, _) =
            allowlist::lock(books)?.into_iter().partition(|allowed| allowed.network == network);
        if gone.is_empty() {
            return Ok(Err(refusal(StatusCode::NOT_FOUND, "ip_not_found", "That is not on the list.")));
        }
        if let Some(refusal) = lock_out(&rest, &actor) {
            return Ok(Err(refusal));
        }
        allowlist::remove(books, &actor, network).map(|()| Ok(Json(Status { status: "deleted" })))
    });
    removed.await?
}

fn parse(text: &str) -> Reply<IpNet> {
    let text = text.trim();
    let network = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(|ip| ip.to_canonical().into()));
    network.map(|network| network.trunc()).map_err(|_| {
        refusal(StatusCode::BAD_REQUEST, "invalid_ip", "Expected an IP address, or a range such as 10.0.0.0/8.")
    })
}

/// A caller on loopback can always undo a change, so only others are kept from shutting themselves out.
fn lock_out(list: &[Allowed], actor: &Actor) -> Option<Failure> {
    let ip = actor.ip.filter(|&ip| !ip.is_loopback() && !allowlist::admits(list, ip))?;
    Some(refusal(StatusCode::CONFLICT, "would_lock_out", format!("That would shut out your own address, {ip}.")))
}

fn refusal(status: StatusCode, code: &'static str, message: impl Into<String>) -> Failure {
    Failure::new(status, code, message).at("ipAddress")
}
