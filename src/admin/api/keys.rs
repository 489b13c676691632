//! `/admin/keys`. In a path, `id` may also be a top-level key's name.

use utoipa_axum::routes;

use super::{Answer, Created, Operator, Routes};
use crate::admin::input::{Body, Path, Query};
use crate::ledger::manage::RaiseInput;
use crate::ledger::manage::keys::{self, CreatedKey, FreezeInput, KeyFilter, KeyInput, KeyList, KeyView, RotateInput};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_keys, create_key))
        .routes(routes!(show_key, update_key, revoke_key))
        .routes(routes!(rotate_key))
        .routes(routes!(freeze_key))
        .routes(routes!(unfreeze_key))
        .routes(routes!(raise_key))
}

/// Keys, by name.
#[utoipa::path(get, path = "/admin/keys", tag = "keys", params(KeyFilter), responses((status = OK, body = KeyList)))]
async fn list_keys(operator: Operator, Query(filter): Query<KeyFilter>) -> Answer<KeyList> {
    operator.read(move |db, at| keys::list(db, &filter, at)).await
}

/// Creates a key. Its token is shown this once.
#[utoipa::path(post, path = "/admin/keys", tag = "keys",
    request_body = KeyInput, responses((status = CREATED, body = CreatedKey)))]
async fn create_key(operator: Operator, Body(input): Body<KeyInput>) -> Created<CreatedKey> {
    operator.create(move |books, actor| keys::create(books, &input, actor)).await
}

/// A key's settings and balances.
#[utoipa::path(get, path = "/admin/keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = OK, body = KeyView)))]
async fn show_key(operator: Operator, Path(id): Path<String>) -> Answer<KeyView> {
    operator.read(move |db, at| keys::show(db, &id, at)).await
}

/// Changes the fields that are given.
#[utoipa::path(patch, path = "/admin/keys/{id}", tag = "keys", params(("id" = String, Path)),
    request_body = KeyInput, responses((status = OK, body = KeyView)))]
async fn update_key(operator: Operator, Path(id): Path<String>, Body(input): Body<KeyInput>) -> Answer<KeyView> {
    operator.change(move |books, actor| keys::update(books, &id, &input, actor)).await
}

/// Revokes a key and its descendants, for good.
#[utoipa::path(delete, path = "/admin/keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = OK, body = KeyView)))]
async fn revoke_key(operator: Operator, Path(id): Path<String>) -> Answer<KeyView> {
    operator.change(move |books, actor| keys::revoke(books, &id, actor)).await
}

/// Gives a key a new token, shown this once.
#[utoipa::path(post, path = "/admin/keys/{id}/rotate", tag = "keys", params(("id" = String, Path)),
    request_body = RotateInput, responses((status = OK, body = CreatedKey)))]
async fn rotate_key(operator: Operator, Path(id): Path<String>, Body(input): Body<RotateInput>) -> Answer<CreatedKey> {
    operator.change(move |books, actor| keys::rotate(books, &id, &input, actor)).await
}

/// Stops a key and cancels its jobs.
#[utoipa::path(post, path = "/admin/keys/{id}/freeze", tag = "keys", params(("id" = String, Path)),
    request_body = FreezeInput, responses((status = OK, body = KeyView)))]
async fn freeze_key(operator: Operator, Path(id): Path<String>, Body(input): Body<FreezeInput>) -> Answer<KeyView> {
    operator.change(move |books, actor| keys::freeze(books, &id, &input, actor)).await
}

/// Lifts a freeze, the operator's or the breaker's.
#[utoipa::path(post, path = "/admin/keys/{id}/unfreeze", tag = "keys", params(("id" = String, Path)),
    responses((status = OK, body = KeyView)))]
async fn unfreeze_key(operator: Operator, Path(id): Path<String>) -> Answer<KeyView> {
    operator.change(move |books, actor| keys::unfreeze(books, &id, actor)).await
}

/// Raises one of a key's budgets for a while.
#[utoipa::path(post, path = "/admin/keys/{id}/raise", tag = "keys", params(("id" = String, Path)),
    request_body = RaiseInput, responses((status = OK, body = KeyView)))]
async fn raise_key(operator: Operator, Path(id): Path<String>, Body(input): Body<RaiseInput>) -> Answer<KeyView> {
    operator.change(move |books, actor| keys::raise(books, &id, &input, actor)).await
}
