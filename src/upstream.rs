//! The calls that the gateway makes to Firecrawl on its own account: polls, cancels and balance checks.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use foldhash::HashMap;
use http::{HeaderValue, Method, StatusCode, header};
use jiff::Timestamp;
use parking_lot::RwLock;
use secrecy::ExposeSecret;
use serde_json::Value;

use crate::config;
use crate::pool::{Credential, Fingerprint, Report};
use crate::seal::Keyring;

const TIMEOUT: Duration = Duration::from_secs(10);
/// No balance lies further from zero than this; a figure that does is held to it.
const LARGEST_BALANCE: f64 = 1e15;

pub struct Upstream {
    client: reqwest::Client,
    /// With no trailing slash.
    base: String,
    keyring: Arc<Keyring>,
    bearers: RwLock<HashMap<Fingerprint, HeaderValue>>,
}

/// What Firecrawl says of the team behind a credential.
#[derive(Clone, Debug, PartialEq)]
pub enum Team {
    Known {
        report: Report,
        concurrency: Option<u32>,
    },
    /// It does not accept the credential.
    Rejected,
    /// It has no such routes, as when it is self-hosted.
    Unsupported,
}

impl Upstream {
    pub fn new(settings: &config::Upstream, keyring: Arc<Keyring>) -> anyhow::Result<Self> {
        // Proxied calls go straight to the upstream, so these do too.
        let client = crate::tls::http_client(settings.ca_file.as_deref())?
            .no_proxy()
            .connect_timeout(Duration::from_millis(settings.connect_timeout_ms))
            .read_timeout(TIMEOUT)
            .pool_idle_timeout(Duration::from_millis(settings.idle_timeout_ms))
            .build()?;
        let base = settings.url.as_str().trim_end_matches('/').into();
        Ok(Self { client, base, keyring, bearers: RwLock::default() })
    }

    /// The `Authorization` value of a stored credential.
    pub fn bearer(&self, credential: &Credential) -> anyhow::Result<HeaderValue> {
        if let Some(known) = self.bearers.read().get(&credential.fingerprint) {
            return Ok(known.clone());
        }
        let secret =
            self.keyring.unseal(&credential.sealed).with_context(|| format!("credential {}", credential.id))?;
        let bearer = bearer_of(secret.expose_secret())?;
        self.bearers.write().insert(credential.fingerprint, bearer.clone());
        Ok(bearer)
    }

    /// Sends a call that costs nothing. The error names no URL.
    pub async fn send(&self, method: Method, path: &str, bearer: &HeaderValue) -> anyhow::Result<reqwest::Response> {
        let request = self.client.request(method, format!("{}{path}", self.base)).header(header::AUTHORIZATION, bearer);
        Ok(request.send().await.map_err(reqwest::Error::without_url)?)
    }

    /// The error, shown with `{:#}`, is fit for the operator.
    pub async fn team(&self, bearer: &HeaderValue) -> anyhow::Result<Team> {
        let (usage, queue) =
            tokio::join!(self.small("/v2/team/credit-usage", bearer), self.small("/v2/team/queue-status", bearer));
        let usage = match usage? {
            (StatusCode::OK, usage) => usage,
            (StatusCode::UNAUTHORIZED, _) => return Ok(Team::Rejected),
            (StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED, _) => {
                return Ok(Team::Unsupported);
            }
            (status, _) => bail!("team/credit-usage answered {status}"),
        };
        let data = &usage["data"];
        let number =
            |value: &Value| value.as_f64().map(|number| number.clamp(-LARGEST_BALANCE, LARGEST_BALANCE).floor());
        let time = |value: &Value| Some(value.as_str()?.parse::<Timestamp>().ok()?.as_millisecond());
        let report = Report {
            remaining: number(&data["remainingCredits"]).context("team/credit-usage gave no remainingCredits")? as i64,
            plan_credits: number(&data["planCredits"]).filter(|&credits| credits > 0.0).map(|credits| credits as u64),
            period_start: time(&data["billingPeriodStart"]),
            period_end: time(&data["billingPeriodEnd"]),
        };
        let concurrency = queue.ok().and_then(|(_, queue)| number(&queue["maxConcurrency"]));
        Ok(Team::Known { report, concurrency: concurrency.filter(|&limit| limit >= 1.0).map(|limit| limit as u32) })
    }

    /// A reply that should be a few hundred bytes of JSON; `null` if it is anything else.
    async fn small(&self, path: &str, bearer: &HeaderValue) -> anyhow::Result<(StatusCode, Value)> {
        let read = async {
            let mut reply = self.send(Method::GET, path, bearer).await?;
            let mut body = Vec::new();
            while body.len() < 65_536
                && let Some(chunk) = reply.chunk().await.map_err(reqwest::Error::without_url)?
            {
                body.extend_from_slice(&chunk);
            }
            Ok((reply.status(), serde_json::from_slice(&body).unwrap_or_default()))
        };
        tokio::time::timeout(TIMEOUT, read).await.context("Firecrawl did not answer in time")?
    }
}

pub fn bearer_of(secret: &str) -> anyhow::Result<HeaderValue> {
    let mut bearer = HeaderValue::try_from(format!("Bearer {secret}")).context("a key must be printable ASCII")?;
    bearer.set_sensitive(true);
    Ok(bearer)
}
