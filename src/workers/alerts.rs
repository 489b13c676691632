//! Sends alerts to webhooks.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use sha2::Sha256;

use crate::clock::{self, SECOND};
use crate::config::{Config, ResolvedWebhook, WebhookFormat};
use crate::gateway::Gateway;
use crate::ledger::LEASE;
use crate::ledger::alerts::Round;
use crate::{seal, tls};

/// Well within the claim, so that no other process starts on the same alert.
const PATIENCE: Duration = Duration::from_millis(LEASE as u64 * 2 / 3);

pub struct Courier(Vec<Webhook>);

struct Webhook {
    /// Names it in the ledger.
    digest: String,
    /// Names it in the log.
    setting: String,
    target: ResolvedWebhook,
    client: reqwest::Client,
}

impl Courier {
    pub fn new(config: &Config) -> Result<Self> {
        let mut webhooks: Vec<Webhook> = Vec::new();
        for (index, target) in config.webhooks()?.into_iter().enumerate() {
            let digest = hex::encode(&seal::digest(&format!("{:?} {}", target.format, target.url))[..8]);
            let client = tls::http_client(None)?.timeout(PATIENCE).build()?;
            webhooks.push(Webhook { digest, setting: format!("alerts.webhooks.{index}"), target, client });
        }
        Ok(Self(webhooks))
    }

    pub async fn deliver(self: Arc<Self>, gateway: Arc<Gateway>, id: i64) -> Result<()> {
        let (ledger, configured) = (&gateway.ledger, self.0.iter().map(|webhook| webhook.digest.clone()).collect());
        let Some(round) = ledger.write(move |books| books.begin_round(id, configured)).await? else { return Ok(()) };
        let due = round.webhooks.iter().filter_map(|digest| self.0.iter().find(|webhook| webhook.digest == *digest));
        let mut tries = Vec::new();
        for webhook in due {
            tries.push(async {
                if let Err(error) = webhook.send(id, &round).await {
                    tracing::warn!(webhook = webhook.setting, "an alert was not delivered yet: {error:#}");
                    return Ok(());
                }
                let digest = webhook.digest.clone();
                ledger.write(move |books| books.mark_delivered(id, &digest)).await
            });
        }
        futures_util::future::try_join_all(tries).await?;
        Ok(ledger.write(move |books| books.end_round(id)).await?)
    }
}

impl Webhook {
    async fn send(&self, id: i64, round: &Round) -> Result<()> {
        let (body, timestamp) = (body(self.target.format, id, round).to_string(), clock::now() / SECOND);
        let mut request = self.client.post(self.target.url.clone()).header("content-type", "application/json");
        if let Some(secret) = &self.target.secret {
            let mac = Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes())?;
            let signature = hex::encode(mac.chain_update(format!("{timestamp}.{body}")).finalize().into_bytes());
            request = request.header("x-firegate-timestamp", timestamp).header("x-firegate-signature", signature);
        }
        let status = request.body(body).send().await.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "the webhook answered {status}");
        Ok(())
    }
}

fn body(format: WebhookFormat, id: i64, Round { alert, at, .. }: &Round) -> Value {
    match format {
        WebhookFormat::Json => json!({
            "id": format!("alert_{id:016x}"),
            "at": clock::timestamp(*at),
            "kind": alert.kind,
            "subject_kind": alert.subject_kind,
            "subject_id": alert.subject_id,
            "subject_name": alert.subject_name,
            "text": alert.text,
        }),
        // Slack reads mentions and links between angle brackets, and an agent may choose its children's names.
        WebhookFormat::Slack => json!({
            "text": format!("firegate: {}", alert.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")),
            "mrkdwn": false,
            "unfurl_links": false,
            "unfurl_media": false,
        }),
    }
}
