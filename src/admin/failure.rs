//! The one place where errors become replies.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::ledger;

pub type Reply<T> = Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    cause: Cause,
    /// Where in the request the field was, in firecrawl-lb's words.
    place: &'static str,
    retry_after_seconds: Option<u64>,
}

#[derive(Debug, Serialize, ToSchema)]
struct Cause {
    code: &'static str,
    /// Written for a person. It never repeats a secret.
    message: String,
    /// The field at fault, with dots between levels.
    field: Option<String>,
}

/// firecrawl-lb's clients read `error` on some routes and `detail` on others, so every refusal has both.
#[derive(Serialize, ToSchema)]
pub struct FailureBody {
    error: Cause,
    /// The message; or for 422, a list of one `{type, loc, msg, input}`.
    detail: Value,
}

impl Failure {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        let cause = Cause { code, message: message.into(), field: None };
        Self { status, cause, place: "body", retry_after_seconds: None }
    }

    pub fn unauthorized(code: &'static str, message: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, code, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "validation_error", message)
    }

    pub fn at(mut self, field: impl Into<String>) -> Self {
        self.cause.field = Some(field.into());
        self
    }

    /// The server failed, as opposed to refusing.
    pub fn is_ours(&self) -> bool {
        self.status.is_server_error()
    }

    pub fn in_query(self) -> Self {
        Self { place: "query", ..self }
    }

    pub fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after_seconds: Some(seconds), ..self }
    }
}

impl From<ledger::Error> for Failure {
    fn from(error: ledger::Error) -> Self {
        use ledger::Error::{Conflict, Corrupt, Database, Invalid, NotFound, Taken, Unusable};
        match error {
            NotFound(message) => Self::new(StatusCode::NOT_FOUND, "not_found", message),
            Conflict(message) => Self::new(StatusCode::CONFLICT, "conflict", message),
            Taken { field, message } => Self::new(StatusCode::CONFLICT, "conflict", message).at(field),
            Invalid { field, message } => Self::invalid(message).at(field),
            Database(_) | Corrupt(_) | Unusable(_) => {
                tracing::error!(%error, "an admin request failed");
                let message = "The ledger could not be used. The server's log says why.";
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "ledger_unavailable", message)
            }
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        error.downcast::<ledger::Error>().map(Self::from).unwrap_or_else(|error| {
            tracing::error!(error = format!("{error:#}"), "an admin request failed");
            Self::new(StatusCode::INTERNAL_SERVER_ERROR, "server_error", "That failed. The server's log says why.")
        })
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self { status, cause, place, retry_after_seconds } = self;
        let detail = if status == StatusCode::UNPROCESSABLE_ENTITY {
            let path: Vec<_> = [place].into_iter().chain(cause.field.iter().flat_map(|path| path.split('.'))).collect();
            json!([{ "type": cause.code, "loc": path, "msg": cause.message, "input": null }])
        } else {
            json!(cause.message)
        };
        let retry_after = retry_after_seconds.map(|seconds| [(header::RETRY_AFTER, seconds)]);
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, retry_after, challenge, Json(FailureBody { error: cause, detail })).into_response()
    }
}
