//! From a request's route to what answers it.

use std::sync::Arc;
use std::time::Instant;

use http::header::HOST;
use http::{HeaderName, HeaderValue, StatusCode};
use pingora_proxy::Session;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Proxy;
use super::answer::{Answer, Head, REQUEST_ID};
use super::body::{BATCH_LIMIT, JSON_LIMIT};
use super::caller::Known;
use super::forward::Forward;
use super::payload::parse_json;
use crate::budget::{Refusal, ScopeId};
use crate::firecrawl::{Action, Endpoint, Route};
use crate::ledger::{Actor, Refused, manage};
use crate::pricing::Order;
use crate::telemetry::logs::TRACE_TARGET;
use crate::telemetry::metrics::METRICS;

const THEIR_ID: HeaderName = HeaderName::from_static("x-request-id");

/// What is known of a request so far.
pub struct Context {
    pub id: String,
    their_id: Option<HeaderValue>,
    pub started: Instant,
    pub span: tracing::Span,
    pub route: &'static str,
    pub status: StatusCode,
    pub key: Option<ScopeId>,
    pub endpoint: Option<Endpoint>,
    pub order: Option<Arc<Order>>,
    pub tag: Option<String>,
    pub forward: Option<Box<Forward>>,
}

impl Context {
    pub fn new() -> Self {
        // An id opens nothing, so it needs no secure randomness.
        let random = fastrand::u128(..).to_le_bytes();
        let id = uuid::Builder::from_unix_timestamp_millis(
            crate::clock::now() as u64,
            random.first_chunk().expect("16 bytes"),
        );
        let id = String::from(id.into_uuid().hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()));
        let empty = tracing::field::Empty;
        Self {
            span: tracing::info_span!(target: TRACE_TARGET, "request", request_id = id, route = empty, status = empty),
            id,
            their_id: None,
            started: Instant::now(),
            route: "unknown",
            status: StatusCode::OK,
            key: None,
            endpoint: None,
            order: None,
            tag: None,
            forward: None,
        }
    }

    pub fn head(&self, status: StatusCode) -> Head {
        let mut head = Head::new(status);
        self.sign(&mut head);
        head
    }

    pub fn sign(&self, head: &mut Head) {
        head.set(REQUEST_ID, &self.id);
        if let Some(theirs) = &self.their_id {
            head.set(THEIR_ID, theirs);
        }
    }
}

pub enum Served {
    Answer(Answer),
    Forward(Box<Forward>),
    /// The connection has been used and closed.
    Already,
}

impl Proxy {
    pub(super) async fn serve(&self, session: &mut Session, context: &mut Context) -> Result<Served, Refusal> {
        context.their_id = session.get_header(THEIR_ID).cloned();
        let request = session.req_header();
        let Some(target) = Route::find(request.method.as_str(), request.uri.path()) else {
            context.key = Some(self.remembered(session).await?.key.id);
            return Err(Refusal::UnknownEndpoint);
        };
        context.route = target.route.template;
        match target.route.action {
            Action::Bill(endpoint) if target.id.is_none() => self.bill(session, context, target, endpoint, None).await,
            // The rest is boxed, so that the usual call's future need not be as large as the rarest.
            Action::Poll(endpoint) if endpoint.has_pages() && is_websocket(session) => {
                Box::pin(self.watch(session, context, endpoint, &target.id.unwrap_or_default())).await
            }
            Action::Bill(_) | Action::Drive => Box::pin(self.interact(session, context, target)).await,
            Action::Health | Action::Ready | Action::Own(_) | Action::Quote | Action::Budget | Action::Mint => {
                Box::pin(self.answer(session, context, target.route)).await.map(Served::Answer)
            }
            _ => Box::pin(self.free(session, context, target)).await,
        }
    }

    /// The routes that never leave the gateway.
    async fn answer(&self, session: &mut Session, context: &mut Context, route: &Route) -> Result<Answer, Refusal> {
        let ledger = &self.gateway.ledger;
        if route.action == Action::Ready {
            ledger.ping().await?;
        }
        if matches!(route.action, Action::Health | Action::Ready) {
            return Ok(Answer::ok(&json!({ "status": "ok" })));
        }
        let known = self.known(session).await?;
        context.key = Some(known.caller.key.id);
        known.alive()?;
        match route.action {
            Action::Own(view) => Ok(Answer::ok(&self.own(&known, view, route.version()).await?)),
            Action::Quote => self.quote(session, &known).await,
            Action::Mint => self.mint(session, context, &known).await,
            _ => Ok(Answer::ok(&manage::keys::budget(&known.chain, &ledger.rules().calendar, ledger.now()))),
        }
    }

    async fn quote(&self, session: &mut Session, Known { caller, .. }: &Known) -> Result<Answer, Refusal> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Question {
            path: String,
            #[serde(default)]
            body: Map<String, Value>,
        }
        let (text, _share) = self.buffers.read(session, caller, BATCH_LIMIT).await?;
        let question = serde_path_to_error::deserialize(Value::Object(parse_json(&text)?));
        let Question { path, body } = question.map_err(|error| Refusal::Invalid(error.to_string()))?;
        let (ledger, prices) = (&self.gateway.ledger, self.gateway.prices.load_full());
        Ok(Answer::ok(
            &super::quote(ledger, &prices, (&caller.key, &caller.public_id), caller.token, &path, body).await?,
        ))
    }

    async fn mint(
        &self,
        session: &mut Session,
        context: &Context,
        Known { caller, .. }: &Known,
    ) -> Result<Answer, Refusal> {
        let input = Value::Object(parse_json(&self.buffers.read(session, caller, JSON_LIMIT).await?.0)?);
        let ip = session.client_addr().and_then(|address| address.as_inet()).map(|address| address.ip());
        let actor = Actor { name: caller.public_id.clone(), ip, request_id: Some(context.id.clone()) };
        let (parent, token) = (caller.key.clone(), caller.token);
        let minted =
            self.gateway.ledger.write(move |books| manage::keys::mint_child(books, &parent, token, input, &actor));
        let mut answer = Answer::json(StatusCode::CREATED, &minted.await??);
        answer.head.set(http::header::CACHE_CONTROL, "no-store");
        Ok(answer)
    }

    /// Where this client reaches the gateway, with no trailing slash.
    pub(super) fn origin(&self, session: &Session) -> String {
        let settings = &self.gateway.settings().proxy;
        if let Some(public) = &settings.public_url {
            return public.as_str().trim_end_matches('/').into();
        }
        let secure = settings.tls.is_some() || session.get_header_bytes("x-forwarded-proto").starts_with(b"https");
        let host = http::uri::Authority::try_from(session.get_header_bytes(HOST)).ok().map(|host| host.to_string());
        let host = host.or_else(|| session.server_addr().map(ToString::to_string)).unwrap_or_default();
        format!("{}://{host}", if secure { "https" } else { "http" })
    }

    pub(super) fn record(&self, context: &Context, refusal: &Refusal) {
        METRICS.refusals.with_label_values(&[refusal.status_and_code().1]).inc();
        self.gateway.ledger.refused(&Refused {
            refusal,
            key: context.key,
            endpoint: context.endpoint,
            host: context.order.as_ref().and_then(|order| order.host()),
            tag: context.tag.as_deref(),
            request_id: &context.id,
        });
    }
}

fn is_websocket(session: &Session) -> bool {
    session.get_header_bytes(http::header::UPGRADE).eq_ignore_ascii_case(b"websocket")
}
