//! Calls into a browser session. Only the one that opens it is billed; the rest run on its hold.

use pingora_proxy::Session;
use serde_json::Value;

use super::body::JSON_LIMIT;
use super::caller::Known;
use super::payload::{Outgoing, parse_json};
use super::serve::{Context, Served};
use super::{Proxy, tenancy};
use crate::budget::{self, Job, Refusal};
use crate::clock::SECOND;
use crate::firecrawl::{Action, Endpoint, Target};
use crate::ledger::jobs;

/// Firecrawl takes no shorter `ttl`.
const SHORTEST_SECONDS: i64 = 30;

impl Proxy {
    pub(super) async fn interact(
        &self,
        session: &mut Session,
        context: &mut Context,
        target: Target,
    ) -> Result<Served, Refusal> {
        let known = self.known(session).await?;
        let key = known.caller.key.id;
        context.key = Some(key);
        match self.session_of(&known, &target).await {
            Err(Refusal::JobNotFound) if target.route.action != Action::Drive => {
                let scrape = target.id.clone().unwrap_or_default();
                let origin = self.gateway.ledger.read(move |db| jobs::origin_of(db, key, &scrape)).await?;
                let (account, _) = origin.ok_or(Refusal::JobNotFound)?;
                self.bill(session, context, target, Endpoint::Interact, Some(account)).await
            }
            found => {
                found?;
                let (body, _share) = self.buffers.read(session, &known.caller, JSON_LIMIT).await?;
                self.drive(session, target, &body).await
            }
        }
    }

    /// Passes a call to a session that is open now, however long its body took to arrive.
    pub(super) async fn drive(&self, session: &mut Session, target: Target, body: &[u8]) -> Result<Served, Refusal> {
        let mut body = parse_json(body)?;
        tenancy::refuse_adoption(&body)?;
        let known = self.known(session).await?;
        let job = self.session_of(&known, &target).await?;
        if let Some(close_at) = job.close_at.filter(|_| job.endpoint == Endpoint::Interact) {
            // If the first call failed before it had a browser, this one opens it.
            let left = ((close_at - self.gateway.ledger.now()) / SECOND).max(SHORTEST_SECONDS);
            body.extend(["ttl", "activityTtl"].map(|field| (field.into(), left.into())));
        }
        let outgoing = Outgoing::json(Value::Object(body).to_string().into());
        self.pass_on(session, target, &known, (job.account, job.credential), Some(job), outgoing).await
    }

    /// The session that a path names, if the caller may still drive it.
    async fn session_of(&self, known: &Known, target: &Target) -> Result<Job, Refusal> {
        known.alive()?;
        let endpoint = if target.route.action == Action::Drive { Endpoint::Browser } else { Endpoint::Interact };
        budget::permitted(&known.chain.iter().collect::<Vec<_>>(), endpoint.permission())?;
        let job = self.job_of(known, endpoint, target.id.as_deref().unwrap_or_default()).await?;
        if job.is_open() && job.cancel.is_none() && job.close_at > Some(self.gateway.ledger.now()) {
            return Ok(job);
        }
        Err(Refusal::SessionClosed)
    }
}
