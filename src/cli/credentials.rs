//! `firegate account credential …`. A secret is never an argument, which other users and the shell's history see.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use secrecy::SecretString;
use serde_json::json;

use super::Context;
use crate::clock;
use crate::ledger::manage::accounts::{self, CredentialInput, CredentialPatch, CredentialStatus};
use crate::upstream::Team;

/// Far more than any key, so that what is cut off here is refused as too long.
const MOST_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Secret {
    /// Read the Firecrawl key from standard input
    #[arg(long)]
    api_key_stdin: bool,
    /// Read the Firecrawl key from this file
    #[arg(long, value_name = "FILE")]
    api_key_file: Option<PathBuf>,
    /// Read the Firecrawl key from this environment variable
    #[arg(long, value_name = "NAME")]
    api_key_env: Option<String>,
}

impl Secret {
    /// No message repeats a flag's value: by a slip, that may be the secret.
    pub fn read(&self) -> Result<Option<SecretString>> {
        let text = |from: &mut dyn Read| io::read_to_string(from.take(MOST_BYTES));
        let secret = if let Some(name) = &self.api_key_env {
            std::env::var(name).ok().context("the variable that --api-key-env names is not set")?
        } else if let Some(path) = &self.api_key_file {
            File::open(path).and_then(|mut file| text(&mut file)).context("cannot read the file of --api-key-file")?
        } else if self.api_key_stdin {
            text(&mut io::stdin()).context("cannot read standard input")?
        } else {
            return Ok(None);
        };
        Ok(Some(secret.into()))
    }
}

#[derive(clap::Args)]
pub struct Which {
    account: String,
    /// The credential's id
    credential: String,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a Firecrawl key to a stored account
    Add {
        account: String,
        /// An id for it [default: the account's id and a number]
        credential: Option<String>,
        /// A name for people
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        secret: Secret,
    },
    /// Put a credential back in service
    #[command(alias = "resume")]
    Enable(Which),
    /// Keep new calls off a credential; its jobs run on
    #[command(alias = "pause")]
    Disable(Which),
    /// Remove a stored credential; its jobs run on
    Remove(Which),
    /// Ask Firecrawl whether it accepts a credential, which costs nothing
    Test(Which),
}

pub fn run(command: Command, context: &Context) -> Result<()> {
    let set = |Which { account, credential }, status| {
        let patch = CredentialPatch { status };
        context.write(move |books, actor| accounts::update_credential(books, &account, &credential, &patch, actor))
    };
    match command {
        Command::Add { account, credential, name, secret } => {
            let api_key = secret.read()?.context("give the key by --api-key-stdin, --api-key-file or --api-key-env")?;
            let (input, keyring) =
                (CredentialInput { id: credential, api_key, name, status: None }, context.keyring()?);
            context.show(
                &context
                    .write(move |books, actor| accounts::add_credential(books, &account, &input, &keyring, actor))?,
            )
        }
        Command::Enable(which) => context.show(&set(which, CredentialStatus::Active)?),
        Command::Disable(which) => context.show(&set(which, CredentialStatus::Paused)?),
        Command::Remove(Which { account, credential }) => {
            let removed =
                context.write(move |books, actor| accounts::remove_credential(books, &account, &credential, actor))?;
            context.print(&removed, |credential| format!("Removed the credential {:?}.", credential.id))
        }
        Command::Test(which) => test(context, &which),
    }
}

fn test(context: &Context, which: &Which) -> Result<()> {
    let credential = context.read(|db, _| accounts::credential(db, &which.account, &which.credential))?;
    let upstream = context.upstream()?;
    match context.block_on(upstream.team(&upstream.bearer(&credential)?)).context("cannot ask Firecrawl")? {
        Team::Known { report, concurrency } => context.show(&json!({
            "id": credential.id,
            "accepted": true,
            "remaining_credits": report.remaining,
            "plan_credits": report.plan_credits,
            "period_end": report.period_end.map(clock::timestamp),
            "max_concurrency": concurrency,
        })),
        Team::Rejected => bail!("Firecrawl does not accept the credential {:?}", credential.id),
        Team::Unsupported => bail!("the upstream has no team/credit-usage route, so only a real call can test a key"),
    }
}
