//! The crawl WebSocket. Like Firecrawl's, it reports its end and its errors only in the close reason.

use std::time::Duration;

use axum::extract::WebSocketUpgrade;
use axum::extract::ws::{CloseFrame, Message, WebSocket};
use axum::response::Response;
use serde_json::{Value, json};

use super::status::{expires, progress, state};
use super::{Call, parse_id};
use crate::simulator::document::document_among;
use crate::simulator::reply::{Refusal, time, write};

const POLL: Duration = Duration::from_millis(20);

type Ending = (u16, Value);

fn failure(code: u16, error: &str) -> Ending {
    (code, json!({"type": "error", "error": error}))
}

/// The upgrade always succeeds, echoing the key if it came as the subprotocol.
pub fn watch(upgrade: WebSocketUpgrade, key: String, call: Result<Call, Refusal>) -> Response {
    upgrade.protocols([key]).on_upgrade(|mut socket| async move {
        let (code, reason) = match call {
            Ok(call) => relay(&mut socket, &call).await.err().unwrap_or((1000, json!({"type": "done"}))),
            Err(refusal) if refusal.status == 429 => failure(3000, "Rate limit exceeded"),
            Err(_) => failure(3000, "Unauthorized: Invalid token"),
        };
        let _ = socket.send(Message::Close(Some(CloseFrame { code, reason: reason.to_string().into() }))).await;
        // Dropping the socket before the client answers could reset it, and lose the frames above.
        let _ = tokio::time::timeout(Duration::from_secs(5), socket.recv()).await;
    })
}

async fn relay(socket: &mut WebSocket, call: &Call) -> Result<(), Ending> {
    let gone = || failure(1011, "The connection was lost");
    let mut sent = None;
    loop {
        let (frames, ended) = news(call, &mut sent)?;
        for frame in frames {
            socket.send(Message::text(write(&frame))).await.map_err(|_| gone())?;
        }
        if ended {
            return Ok(());
        }
        if let Ok(None | Some(Err(_))) = tokio::time::timeout(POLL, socket.recv()).await {
            return Err(gone());
        }
    }
}

/// The frames for what has happened since `sent` documents, and whether the job is over.
fn news(call: &Call, sent: &mut Option<usize>) -> Result<(Vec<Value>, bool), Ending> {
    let world = call.world.lock();
    let job = match parse_id(&call.target.id).ok().and_then(|id| world.jobs.get(&id)) {
        Some(job) if job.payer.team != call.payer.team => return Err(failure(3003, "Forbidden")),
        Some(job) if call.can_see(job) => job,
        _ => return Err(failure(1008, "Job not found")),
    };
    let (completed, total) = progress(job);
    let skip = sent.unwrap_or(0);
    let documents = job.documents().skip(skip).map(|page| document_among(page, completed - skip));
    let frames = match sent.replace(completed) {
        Some(_) => documents.map(|data| json!({"type": "document", "data": data})).collect(),
        // Here `creditsUsed` only counts pages, as on the real socket.
        None => vec![json!({"type": "catchup", "data": {
            "success": true, "status": state(job), "total": total, "completed": completed, "creditsUsed": total,
            "expiresAt": time(expires(job)), "data": documents.collect::<Value>(),
        }})],
    };
    Ok((frames, job.ended.is_some() || job.cancelled))
}
