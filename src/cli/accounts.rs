//! `firegate account …`.

use anyhow::{Result, bail};
use serde_json::json;

use super::credentials::{self, Secret};
use super::output::{cell, note, table, window};
use super::{Context, quote};
use crate::ledger::manage::accounts::{self, AccountInput, AccountView, CredentialInput};
use crate::workers::refresh::refresh_with;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List accounts, with why any is being skipped
    List,
    /// Show an account's settings, balance and score
    Show { account: String },
    /// Store an account, with its Firecrawl key
    Add {
        id: String,
        #[command(flatten)]
        secret: Secret,
        #[command(flatten)]
        input: AccountInput,
    },
    /// Change an account; the value `none` clears a setting
    Update {
        account: String,
        #[command(flatten)]
        input: AccountInput,
    },
    /// Put an account back in service, and end its cooldowns
    #[command(alias = "resume")]
    Enable { account: String },
    /// Keep new calls off an account; its jobs run on
    #[command(alias = "pause")]
    Disable { account: String },
    /// Take a stored account out of the pool; its jobs run on
    Remove { account: String },
    /// Read an account's balance from Firecrawl now
    Refresh { account: String },
    /// Say which account would carry a call, and why not each other
    Explain(quote::Call),
    /// An account's Firecrawl keys
    #[command(subcommand)]
    Credential(credentials::Command),
    /// Replace the key in the key file, and seal every stored secret afresh
    RotateKey,
}

pub fn run(command: Command, context: &Context) -> Result<()> {
    context.declare_missing()?;
    let view = match command {
        Command::List => {
            let accounts = context.read(accounts::list)?;
            let header = ["id", "label", "source", "status", "balance", "held", "month", "calls", "jobs", "skipped"];
            return context.print(&json!({ "accounts": accounts }), |_| table(header, accounts.iter().map(row)));
        }
        Command::Remove { account } => {
            let removed = context.write(move |books, actor| accounts::delete(books, &account, actor))?;
            return context.print(&removed, |account| format!("Removed the account {:?}.", account.id));
        }
        Command::Credential(command) => return credentials::run(command, context),
        Command::RotateKey => return rotate_key(context),
        Command::Show { account } => context.read(|db, at| accounts::show(db, &account, at)),
        Command::Add { id, secret, input } => add(context, AccountInput { id: Some(id), ..input }, &secret),
        Command::Update { account, input } => {
            context.write(move |books, actor| accounts::update(books, &account, &input, actor))
        }
        Command::Enable { account } => {
            context.write(move |books, actor| accounts::set_paused(books, &account, false, actor))
        }
        Command::Disable { account } => {
            context.write(move |books, actor| accounts::set_paused(books, &account, true, actor))
        }
        Command::Refresh { account } => refresh(context, &account),
        Command::Explain(call) => return quote::explain(&call, context),
    };
    context.show(&view?)
}

fn row(account: &AccountView) -> [String; 10] {
    [
        account.id.clone(),
        account.settings.team_label.clone(),
        cell(account.source),
        cell(account.status),
        cell(account.remaining_credits_live),
        cell(account.held),
        window(&account.windows.monthly),
        cell(account.calls),
        cell(account.jobs),
        cell(account.skipped.as_ref().map(|skip| &skip.text)),
    ]
}

fn add(context: &Context, input: AccountInput, secret: &Secret) -> Result<AccountView> {
    context.refuse_unloaded(input.id.as_deref())?;
    let secret = secret.read()?.map(|api_key| context.keyring().map(|keyring| (api_key, keyring))).transpose()?;
    let id = context.write(move |books, actor| {
        let id = accounts::create(books, &input, actor)?.id;
        if let Some((api_key, keyring)) = secret {
            let credential = CredentialInput { id: None, api_key, name: None, status: None };
            accounts::add_credential(books, &id, &credential, &keyring, actor)?;
        }
        Ok(id)
    })?;
    let view = context.read(|db, at| accounts::show(db, &id, at))?;
    if view.credentials.is_empty() {
        note("The account takes no calls until it has a key: see `firegate account credential add`.");
    }
    Ok(view)
}

fn refresh(context: &Context, which: &str) -> Result<AccountView> {
    let account = context.read(|db, _| accounts::find(db, which))?.scope.id;
    context.block_on(refresh_with(&context.ledger, &context.upstream()?, account))?;
    let view = context.read(|db, at| accounts::show(db, which, at))?;
    match &view.refresh_error {
        Some(error) => bail!("could not refresh the account {:?}: {error}", view.id),
        None => Ok(view),
    }
}

/// Stopping between any two steps loses nothing, since the old key goes last.
fn rotate_key(context: &Context) -> Result<()> {
    let keyring = context.keyring()?;
    keyring.add_key()?;
    let (count, keyring) =
        context.write(move |books, actor| Ok((accounts::reseal(books, &keyring, actor)?, keyring)))?;
    keyring.drop_old_keys()?;
    let path = context.config.encryption_key_file();
    note("Back up the key file again. Earlier backups of the ledger need the earlier key file.");
    context.show(&json!({ "key_file": path, "credentials_resealed": count }))
}
