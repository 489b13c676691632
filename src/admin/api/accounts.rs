//! `/v2/admin/firecrawl/accounts`.

use axum::Json;
use secrecy::SecretString;
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, Created, Operator, Routes};
use crate::admin::failure::{Failure, Reply};
use crate::admin::input::{self, Body, Path};
use crate::ledger::manage::accounts::{self, AccountInput, AccountView, CredentialInput};
use crate::workers::refresh::refresh;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_accounts, create_account))
        .routes(routes!(show_account, update_account, delete_account))
        .routes(routes!(refresh_account))
}

#[derive(Serialize, ToSchema)]
struct AccountList {
    accounts: Vec<AccountView>,
}

#[derive(ToSchema)]
struct NewAccount {
    #[serde(flatten)]
    account: AccountInput,
    /// A first credential. If it is refused, no account is made.
    #[schema(value_type = Option<String>, format = Password)]
    api_key: Option<SecretString>,
}

impl NewAccount {
    /// By hand, since a flattened struct neither refuses unknown fields nor names the one at fault.
    fn read(mut fields: Map<String, Value>) -> Reply<Self> {
        let api_key = match fields.remove("api_key").or_else(|| fields.remove("apiKey")) {
            None | Some(Value::Null) => None,
            Some(Value::String(text)) => Some(text.into()),
            Some(_) => return Err(Failure::invalid("Expected a string.").at("api_key")),
        };
        Ok(Self { account: input::from_fields(fields)?, api_key })
    }
}

/// Accounts, by id.
#[utoipa::path(get, path = "/accounts", tag = "accounts", responses((status = OK, body = AccountList)))]
async fn list_accounts(operator: Operator) -> Answer<AccountList> {
    operator.read(move |db, at| Ok(AccountList { accounts: accounts::list(db, at)? })).await
}

/// Adds an account to the pool.
#[utoipa::path(post, path = "/accounts", tag = "accounts", request_body = NewAccount,
    responses((status = CREATED, body = AccountView)))]
async fn create_account(operator: Operator, Body(fields): Body<Map<String, Value>>) -> Created<AccountView> {
    let (NewAccount { account, api_key }, keyring) = (NewAccount::read(fields)?, operator.gateway.keyring.clone());
    let created = operator.create(move |books, actor| {
        let view = accounts::create(books, &account, actor)?;
        let Some(api_key) = api_key else { return Ok(view) };
        let credential = CredentialInput { id: None, api_key, name: None, status: None };
        accounts::add_credential(books, &view.id, &credential, &keyring, actor)?;
        accounts::shown(books, &view.id)
    });
    created.await
}

/// An account's settings, balance and load.
#[utoipa::path(get, path = "/accounts/{id}", tag = "accounts", params(("id" = String, Path)),
    responses((status = OK, body = AccountView)))]
async fn show_account(operator: Operator, Path(id): Path<String>) -> Answer<AccountView> {
    operator.read(move |db, at| accounts::show(db, &id, at)).await
}

/// Changes the fields that are given.
#[utoipa::path(patch, path = "/accounts/{id}", tag = "accounts", params(("id" = String, Path)),
    request_body = AccountInput, responses((status = OK, body = AccountView)))]
async fn update_account(
    operator: Operator,
    Path(id): Path<String>,
    Body(input): Body<AccountInput>,
) -> Answer<AccountView> {
    operator.change(move |books, actor| accounts::update(books, &id, &input, actor)).await
}

/// Takes an account out of the pool. Its jobs run on.
#[utoipa::path(delete, path = "/accounts/{id}", tag = "accounts", params(("id" = String, Path)),
    responses((status = OK, body = AccountView)))]
async fn delete_account(operator: Operator, Path(id): Path<String>) -> Answer<AccountView> {
    operator.change(move |books, actor| accounts::delete(books, &id, actor)).await
}

/// Reads an account's balance from Firecrawl now. If that fails, `refresh_error` says why.
#[utoipa::path(post, path = "/accounts/{id}/refresh", tag = "accounts", params(("id" = String, Path)),
    responses((status = OK, body = AccountView)))]
async fn refresh_account(operator: Operator, Path(id): Path<String>) -> Answer<AccountView> {
    let Json(AccountView { id, .. }) =
        operator.change(move |books, actor| accounts::request_refresh(books, &id, actor)).await?;
    let which = id.clone();
    let Json(account) = operator.read(move |db, _| accounts::find(db, &which)).await?;
    refresh(&operator.gateway, account.scope.id).await?;
    operator.read(move |db, at| accounts::show(db, &id, at)).await
}
