//! `/admin/groups`. In a path, `id` may also be a group's name.

use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, Created, Operator, Routes};
use crate::admin::input::{Body, Path};
use crate::ledger::manage::RaiseInput;
use crate::ledger::manage::groups::{self, GroupInput, GroupView};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_groups, create_group))
        .routes(routes!(show_group, update_group, delete_group))
        .routes(routes!(raise_group))
}

#[derive(Serialize, ToSchema)]
struct GroupList {
    groups: Vec<GroupView>,
}

/// Groups, by name.
#[utoipa::path(get, path = "/admin/groups", tag = "groups", responses((status = OK, body = GroupList)))]
async fn list_groups(operator: Operator) -> Answer<GroupList> {
    operator.read(move |db, at| Ok(GroupList { groups: groups::list(db, at)? })).await
}

/// Creates a budget for several keys to share.
#[utoipa::path(post, path = "/admin/groups", tag = "groups",
    request_body = GroupInput, responses((status = CREATED, body = GroupView)))]
async fn create_group(operator: Operator, Body(input): Body<GroupInput>) -> Created<GroupView> {
    operator.create(move |books, actor| groups::create(books, &input, actor)).await
}

/// A group's settings and balances.
#[utoipa::path(get, path = "/admin/groups/{id}", tag = "groups", params(("id" = String, Path)),
    responses((status = OK, body = GroupView)))]
async fn show_group(operator: Operator, Path(id): Path<String>) -> Answer<GroupView> {
    operator.read(move |db, at| groups::show(db, &id, at)).await
}

/// Changes the fields that are given.
#[utoipa::path(patch, path = "/admin/groups/{id}", tag = "groups", params(("id" = String, Path)),
    request_body = GroupInput, responses((status = OK, body = GroupView)))]
async fn update_group(operator: Operator, Path(id): Path<String>, Body(input): Body<GroupInput>) -> Answer<GroupView> {
    operator.change(move |books, actor| groups::update(books, &id, &input, actor)).await
}

/// Deletes a group that has no keys.
#[utoipa::path(delete, path = "/admin/groups/{id}", tag = "groups", params(("id" = String, Path)),
    responses((status = OK, body = GroupView)))]
async fn delete_group(operator: Operator, Path(id): Path<String>) -> Answer<GroupView> {
    operator.change(move |books, actor| groups::delete(books, &id, actor)).await
}

/// Raises one of a group's budgets for a while.
#[utoipa::path(post, path = "/admin/groups/{id}/raise", tag = "groups", params(("id" = String, Path)),
    request_body = RaiseInput, responses((status = OK, body = GroupView)))]
async fn raise_group(operator: Operator, Path(id): Path<String>, Body(input): Body<RaiseInput>) -> Answer<GroupView> {
    operator.change(move |books, actor| groups::raise(books, &id, &input, actor)).await
}
