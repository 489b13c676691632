//! Setting, giving, changing and removing the password.

use std::net::IpAddr;

use anyhow::Context;
use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{LIFETIME, SessionState, Visit, bad_request, first_sign_in_path, set_cookie};
use crate::admin::failure::{Failure, Reply};
use crate::admin::guard::is_same_secret;
use crate::admin::input::Body;
use crate::admin::routes::Routes;
use crate::admin::system::{OK, Status};
use crate::config::AuthMode;
use crate::ledger::Books;
use crate::ledger::sign_in::sessions::{self, Session};
use crate::ledger::sign_in::{self, SignIn, attempts};

const MIN_CHARACTERS: usize = 8;
const MAX_BYTES: usize = 72;

/// A hash takes 19 MiB and a core that the proxy could use.
static HASHING: Semaphore = Semaphore::const_new(2);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(set_password))
        .routes(routes!(login))
        .routes(routes!(change_password))
        .routes(routes!(remove_password))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct FirstPassword {
    #[schema(value_type = String)]
    password: SecretString,
    #[serde(alias = "bootstrap_token")]
    bootstrap_token: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Password {
    #[schema(value_type = String)]
    password: SecretString,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PasswordChange {
    #[serde(alias = "current_password")]
    #[schema(value_type = String)]
    current_password: SecretString,
    #[serde(alias = "new_password")]
    #[schema(value_type = String)]
    new_password: SecretString,
}

/// Sets the first password, and signs in.
#[utoipa::path(post, path = "/password/setup", tag = "sign-in", request_body = FirstPassword,
    responses((status = OK, body = SessionState)))]
async fn set_password(visit: Visit, Body(body): Body<FirstPassword>) -> Reply<Response> {
    let token = body.bootstrap_token.unwrap_or_default();
    visit.require_no_password()?;
    check_length(&body.password, "password")?;
    visit.count_password_attempt().await?;
    let hash = hash(body.password).await?;
    visit
        .decide(move |books, mut visit| {
            visit.require_no_password()?;
            if let Err(refusal) = visit.may_set_first_password(&token) {
                books.audit(&visit.actor, "login_failed", json!({ "method": "bootstrap" }))?;
                return Err(refusal);
            }
            attempts::take_back(books, &visit.guesser())?;
            visit.caller.sign_in = SignIn { password: Some(hash), ..SignIn::default() };
            sign_in::store(books, &visit.caller.sign_in)?;
            books.audit(&visit.actor, "password_set", json!({}))?;
            let cookie =
                visit.start_session(books, Session { expires_at: books.now + LIFETIME, awaits_code: false })?;
            Ok((cookie, visit.state()).into_response())
        })
        .await
}

/// Signs in. With a second factor enrolled, the cookie opens nothing until `totp/verify`.
#[utoipa::path(post, path = "/password/login", tag = "sign-in", request_body = Password,
    responses((status = OK, body = SessionState)))]
async fn login(visit: Visit, Body(body): Body<Password>) -> Reply<Response> {
    let matched = visit.try_password(body.password).await?;
    visit
        .decide(move |books, mut visit| {
            visit.accept(books, matched, "password")?;
            let awaits_code = visit.caller.sign_in.totp_secret.is_some();
            books.audit(&visit.actor, "login_success", json!({ "method": "password", "awaits_code": awaits_code }))?;
            let cookie = visit.start_session(books, Session { expires_at: books.now + LIFETIME, awaits_code })?;
            Ok((cookie, visit.state()).into_response())
        })
        .await
}

/// Changes the password and ends every session. The caller gets a new cookie.
#[utoipa::path(post, path = "/password/change", tag = "sign-in", request_body = PasswordChange,
    responses((status = OK, body = Status)))]
async fn change_password(visit: Visit, Body(body): Body<PasswordChange>) -> Reply<Response> {
    visit.require_sign_in()?;
    check_length(&body.new_password, "newPassword")?;
    let matched = visit.try_password(body.current_password).await?;
    let hash = hash(body.new_password).await?;
    visit
        .decide(move |books, mut visit| {
            visit.require_sign_in()?;
            visit.accept(books, matched, "currentPassword")?;
            visit.caller.sign_in.password = Some(hash);
            sign_in::store(books, &visit.caller.sign_in)?;
            sessions::end_all(books)?;
            books.audit(&visit.actor, "password_changed", json!({}))?;
            let cookie =
                visit.start_session(books, Session { expires_at: books.now + LIFETIME, awaits_code: false })?;
            Ok((cookie, OK).into_response())
        })
        .await
}

/// Removes the password and the second factor, and ends every session. The server prints a new bootstrap link.
#[utoipa::path(delete, path = "/password", tag = "sign-in", request_body = Password,
    responses((status = OK, body = Status)))]
async fn remove_password(visit: Visit, Body(body): Body<Password>) -> Reply<Response> {
    visit.require_sign_in()?;
    let matched = visit.try_password(body.password).await?;
    let (gateway, cleared) = (visit.gateway.clone(), set_cookie(&visit.caller, "", 0));
    visit
        .decide(move |books, visit| {
            visit.require_sign_in()?;
            visit.accept(books, matched, "password")?;
            Ok(sign_in::reset(books, &visit.actor)?)
        })
        .await?;
    let settings = &gateway.settings().admin;
    if let Some(path) = first_sign_in_path(&gateway.ledger, gateway.keyring.clone(), settings).await? {
        // Printed, not logged: logs may be sent on to a collector.
        eprintln!("The dashboard's password was removed. Set a new one at {path}");
    }
    Ok((cleared, OK).into_response())
}

impl Visit {
    /// Whose attempts these are. An IPv6 host has a whole /64 to pick addresses from.
    fn guesser(&self) -> String {
        match self.caller.ip {
            IpAddr::V4(ip) => ip.to_string(),
            IpAddr::V6(ip) => format!("{:x}/64", ip.to_bits() >> 64),
        }
    }

    async fn count_password_attempt(&self) -> Reply<()> {
        self.count_attempt(&self.guesser(), "password_rate_limited").await
    }

    fn require_no_password(&self) -> Reply<()> {
        if self.caller.sign_in.password.is_some() {
            return Err(Failure::new(
                StatusCode::CONFLICT,
                "password_already_configured",
                "A password is set already.",
            ));
        }
        Ok(())
    }

    fn may_set_first_password(&self, given: &str) -> Reply<()> {
        if self.caller.mode == AuthMode::TrustedHeader {
            return self.caller.vouched.as_ref().map(drop).ok_or_else(|| self.caller.refusal());
        }
        let token = match (&self.gateway.settings().admin.bootstrap_token, &self.caller.sign_in.bootstrap_token) {
            (Some(configured), _) => configured.clone(),
            (None, Some(sealed)) => self.gateway.keyring.unseal(sealed)?,
            (None, None) => {
                let message = "There is no bootstrap token. `firegate admin reset-password` makes one.";
                return Err(Failure::unauthorized("bootstrap_unavailable", message).at("bootstrapToken"));
            }
        };
        let message = "That is not the bootstrap token. It is in the link that the server printed at start.";
        let wrong = || Failure::unauthorized("invalid_bootstrap_token", message).at("bootstrapToken");
        is_same_secret(given.trim(), &token).then_some(()).ok_or_else(wrong)
    }

    /// Gives the stored hash if `password` matches it.
    async fn try_password(&self, password: SecretString) -> Reply<Option<String>> {
        let stored = self.caller.sign_in.password.clone();
        let stored = stored.ok_or_else(|| bad_request("password_not_configured", "No password is set."))?;
        self.count_password_attempt().await?;
        off_thread(move || {
            let hash = PasswordHash::new(&stored).context("the stored password hash is damaged")?;
            Ok(Argon2::default().verify_password(trimmed(&password).as_bytes(), &hash).is_ok().then_some(stored))
        })
        .await
    }

    /// Passes if the hash that [`Self::try_password`] matched is still the password's.
    fn accept(&self, books: &mut Books, matched: Option<String>, field: &str) -> Reply<()> {
        if matched.is_none() || matched != self.caller.sign_in.password {
            books.audit(&self.actor, "login_failed", json!({ "method": "password" }))?;
            return Err(Failure::unauthorized("invalid_credentials", "That is not the password.").at(field));
        }
        Ok(attempts::take_back(books, &self.guesser())?)
    }
}

fn trimmed(password: &SecretString) -> &str {
    password.expose_secret().trim()
}

fn check_length(password: &SecretString, field: &str) -> Reply<()> {
    if trimmed(password).chars().count() < MIN_CHARACTERS {
        return Err(Failure::invalid(format!("Use at least {MIN_CHARACTERS} characters.")).at(field));
    }
    if trimmed(password).len() > MAX_BYTES {
        let message = format!("Use at most {MAX_BYTES} bytes.");
        return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "password_too_long", message).at(field));
    }
    Ok(())
}

async fn hash(password: SecretString) -> Reply<String> {
    off_thread(move || Ok(Argon2::default().hash_password(trimmed(&password).as_bytes())?.to_string())).await
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> Reply<T> {
    let turn = HASHING.acquire().await.context("hashing has stopped")?;
    // The thread keeps the turn: a client that hangs up stops only the waiting.
    let done = tokio::task::spawn_blocking(move || (work(), turn).0);
    Ok(done.await.context("hashing failed")??)
}
