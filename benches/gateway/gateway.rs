//! The real binary, at its default settings but for the number of threads.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use firegate::config::Source;
use firegate::ledger::{Ledger, Mode};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::origins::Bed;
use crate::process::{Process, wait_until};

const ADMIN_TOKEN: &str = "admin-token-for-the-benchmark-only";

/// A ledger and its settings.
pub struct Site(tempfile::TempDir);

pub struct Gateway<'a> {
    site: &'a Site,
    pub process: Process,
    pub url: String,
    pub ready_at: std::time::Instant,
    admin: String,
    client: Client,
}

impl Site {
    /// `extra` replaces whole sections of the settings.
    pub fn new(bed: &Bed, upstream: &str, accounts: usize, extra: Value) -> Result<Self> {
        let account = |n| json!({ "id": format!("team-{n}"), "credentials": [{ "id": format!("key-{n}"), "api_key": format!("fc-bench-{n}") }] });
        let mut settings = json!({
            "proxy": { "listen": "127.0.0.1:0", "threads": 1 },
            "admin": { "listen": "127.0.0.1:0", "token": ADMIN_TOKEN },
            "database": "ledger.sqlite",
            "encryption_key_file": "encryption.key",
            "upstream": { "url": upstream },
            "log": { "level": "error" },
            "accounts": (0..accounts).map(account).collect::<Value>(),
        });
        for (section, value) in extra.as_object().into_iter().flatten() {
            settings[section] = value.clone();
        }
        let site = Self(tempfile::tempdir_in(bed.path(""))?);
        std::fs::write(site.0.path().join("firegate.yaml"), settings.to_string())?;
        Ok(site)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_firegate"));
        command.env_clear().current_dir(self.0.path()).args(["--config", "firegate.yaml"]).args(args);
        command
    }

    pub fn cli(&self, args: &[&str]) -> Result<Vec<u8>> {
        let output = self.command(args).output()?;
        ensure!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    }

    pub fn key(&self, name: &str, daily_credits: u64) -> Result<String> {
        let created = self.cli(&["key", "create", name, "--json", "--daily-credits", &daily_credits.to_string()])?;
        Ok(serde_json::from_slice::<Value>(&created)?["key"].as_str().context("no key")?.into())
    }

    pub fn ledger(&self) -> Result<Ledger> {
        let config = Source::with_env(Some(self.0.path().join("firegate.yaml")), None::<(String, String)>).load()?;
        Ok(Ledger::open(&config.settings, Mode::Manage)?)
    }

    pub fn serve(&self) -> Result<Gateway<'_>> {
        let mut process = Process(self.command(&["serve"]).stdout(Stdio::piped()).spawn()?);
        let mut lines = BufReader::new(process.0.stdout.take().context("no output")?).lines();
        let mut address =
            || anyhow::Ok(lines.next().context("it did not start")??.rsplit(' ').next().unwrap_or_default().into());
        let (url, admin, ready_at) = (address()?, address()?, std::time::Instant::now());
        Ok(Gateway {
            site: self,
            process,
            url,
            ready_at,
            admin,
            client: Client::builder().no_proxy().timeout(None).build()?,
        })
    }
}

impl Gateway<'_> {
    pub fn admin(&self, path: &str) -> Result<bytes::Bytes> {
        send(self.client.get(format!("{}{path}", self.admin)).bearer_auth(ADMIN_TOKEN))
    }

    pub fn post(&self, path: &str, key: &str) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url)).bearer_auth(key)
    }

    pub fn get(&self, path: &str, key: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url)).bearer_auth(key)
    }

    /// What the accounts have been charged, once no call is in flight.
    pub fn spent(&self) -> Result<u64> {
        let ledger = self.site.ledger()?;
        let mut spent = 0;
        let idle = wait_until("calls to end", || {
            let accounts = ledger.read_blocking(firegate::ledger::scopes::accounts)?;
            let lifetime = |book: &firegate::budget::Book| {
                book.state.balances.tally(firegate::budget::Window::Lifetime, book.state.balances.day)
            };
            spent = accounts.iter().map(|book| lifetime(book).spent).sum();
            Ok(accounts.iter().all(|book| book.state.calls == 0))
        });
        ledger.close();
        idle.map(|()| spent)
    }
}

/// Fails unless the request succeeds.
pub fn send(request: RequestBuilder) -> Result<bytes::Bytes> {
    let reply = request.send()?;
    let (status, body) = (reply.status(), reply.bytes()?);
    ensure!(status.is_success(), "{status}: {}", String::from_utf8_lossy(&body));
    Ok(body)
}
