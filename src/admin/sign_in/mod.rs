//! `/api/dashboard-auth`: one administrator, with a password and optionally a second factor.

mod password;
mod totp;

use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::{StatusCode, header};
use secrecy::ExposeSecret;
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Shared;
use super::failure::{Failure, Reply};
use super::guard::Caller;
use super::routes::Routes;
use super::system::{OK, Status};
use crate::clock::{HOUR, Millis, SECOND};
use crate::config::{self, AuthMode};
use crate::gateway::Gateway;
use crate::ledger::sign_in::sessions::{self, Session};
use crate::ledger::sign_in::{self, attempts};
use crate::ledger::{self, Actor, Books, Ledger};
use crate::seal::Keyring;

/// firecrawl-lb's name, which its users' scripts look for.
pub const COOKIE: &str = "firecrawl_lb_dashboard_session";
const LIFETIME: Millis = 12 * HOUR;

pub fn routes() -> Routes {
    let routes = Routes::new().routes(routes!(session)).routes(routes!(logout));
    Routes::new().nest("/api/dashboard-auth", routes.merge(password::routes()).merge(totp::routes()))
}

/// Where to set the first password, while there is none. The token is in the fragment, which browsers don't send.
/// A token from the settings is left out: its owner has it, and may have set it to keep it out of the logs.
pub async fn first_sign_in_path(
    ledger: &Ledger,
    keyring: Arc<Keyring>,
    settings: &config::Admin,
) -> ledger::Result<Option<String>> {
    if settings.auth_mode != AuthMode::Standard {
        return Ok(None);
    }
    if settings.bootstrap_token.is_some() {
        return Ok(ledger.read(sign_in::read).await?.password.is_none().then(|| "/".into()));
    }
    let token = ledger.write(move |books| sign_in::bootstrap_token(books, &keyring)).await?;
    Ok(token.map(|token| format!("/#bootstrap={}", token.expose_secret())))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct SessionState {
    /// The admin API is open to this caller.
    authenticated: bool,
    /// A password is set.
    password_required: bool,
    /// The password was accepted, and a code belongs with it.
    totp_required_on_login: bool,
    totp_configured: bool,
    /// No password is set yet, and setting it takes the bootstrap token.
    bootstrap_required: bool,
    bootstrap_token_configured: bool,
    #[schema(value_type = String)]
    auth_mode: AuthMode,
    password_management_enabled: bool,
    /// Signed in by password, and by code if one is required.
    password_session_active: bool,
}

impl From<&Caller> for SessionState {
    fn from(caller: &Caller) -> Self {
        let managed = caller.mode != AuthMode::Disabled;
        let (has_password, has_totp) = (caller.sign_in.password.is_some(), caller.sign_in.totp_secret.is_some());
        let bootstrapping = caller.mode == AuthMode::Standard && !has_password;
        Self {
            authenticated: caller.is_administrator(),
            password_required: managed && has_password,
            totp_required_on_login: managed && has_totp && caller.session.is_some(),
            totp_configured: has_totp,
            bootstrap_required: bootstrapping,
            bootstrap_token_configured: bootstrapping,
            auth_mode: caller.mode,
            password_management_enabled: managed,
            password_session_active: managed && caller.is_signed_in(),
        }
    }
}

/// Where the caller stands.
#[utoipa::path(get, path = "/session", tag = "sign-in", responses((status = OK, body = SessionState)))]
async fn session(Extension(caller): Extension<Caller>) -> Json<SessionState> {
    Json((&caller).into())
}

/// Ends the session, on every replica.
#[utoipa::path(post, path = "/logout", tag = "sign-in", responses((status = OK, body = Status)))]
async fn logout(
    State(gateway): Shared,
    Extension(caller): Extension<Caller>,
    Extension(actor): Extension<Actor>,
) -> Reply<Response> {
    let cleared = set_cookie(&caller, "", 0);
    if caller.session.is_some() {
        let end = move |books: &mut Books| {
            sign_in::lock(books)?;
            sessions::end(books, &caller.cookie)?;
            books.audit(&actor, "logout", json!({}))
        };
        gateway.ledger.write(end).await?;
    }
    Ok((cleared, OK).into_response())
}

type SetCookie = [(header::HeaderName, String); 1];

fn set_cookie(caller: &Caller, value: &str, lifetime: Millis) -> SetCookie {
    let (seconds, secure) = (lifetime / SECOND, if caller.https { "; Secure" } else { "" });
    [(header::SET_COOKIE, format!("{COOKIE}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}"))]
}

/// A request to a password or TOTP route.
#[derive(Clone)]
struct Visit {
    gateway: Arc<Gateway>,
    caller: Caller,
    actor: Actor,
}

impl FromRequestParts<Arc<Gateway>> for Visit {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut http::request::Parts, gateway: &Arc<Gateway>) -> Reply<Self> {
        let (caller, actor) =
            parts.extensions.remove::<Caller>().zip(parts.extensions.remove()).expect("these routes are screened");
        if caller.mode == AuthMode::Disabled {
            return Err(bad_request("password_management_disabled", "Sign-in is turned off."));
        }
        Ok(Self { gateway: gateway.clone(), caller, actor })
    }
}

impl Visit {
    /// A token or a proxy's word is not enough to change the password or the second factor.
    fn require_sign_in(&self) -> Reply<()> {
        match self.caller.session {
            None => Err(not_signed_in()),
            Some(session) if session.awaits_code => Err(self.caller.refusal()),
            Some(_) => Ok(()),
        }
    }

    /// Runs `work` under the sign-in lock, with `caller` brought up to date: the password may have been changed, or
    /// the session ended, since the request began. What `work` wrote is kept even if it refuses, as a failed
    /// sign-in's audit record must be.
    async fn decide<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&mut Books, Self) -> Reply<T> + Send + 'static,
    ) -> Reply<T> {
        let ledger = self.gateway.ledger.clone();
        let decided = ledger.write(move |books| {
            self.caller.sign_in = sign_in::lock(books)?;
            self.caller.session = sessions::current(books, &self.caller.cookie)?;
            match work(books, self) {
                Err(failure) if failure.is_ours() => Err(ledger::Error::Database("a sign-in was rolled back".into())),
                decided => Ok(decided),
            }
        });
        decided.await?
    }

    /// Counts a guess against `subject`, or refuses with `code`.
    async fn count_attempt(&self, subject: &str, code: &'static str) -> Reply<()> {
        let (ledger, now) = (&self.gateway.ledger, self.gateway.ledger.now());
        let (to_read, to_count) = (subject.to_owned(), subject.to_owned());
        // Reading first keeps a flood of refused guesses away from the writer, where calls would wait for it.
        let wait = match ledger.read(move |db| attempts::wait(db, &to_read, now)).await? {
            None => ledger.write(move |books| attempts::count(books, &to_count)).await?,
            wait => wait,
        };
        wait.map_or(Ok(()), |wait| {
            let seconds = wait.unsigned_abs().div_ceil(SECOND as u64);
            let message = format!("Too many attempts. Try again in {seconds} seconds.");
            Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, code, message).retry_after(seconds))
        })
    }

    /// Replaces the caller's session, so that a cookie never gains rights that it was not issued with.
    fn start_session(&mut self, books: &mut Books, session: Session) -> Reply<SetCookie> {
        sessions::end(books, &self.caller.cookie)?;
        let cookie = sessions::start(books, session)?;
        self.caller.session = Some(session);
        Ok(set_cookie(&self.caller, &cookie, session.expires_at - books.now))
    }

    fn state(&self) -> Json<SessionState> {
        Json((&self.caller).into())
    }
}

fn not_signed_in() -> Failure {
    Failure::unauthorized("authentication_required", "Sign in with the password first.")
}

fn bad_request(code: &'static str, message: &str) -> Failure {
    Failure::new(StatusCode::BAD_REQUEST, code, message)
}
