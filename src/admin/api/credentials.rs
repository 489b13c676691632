//! The Firecrawl keys of accounts: storing them, and asking Firecrawl about them.

use axum::Json;
use http::HeaderValue;
use jiff::Timestamp;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, Created, Operator, Routes};
use crate::admin::input::{Body, Path};
use crate::clock;
use crate::ledger::manage::accounts::{self, CredentialInput, CredentialPatch, CredentialView};
use crate::pool::Plan;
use crate::upstream::{self, Team, Upstream};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add_credential))
        .routes(routes!(update_credential, remove_credential))
        .routes(routes!(test_stored_credential))
        .routes(routes!(test_pasted_credential))
}

/// Stores a Firecrawl key, sealed. It is never shown again.
#[utoipa::path(post, path = "/accounts/{id}/credentials", tag = "accounts", params(("id" = String, Path)),
    request_body = CredentialInput, responses((status = CREATED, body = CredentialView)))]
async fn add_credential(
    operator: Operator,
    Path(id): Path<String>,
    Body(input): Body<CredentialInput>,
) -> Created<CredentialView> {
    let keyring = operator.gateway.keyring.clone();
    operator.create(move |books, actor| accounts::add_credential(books, &id, &input, &keyring, actor)).await
}

/// Pauses or resumes a credential.
#[utoipa::path(patch, path = "/accounts/{id}/credentials/{cid}", tag = "accounts", params(("id" = String, Path), ("cid" = String, Path)),
    request_body = CredentialPatch, responses((status = OK, body = CredentialView)))]
async fn update_credential(
    operator: Operator,
    Path((id, cid)): Path<(String, String)>,
    Body(input): Body<CredentialPatch>,
) -> Answer<CredentialView> {
    operator.change(move |books, actor| accounts::update_credential(books, &id, &cid, &input, actor)).await
}

/// Removes a credential. Jobs that it started run on.
#[utoipa::path(delete, path = "/accounts/{id}/credentials/{cid}", tag = "accounts", params(("id" = String, Path), ("cid" = String, Path)),
    responses((status = OK, body = CredentialView)))]
async fn remove_credential(operator: Operator, Path((id, cid)): Path<(String, String)>) -> Answer<CredentialView> {
    operator.change(move |books, actor| accounts::remove_credential(books, &id, &cid, actor)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PastedKey {
    #[serde(alias = "apiKey")]
    #[schema(value_type = String, format = Password)]
    api_key: SecretString,
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum TestOutcome {
    Accepted,
    Rejected,
    /// The upstream reports no balances, as when it is self-hosted.
    Unsupported,
    #[default]
    Unreachable,
}

/// What Firecrawl says of a key's team. The figures have the names of an account's fields.
#[derive(Default, Serialize, ToSchema)]
struct CredentialTest {
    outcome: TestOutcome,
    message: String,
    remaining_credits_live: Option<u64>,
    plan_credits_live: Option<u64>,
    /// A guess, from the plan's credits.
    plan_type: Option<&'static str>,
    max_concurrency: Option<u32>,
    period_end: Option<Timestamp>,
}

/// Asks Firecrawl about a stored credential. It costs no credits and changes nothing.
#[utoipa::path(post, path = "/accounts/{id}/credentials/{cid}/test", tag = "accounts",
    params(("id" = String, Path), ("cid" = String, Path)), responses((status = OK, body = CredentialTest)))]
async fn test_stored_credential(operator: Operator, Path((id, cid)): Path<(String, String)>) -> Answer<CredentialTest> {
    let Json(credential) = operator.read(move |db, _| accounts::credential(db, &id, &cid)).await?;
    let upstream = &operator.gateway.upstream;
    Ok(Json(test(upstream, &upstream.bearer(&credential)?).await))
}

/// Asks Firecrawl about a key without storing it.
#[utoipa::path(post, path = "/credentials/test", tag = "accounts", request_body = PastedKey,
    responses((status = OK, body = CredentialTest)))]
async fn test_pasted_credential(operator: Operator, Body(pasted): Body<PastedKey>) -> Answer<CredentialTest> {
    let bearer = upstream::bearer_of(accounts::check_secret(&pasted.api_key)?)?;
    Ok(Json(test(&operator.gateway.upstream, &bearer).await))
}

async fn test(upstream: &Upstream, bearer: &HeaderValue) -> CredentialTest {
    let plain = |outcome, message: &str| CredentialTest { outcome, message: message.into(), ..Default::default() };
    match upstream.team(bearer).await {
        Ok(Team::Known { report, concurrency }) => CredentialTest {
            remaining_credits_live: Some(report.remaining.max(0).unsigned_abs()),
            plan_credits_live: report.plan_credits,
            plan_type: report.plan_credits.map(|credits| Plan::with_credits(credits).name),
            max_concurrency: concurrency,
            period_end: report.period_end.map(clock::timestamp),
            ..plain(TestOutcome::Accepted, "Firecrawl accepts this key.")
        },
        Ok(Team::Rejected) => plain(TestOutcome::Rejected, "Firecrawl does not accept this key."),
        Ok(Team::Unsupported) => plain(TestOutcome::Unsupported, "This Firecrawl reports no balances."),
        Err(error) => plain(TestOutcome::Unreachable, &format!("Firecrawl could not be asked: {error:#}")),
    }
}
