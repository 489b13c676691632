//! Keys share Firecrawl teams, so whatever a body names in the team must be made, or shown to be, the key's own.

use serde_json::{Map, Value, json};

use crate::budget::{Refusal, ScopeId};
use crate::firecrawl::{Endpoint, Version, is_id};
use crate::ledger::{Ledger, Placement, jobs};

/// Gives browser profiles and change-tracking tags the key's prefix. Says whether there were any: they live on one
/// account, so the call must go there.
pub fn claim_names(body: &mut Map<String, Value>, version: Version, prefix: &str) -> bool {
    let nested = body.get_mut("scrapeOptions").and_then(Value::as_object_mut);
    let nested = nested.is_some_and(|options| claim_in(options, version, prefix));
    claim_in(body, version, prefix) || nested
}

fn claim_in(options: &mut Map<String, Value>, version: Version, prefix: &str) -> bool {
    let claim = |owner: &mut Value, field: &str| {
        let Some(owner) = owner.as_object_mut() else { return };
        match owner.get(field).unwrap_or(&Value::Null) {
            Value::Null => owner.insert(field.into(), prefix.into()),
            Value::String(name) => owner.insert(field.into(), format!("{prefix}-{name}").into()),
            // Firecrawl rejects any other type.
            _ => None,
        };
    };
    let profile = options.get_mut("profile").filter(|profile| profile.is_object());
    let has_profile = profile.map(|profile| claim(profile, "name")).is_some();
    let mut tracks = false;
    for format in options.get_mut("formats").and_then(Value::as_array_mut).into_iter().flatten() {
        if format.as_str().or_else(|| format["type"].as_str()) != Some("changeTracking") {
            continue;
        }
        tracks = true;
        if version == Version::V2 {
            if format.is_string() {
                *format = json!({ "type": "changeTracking" });
            }
            claim(format, "tag");
        }
    }
    if tracks && version == Version::V1 {
        claim(options.entry("changeTrackingOptions").or_insert_with(|| json!({})), "tag");
    }
    has_profile || tracks
}

/// Where a request that continues earlier work must go, once that work is shown to be the key's.
pub async fn continuation(
    ledger: &Ledger,
    key: ScopeId,
    endpoint: Endpoint,
    body: &Map<String, Value>,
) -> Result<Option<Placement>, Refusal> {
    refuse_adoption(body)?;
    let (append, thread) = (id_in(body, "appendToId")?, id_in(body, "threadId")?);
    let found = match (append, thread, endpoint) {
        (None, None, _) => return Ok(None),
        (Some(id), None, Endpoint::BatchScrape) => {
            let owned = ledger.read(move |db| jobs::owned(db, key, &id)).await?;
            let batch = owned.into_iter().find(|job| job.endpoint == Endpoint::BatchScrape);
            batch.map(|job| Placement::Append { job: job.id, account: job.account })
        }
        (None, Some(id), Endpoint::Agent) => {
            ledger.read(move |db| jobs::of_thread(db, key, &id)).await?.map(|job| Placement::Only(job.account))
        }
        _ => return Err(Refusal::Invalid("only a batch takes appendToId, and only an agent takes threadId".into())),
    };
    found.map(Some).ok_or(Refusal::JobNotFound)
}

/// Interact can take over any open browser of the team, and raises its price.
pub fn refuse_adoption(body: &Map<String, Value>) -> Result<(), Refusal> {
    if body.contains_key("existingSessionId") {
        return Err(Refusal::Invalid("leave out existingSessionId: interact opens a browser of its own".into()));
    }
    Ok(())
}

pub fn id_in(body: &Map<String, Value>, field: &str) -> Result<Option<String>, Refusal> {
    match body.get(field) {
        None => Ok(None),
        Some(Value::String(id)) if is_id(id) => Ok(Some(id.clone())),
        Some(Value::String(_)) => Err(Refusal::JobNotFound),
        Some(_) => Err(Refusal::Invalid(format!("{field} must be a string"))),
    }
}
