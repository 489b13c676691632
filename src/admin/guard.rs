//! What stands between a connection and a handler, outermost first: [`envelop`], [`screen`], then [`administrator`]
//! or [`observer`].

use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::{HeaderMap, HeaderValue, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::failure::{Failure, Reply};
use super::provenance;
use super::sign_in::COOKIE;
use crate::config::AuthMode;
use crate::gateway::Gateway;
use crate::ledger::sign_in::allowlist::{self, Allowed};
use crate::ledger::sign_in::sessions::{self, Session};
use crate::ledger::sign_in::{self, SignIn};
use crate::ledger::{self, Actor};
use crate::seal;

const REQUEST_ID: &str = "x-request-id";

/// A handler's own value wins.
const HEADERS: [(&str, &str); 8] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; \
         frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("x-app-version", env!("CARGO_PKG_VERSION")),
];

/// The other end of the connection.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

pub struct Guard {
    gateway: Arc<Gateway>,
    admin_token: Option<SecretString>,
    metrics_token: Option<SecretString>,
    /// As last read, so that a token still opens `/metrics` while the database is down.
    allowlist: ArcSwap<Vec<Allowed>>,
}

/// What [`screen`] learned. Handlers that only audit take the [`Actor`] instead.
#[derive(Clone)]
pub struct Caller {
    pub ip: IpAddr,
    pub https: bool,
    pub mode: AuthMode,
    /// Who they are by something other than a cookie: the admin token, a trusted proxy, or sign-in being off.
    pub vouched: Option<String>,
    pub cookie: String,
    pub session: Option<Session>,
    pub sign_in: SignIn,
    has_metrics_token: bool,
}

impl Caller {
    pub fn is_signed_in(&self) -> bool {
        self.session.is_some_and(|session| !session.awaits_code)
    }

    pub fn is_administrator(&self) -> bool {
        self.vouched.is_some() || self.is_signed_in()
    }

    /// Tells someone who is not signed in what they lack.
    pub fn refusal(&self) -> Failure {
        let (code, message) = match (self.session, &self.sign_in.password, self.mode) {
            (Some(_), ..) => ("totp_required", "Give the code from your authenticator app."),
            (None, Some(_), _) => ("authentication_required", "Sign in, or send the admin token."),
            (None, None, AuthMode::TrustedHeader) => ("proxy_auth_required", "Sign in through the trusted proxy."),
            (None, None, _) => (
                "bootstrap_required",
                "Send the admin token, or set the first password by the link that the server printed at start.",
            ),
        };
        Failure::unauthorized(code, message)
    }
}

/// Compares digests, so that the time taken shows neither the content nor the length.
pub fn is_same_secret(given: &str, secret: &SecretString) -> bool {
    seal::digest(given).ct_eq(&seal::digest(secret.expose_secret())).into()
}

impl Guard {
    pub async fn new(gateway: Arc<Gateway>) -> anyhow::Result<Self> {
        Ok(Self {
            admin_token: gateway.config.admin_token()?,
            metrics_token: gateway.config.metrics_token()?,
            allowlist: ArcSwap::from_pointee(gateway.ledger.read(allowlist::read).await?),
            gateway,
        })
    }

    async fn identify(&self, peer: IpAddr, headers: &HeaderMap) -> Reply<Caller> {
        let settings = &self.gateway.settings().admin;
        let holds = |token: &Option<SecretString>| {
            provenance::bearer(headers).zip(token.as_ref()).is_some_and(|(given, token)| is_same_secret(given, token))
        };
        let (has_admin_token, has_metrics_token) = (holds(&self.admin_token), holds(&self.metrics_token));
        let has_token = has_admin_token || has_metrics_token;
        if !has_token && !provenance::is_known_host(settings, headers) {
            return Err(forbidden("host_not_allowed", "To use this host name, add it to admin.allowed_hosts."));
        }
        let ip = provenance::client(settings, peer, headers).ok_or_else(|| {
            Failure::new(StatusCode::BAD_REQUEST, "invalid_request", "X-Forwarded-For is unreadable.")
        })?;
        let cookie = provenance::cookie(headers, COOKIE).unwrap_or_default().to_owned();
        let (sign_in, session) = match self.look_up(cookie.clone()).await {
            Err(_) if has_token => Default::default(),
            found => found?,
        };
        let vouched = match settings.auth_mode {
            _ if has_admin_token => Some("token".into()),
            AuthMode::Standard => None,
            AuthMode::TrustedHeader => {
                provenance::proxied_user(settings, peer, headers).map(|user| format!("user:{user}"))
            }
            AuthMode::Disabled => Some("anonymous".into()),
        };
        let https = provenance::is_https(settings, peer, headers);
        Ok(Caller { ip, https, mode: settings.auth_mode, vouched, cookie, session, sign_in, has_metrics_token })
    }

    /// Read afresh for each request, so that a sign-out on any replica counts at once.
    async fn look_up(&self, cookie: String) -> ledger::Result<(SignIn, Option<Session>)> {
        let ledger = &self.gateway.ledger;
        let now = ledger.now();
        let (list, sign_in, session) = ledger
            .read(move |db| Ok((allowlist::read(db)?, sign_in::read(db)?, sessions::find(db, &cookie, now)?)))
            .await?;
        self.allowlist.store(Arc::new(list));
        Ok((sign_in, session))
    }
}

fn forbidden(code: &'static str, message: impl Into<String>) -> Failure {
    Failure::new(StatusCode::FORBIDDEN, code, message)
}

/// Gives every request an id, and every reply the standing headers.
pub async fn envelop(mut request: Request, next: Next) -> Response {
    let given = request.headers().get(REQUEST_ID).filter(|id| (1..=128).contains(&id.len()) && id.to_str().is_ok());
    let id = given.cloned().unwrap_or_else(|| uuid::Uuid::now_v7().to_string().try_into().expect("a UUID is ASCII"));
    request.headers_mut().insert(REQUEST_ID, id.clone());
    let mut response = next.run(request).await;
    response.headers_mut().insert(REQUEST_ID, id);
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Turns away other sites' pages and unlisted addresses, in every mode, and finds out who is calling.
pub async fn screen(
    State(guard): State<Arc<Guard>>,
    Extension(Peer(peer)): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Reply<Response> {
    if !request.method().is_safe() && provenance::is_cross_origin(request.headers()) {
        return Err(forbidden("cross_origin", "A page from another origin may not make changes here."));
    }
    let caller = guard.identify(peer, request.headers()).await?;
    // From the host itself, the list can always be mended. That still takes credentials.
    let path = request.uri().path();
    let mending =
        caller.ip.is_loopback() && ["/api/firewall/", "/api/dashboard-auth/"].iter().any(|to| path.starts_with(to));
    if !mending && !allowlist::admits(&guard.allowlist.load(), caller.ip) {
        let message = format!("{} is not on the allowlist. `firegate admin clear-allowlist` empties it.", caller.ip);
        return Err(forbidden("ip_forbidden", message));
    }
    let actor = Actor {
        name: caller.vouched.clone().unwrap_or_else(|| "dashboard".into()),
        ip: Some(caller.ip),
        request_id: provenance::text(request.headers(), REQUEST_ID).map(Into::into),
    };
    request.extensions_mut().insert(actor);
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

pub async fn administrator(Extension(caller): Extension<Caller>, request: Request, next: Next) -> Reply<Response> {
    if caller.is_administrator() { Ok(next.run(request).await) } else { Err(caller.refusal()) }
}

/// An administrator, or the holder of the metrics token.
pub async fn observer(caller: Extension<Caller>, request: Request, next: Next) -> Reply<Response> {
    if caller.has_metrics_token { Ok(next.run(request).await) } else { administrator(caller, request, next).await }
}
