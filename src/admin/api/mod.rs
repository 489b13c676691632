//! The admin API. Handlers only translate: the rules are in `ledger::manage` and `ledger::reports`.

mod accounts;
mod credentials;
mod groups;
mod jobs;
mod keys;
mod quotes;
mod reports;

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use http::StatusCode;
use http::request::Parts;

use super::failure::{Failure, Reply};
use super::routes::Routes;
use crate::gateway::Gateway;
use crate::ledger::db::Db;
use crate::ledger::manage::Moment;
use crate::ledger::{self, Actor, Books};

pub fn routes() -> Routes {
    let pool = accounts::routes().merge(credentials::routes()).merge(jobs::routes());
    keys::routes()
        .merge(groups::routes())
        .merge(reports::routes())
        .merge(quotes::routes())
        .nest("/v2/admin/firecrawl", pool)
}

type Answer<T> = Reply<Json<T>>;
type Created<T> = Reply<(StatusCode, Json<T>)>;

/// The outcome of a read, whose fields came in the query.
fn queried<T>(read: ledger::Result<T>) -> Answer<T> {
    read.map(Json).map_err(|error| Failure::from(error).in_query())
}

/// The ledger, in the hands of whoever signed in.
struct Operator {
    gateway: Arc<Gateway>,
    actor: Actor,
}

impl FromRequestParts<Arc<Gateway>> for Operator {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Reply<Self> {
        Ok(Self { gateway: gateway.clone(), actor: parts.extensions.remove().expect("these routes are screened") })
    }
}

impl Operator {
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Db, &Moment) -> ledger::Result<T> + Send + 'static,
    ) -> Answer<T> {
        let at = Moment::of(&self.gateway.ledger);
        queried(self.gateway.ledger.read(move |db| work(db, &at)).await)
    }

    async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Books, &Actor) -> ledger::Result<T> + Send + 'static,
    ) -> Answer<T> {
        let actor = self.actor.clone();
        Ok(Json(self.gateway.ledger.write(move |books| work(books, &actor)).await?))
    }

    async fn create<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Books, &Actor) -> ledger::Result<T> + Send + 'static,
    ) -> Created<T> {
        Ok((StatusCode::CREATED, self.change(work).await?))
    }
}
