//! What every request goes through: reading, recording, the key, the limits, and the faults on the way out.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State, WebSocketUpgrade};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::faults::Effect;
use super::records::SeenRequest;
use super::reply::{self, Answer, Refusal};
use super::route::{Bucket, Route, Target};
use super::routes::{self, Call, Upload};
use super::server::HangUp;
use super::world::{Shared, World};

const MOST_JSON_BYTES: usize = 10 << 20;
/// A little above the largest file, to leave room for the other part.
const MOST_BODY_BYTES: usize = 52 << 20;

pub async fn handle(
    State(world): State<Shared>,
    Extension(hang_up): Extension<UnboundedSender<HangUp>>,
    request: Request,
) -> Response {
    let (mut head, body) = request.into_parts();
    let prefix = world.lock().prefix();
    let path = head.uri.path().strip_prefix(&prefix).unwrap_or_default();
    if head.method == "GET" && path == "/_simulator/bill" {
        return Wire::from(Ok(routes::bill(&world.lock()))).send(&[]);
    }
    let target = Target::of(head.method.as_str(), path);
    let headers: BTreeMap<String, String> = (head.headers.keys())
        .map(|name| {
            let values = head.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            (name.to_string(), values.collect::<Vec<_>>().join(", "))
        })
        .collect();
    let header = |name: &str| headers.get(name).map_or("", String::as_str);
    let watched = target.as_ref().is_some_and(|target| (target.route, target.family) == (Route::Status, Route::Crawl));
    let socket = WebSocketUpgrade::from_request_parts(&mut head, &()).await.ok().filter(|_| watched);
    let offered = if socket.is_some() { header("sec-websocket-protocol") } else { "" };
    let key = header("authorization").strip_prefix("Bearer ").unwrap_or(offered).to_owned();
    let origin = format!("http://{}{prefix}", header("host"));

    let bytes = axum::body::to_bytes(body, MOST_BODY_BYTES).await;
    let body_bytes = bytes.as_ref().map_or(0, Bytes::len);
    let content = match bytes {
        Ok(bytes) => read(bytes, header("content-type")).await,
        Err(_) => Err(too_large()),
    };
    let admitted = {
        let mut state = world.lock();
        let team = state.authenticate(&key);
        let body = content.as_ref().map_or(Value::Null, |(body, _)| body.clone());
        let path = head.uri.to_string();
        let kept = if matches!(content, Ok((_, None))) { body_bytes } else { body.to_string().len() };
        let size = 2048 + path.len() + headers.values().map(String::len).sum::<usize>() + 2 * kept;
        let route = target.as_ref().map(|target| target.route);
        let method = head.method.to_string();
        state.requests.push(SeenRequest { method, path, route, headers, body, body_bytes, team: team.clone() }, size);
        admit(&mut state, target, team).and_then(|(target, team)| {
            let content = content?;
            let effects = state.faults.draw(&team, target.route);
            let call = Call::new(world.clone(), target, team, origin, &head.uri, content, effects);
            Ok((call.open(&mut state), call))
        })
    };
    let (open, call) = match (admitted, socket) {
        (admitted, Some(socket)) => return routes::watch(socket, key, admitted.map(|(_, call)| call)),
        (Err(refusal), None) => return Wire::from(Err(refusal)).send(&[]),
        (Ok(admitted), None) => admitted,
    };

    let effects = call.effects.clone();
    let replacement = effects.iter().find(|effect| effect.replaces_reply().is_some());
    let carried_out = replacement.and_then(Effect::replaces_reply).unwrap_or(true);
    // On a task of its own, so that a call which has begun is billed even if the client hangs up.
    let work = tokio::spawn(async move {
        let _open = open;
        for effect in &call.effects {
            if let Effect::Latency(wait) = effect {
                tokio::time::sleep(*wait).await;
            }
        }
        if carried_out { routes::answer(call).await } else { Ok(Value::Null) }
    });
    let answer = work.await.unwrap_or_else(|_| Err(Refusal::coded(500, "UNKNOWN_ERROR", "The simulator failed.")));
    let wire = match replacement {
        None => Wire::from(answer),
        Some(Effect::Reply { status, headers, body, .. }) => {
            Wire { status: *status, headers: headers.clone(), body: body.clone().into() }
        }
        Some(Effect::RateLimited { seconds, header }) => Wire {
            headers: header.then(|| (RETRY_AFTER.to_string(), seconds.to_string())).into_iter().collect(),
            ..Wire::from(Err(Refusal::rate_limited(11, Duration::from_secs(*seconds))))
        },
        Some(Effect::EchoKey { status }) => {
            Wire::from(Err(Refusal::new(*status, &format!("Request with key {key} failed"))))
        }
        Some(effect) => {
            let _ = match effect {
                Effect::Reset { .. } => hang_up.send(HangUp::Reset),
                Effect::Garbage { .. } => hang_up.send(HangUp::Garbage),
                _ => Ok(()),
            };
            std::future::pending().await
        }
    };
    wire.send(&effects)
}

fn too_large() -> Refusal {
    Refusal::new(413, "Request body is too large")
}

async fn read(bytes: Bytes, content_type: &str) -> Result<(Value, Option<Upload>), Refusal> {
    if let Ok(boundary) = multer::parse_boundary(content_type) {
        return Upload::read(bytes, boundary).await.map_err(|error| Refusal::invalid(&error.to_string()));
    }
    if bytes.len() > MOST_JSON_BYTES {
        return Err(too_large());
    }
    if bytes.is_empty() || !content_type.to_ascii_lowercase().starts_with("application/json") {
        return Ok((Value::Null, None));
    }
    let malformed = |_| Refusal::coded(400, "BAD_REQUEST_INVALID_JSON", "Bad request, malformed JSON");
    Ok((serde_json::from_slice(&bytes).map_err(malformed)?, None))
}

fn admit(world: &mut World, target: Option<Target>, team: Option<String>) -> Result<(Target, String), Refusal> {
    let served = |target: &Target| world.options.team_routes || target.route.bucket() != Bucket::Team;
    let target = target.filter(served).ok_or_else(|| Refusal::coded(404, "NOT_FOUND", "No such route"))?;
    let team = team.ok_or_else(|| Refusal::new(401, "Unauthorized: Invalid token"))?;
    let account = world.account(&team);
    if account.team.banned {
        return Err(Refusal::new(403, "Unauthorized: This account has been banned. Contact support@firecrawl.com."));
    }
    match account.over_rate(target.route.bucket()) {
        Some((consumed, wait)) => Err(Refusal::rate_limited(consumed, wait)),
        None => Ok((target, team)),
    }
}

/// A reply before its framing.
struct Wire {
    status: u16,
    headers: Vec<(String, String)>,
    body: Bytes,
}

impl From<Answer> for Wire {
    fn from(answer: Answer) -> Self {
        let (status, body) = answer.map_or_else(|refusal| (refusal.status, refusal.body), |body| (200, body));
        Self { status, headers: Vec::new(), body: reply::write(&body).into() }
    }
}

impl Wire {
    fn send(self, effects: &[Effect]) -> Response {
        let mut response = Response::builder().status(self.status);
        if !self.headers.iter().any(|(name, _)| CONTENT_TYPE == name.as_str()) {
            response = response.header(CONTENT_TYPE, "application/json; charset=utf-8");
        }
        for (name, value) in self.headers {
            response = response.header(name, value);
        }
        let mut bytes = self.body;
        if effects.iter().any(|effect| matches!(effect, Effect::Gzip)) {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            bytes = encoder.write_all(&bytes).and_then(|()| encoder.finish()).expect("memory can be written").into();
            response = response.header(CONTENT_ENCODING, "gzip");
        }
        let cut = effects.iter().any(|effect| matches!(effect, Effect::CutBody));
        let chunk =
            effects.iter().find_map(|effect| if let Effect::Chunks(size) = effect { Some(*size) } else { None });
        if cut {
            response = response.header(CONTENT_LENGTH, bytes.len());
            bytes.truncate(bytes.len() / 2);
        }
        let body = if cut || chunk.is_some() { pieces(bytes, chunk.unwrap_or(usize::MAX), cut) } else { bytes.into() };
        response.body(body).unwrap_or_else(|error| {
            let body = json!({"success": false, "error": format!("The injected reply is not valid: {error}")});
            (http::StatusCode::INTERNAL_SERVER_ERROR, body.to_string()).into_response()
        })
    }
}

fn pieces(mut bytes: Bytes, size: usize, fail_at_end: bool) -> Body {
    let chunks =
        std::iter::from_fn(move || (!bytes.is_empty()).then(|| Ok(bytes.split_to(size.clamp(1, bytes.len())))));
    let end = fail_at_end.then(|| Err(io::Error::other("cut on purpose")));
    // Yielding lets the server flush each piece before it sees the next.
    Body::from_stream(stream::iter(chunks.chain(end)).then(|piece| async {
        tokio::task::yield_now().await;
        piece
    }))
}
