//! `/v2/admin/firecrawl/jobs`. In a path, `id` is the ledger's number for a job, or Firecrawl's id.

use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, Operator, Routes};
use crate::admin::input::{Body, Path, Query};
use crate::ledger::manage::jobs::{self, CancelInput, JobFilter, JobView, SettleInput};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_jobs))
        .routes(routes!(show_job))
        .routes(routes!(cancel_job))
        .routes(routes!(settle_job))
}

#[derive(Serialize, ToSchema)]
struct JobList {
    jobs: Vec<JobView>,
}

/// Jobs, newest first.
#[utoipa::path(get, path = "/jobs", tag = "jobs", params(JobFilter), responses((status = OK, body = JobList)))]
async fn list_jobs(operator: Operator, Query(filter): Query<JobFilter>) -> Answer<JobList> {
    operator.read(move |db, at| Ok(JobList { jobs: jobs::list(db, &filter, at)? })).await
}

/// A job's progress and cost.
#[utoipa::path(get, path = "/jobs/{id}", tag = "jobs", params(("id" = String, Path)),
    responses((status = OK, body = JobView)))]
async fn show_job(operator: Operator, Path(id): Path<String>) -> Answer<JobView> {
    operator.read(move |db, at| jobs::show(db, &id, at)).await
}

/// Has the job cancelled at Firecrawl. It settles once its cost is final.
#[utoipa::path(post, path = "/jobs/{id}/cancel", tag = "jobs", params(("id" = String, Path)),
    request_body = CancelInput, responses((status = OK, body = JobView)))]
async fn cancel_job(operator: Operator, Path(id): Path<String>, Body(input): Body<CancelInput>) -> Answer<JobView> {
    operator.change(move |books, actor| jobs::cancel(books, &id, &input, actor)).await
}

/// Ends a stuck job in the ledger. Firecrawl is not told.
#[utoipa::path(post, path = "/jobs/{id}/settle", tag = "jobs", params(("id" = String, Path)),
    request_body = SettleInput, responses((status = OK, body = JobView)))]
async fn settle_job(operator: Operator, Path(id): Path<String>, Body(input): Body<SettleInput>) -> Answer<JobView> {
    operator.change(move |books, actor| jobs::settle(books, &id, &input, actor)).await
}
