//! The second factor: six digits from an authenticator app.

use anyhow::Context;
use axum::Json;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use qrcode::QrCode;
use qrcode::render::svg;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use totp_rs::{Builder, Secret, Totp};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{SessionState, Visit, bad_request, not_signed_in};
use crate::admin::failure::Reply;
use crate::admin::input::Body;
use crate::admin::routes::Routes;
use crate::admin::system::{OK, Status};
use crate::clock::SECOND;
use crate::ledger::Books;
use crate::ledger::sign_in::sessions::{self, Session};
use crate::ledger::sign_in::{self, attempts};
use crate::seal;

/// All addresses share one count: six digits are few, and only someone who has the password gets to guess.
const GUESSER: &str = "totp";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(start_totp))
        .routes(routes!(confirm_totp))
        .routes(routes!(verify_totp))
        .routes(routes!(disable_totp))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct TotpOffer {
    secret: String,
    otpauth_uri: String,
    qr_svg_data_uri: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TotpEnrolment {
    #[schema(value_type = String)]
    secret: SecretString,
    code: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TotpCode {
    code: String,
}

/// Offers a new secret. Nothing is stored until it is confirmed.
#[utoipa::path(post, path = "/totp/setup/start", tag = "sign-in", responses((status = OK, body = TotpOffer)))]
async fn start_totp(visit: Visit) -> Reply<Json<TotpOffer>> {
    visit.may_enrol()?;
    let secret = Secret::new_stack(seal::random()).to_base32();
    let otpauth_uri = generator(&secret)?.to_url().context("cannot write the otpauth address")?;
    let code = QrCode::new(&otpauth_uri).context("cannot draw the QR code")?;
    let picture = code.render::<svg::Color>().min_dimensions(200, 200).build();
    let qr_svg_data_uri = format!("data:image/svg+xml;base64,{}", BASE64_STANDARD.encode(picture));
    Ok(Json(TotpOffer { secret, otpauth_uri, qr_svg_data_uri }))
}

/// Enrols the secret, and ends every other session.
#[utoipa::path(post, path = "/totp/setup/confirm", tag = "sign-in", request_body = TotpEnrolment,
    responses((status = OK, body = Status)))]
async fn confirm_totp(visit: Visit, Body(body): Body<TotpEnrolment>) -> Reply<Json<Status>> {
    visit.may_enrol()?;
    generator(body.secret.expose_secret())?;
    visit.count_code_attempt().await?;
    visit
        .decide(move |books, mut visit| {
            visit.may_enrol()?;
            visit.caller.sign_in.totp_secret = Some(visit.gateway.keyring.seal(body.secret.expose_secret())?);
            visit.spend_code(books, &body.code)?;
            sessions::end_others(books, &visit.caller.cookie)?;
            books.audit(&visit.actor, "totp_enabled", json!({}))?;
            Ok(OK)
        })
        .await
}

/// Completes a sign-in, with a new cookie that ends when the first would have.
#[utoipa::path(post, path = "/totp/verify", tag = "sign-in", request_body = TotpCode,
    responses((status = OK, body = SessionState)))]
async fn verify_totp(visit: Visit, Body(body): Body<TotpCode>) -> Reply<Response> {
    visit.caller.session.ok_or_else(not_signed_in)?;
    visit.count_code_attempt().await?;
    visit
        .decide(move |books, mut visit| {
            let session = visit.caller.session.ok_or_else(not_signed_in)?;
            visit.spend_code(books, &body.code)?;
            books.audit(&visit.actor, "login_success", json!({ "method": "totp" }))?;
            let cookie = visit.start_session(books, Session { awaits_code: false, ..session })?;
            Ok((cookie, visit.state()).into_response())
        })
        .await
}

/// Removes the second factor.
#[utoipa::path(post, path = "/totp/disable", tag = "sign-in", request_body = TotpCode,
    responses((status = OK, body = Status)))]
async fn disable_totp(visit: Visit, Body(body): Body<TotpCode>) -> Reply<Json<Status>> {
    visit.require_sign_in()?;
    visit.count_code_attempt().await?;
    visit
        .decide(move |books, mut visit| {
            visit.require_sign_in()?;
            visit.spend_code(books, &body.code)?;
            let password = visit.caller.sign_in.password;
            sign_in::store(books, &sign_in::SignIn { password, ..Default::default() })?;
            books.audit(&visit.actor, "totp_disabled", json!({}))?;
            Ok(OK)
        })
        .await
}

impl Visit {
    fn may_enrol(&self) -> Reply<()> {
        self.require_sign_in()?;
        match self.caller.sign_in.totp_secret {
            Some(_) => Err(bad_request("invalid_totp_setup", "A second factor is enrolled already. Remove it first.")),
            None => Ok(()),
        }
    }

    async fn count_code_attempt(&self) -> Reply<()> {
        self.count_attempt(GUESSER, "totp_rate_limited").await
    }

    /// Accepts a code once, by the database's clock, and stores `caller.sign_in` if so.
    fn spend_code(&mut self, books: &mut Books, code: &str) -> Reply<()> {
        let wrong = |message| bad_request("invalid_totp_code", message).at("code");
        let sign_in = &mut self.caller.sign_in;
        let sealed = sign_in.totp_secret.as_ref().ok_or_else(|| wrong("No second factor is enrolled."))?;
        let generator = generator(self.gateway.keyring.unseal(sealed)?.expose_secret())?;
        // Apps show the digits in two groups.
        let step = generator.check(&code.split_whitespace().collect::<String>(), (books.now / SECOND).unsigned_abs());
        let Some(step) = step.filter(|&step| step > sign_in.totp_step) else {
            books.audit(&self.actor, "login_failed", json!({ "method": "totp" }))?;
            return Err(wrong("That code is wrong, or has been used. Try the next one."));
        };
        sign_in.totp_step = step;
        sign_in::store(books, sign_in)?;
        Ok(attempts::take_back(books, GUESSER)?)
    }
}

/// The library's defaults are the usual ones: SHA-1, 6 digits, 30 seconds, and one step either way.
fn generator(secret: &str) -> Reply<Totp> {
    let named = Builder::new().with_issuer(Some("firegate")).with_account_name("admin");
    let built = Secret::try_from_base32(secret).ok().and_then(|secret| named.with_secret(secret).build().ok());
    built.ok_or_else(|| bad_request("invalid_totp_setup", "Expected the secret that was offered.").at("secret"))
}
