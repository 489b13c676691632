//! What a command that uses the ledger works with.

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;
use tokio::runtime::Runtime;

use super::output::{self, note};
use crate::config::Config;
use crate::ledger::db::Db;
use crate::ledger::manage::Moment;
use crate::ledger::manage::accounts::{self, Declared};
use crate::ledger::{self, Actor, Books, Ledger, Mode, scopes};
use crate::seal::Keyring;
use crate::upstream::Upstream;

/// Closes the ledger when dropped.
pub struct Context {
    pub config: Config,
    pub ledger: Ledger,
    pub json: bool,
    runtime: Runtime,
}

impl Context {
    pub fn open(config: Config, json: bool) -> Result<Self> {
        let database = &config.settings.database;
        let ledger = Ledger::open(&config.settings, Mode::Manage).with_context(|| database.to_string())?;
        if ledger.is_new() {
            note(format_args!("Created a new ledger at {database}"));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { config, ledger, json, runtime })
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// One transaction, audited as `cli`.
    pub fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Books, &Actor) -> ledger::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.block_on(self.ledger.write(|books| work(books, &Actor::named("cli"))))?)
    }

    pub fn read<T>(&self, work: impl FnOnce(&mut dyn Db, &Moment) -> ledger::Result<T>) -> Result<T> {
        Ok(self.ledger.read_blocking(|db| work(db, &Moment::of(&self.ledger)))?)
    }

    /// Prints `value` as JSON if that was asked for, and otherwise as `text` shows it.
    pub fn print<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        output::print(self.json, value, text)
    }

    /// Prints one thing, a field a line.
    pub fn show(&self, value: &impl Serialize) -> Result<()> {
        self.print(value, output::fields)
    }

    /// The key file. One that opens none of the pool's secrets is refused: no server could read what it sealed.
    pub fn keyring(&self) -> Result<Keyring> {
        let path = self.config.encryption_key_file();
        let pool = self.read(|db, _| scopes::accounts(db))?;
        let credentials = pool.iter().filter_map(|book| book.scope.account()).flat_map(|it| &it.credentials);
        let mut live = credentials.filter(|credential| credential.retired_at.is_none()).peekable();
        if live.peek().is_none() {
            return Keyring::open_or_create(path);
        }
        let keyring = Keyring::open(path).context("this ledger's credentials are sealed under a key file")?;
        ensure!(
            live.any(|credential| keyring.unseal(&credential.sealed).is_ok()),
            "the key file {} is not the one that sealed this ledger's credentials. Check encryption_key_file; \
             if the right one is lost, remove the stored credentials and add them again",
            path.display()
        );
        Ok(keyring)
    }

    pub fn upstream(&self) -> Result<Upstream> {
        Upstream::new(&self.config.settings.upstream, self.keyring()?.into())
    }

    /// Adds the declared accounts that no server has put in the ledger yet. It changes no other: this command's
    /// environment and files may not be the service's.
    pub fn declare_missing(&self) -> Result<()> {
        let lacking = self.read(|db, _| accounts::lacking(db, &self.config.settings.accounts))?;
        if lacking.is_empty() {
            return Ok(());
        }
        let declare = || {
            let mut declared = self.config.accounts()?;
            declared.retain(|declared| lacking.contains(&declared.account.id));
            let declared = Declared::seal_all(&declared, &self.keyring()?)?;
            self.write(move |books, _| accounts::sync(books, &declared, false))
        };
        if let Err(error) = declare() {
            note(format_args!("Some declared accounts are not in the ledger until a server loads them: {error:#}"));
        }
        Ok(())
    }

    /// Refuses to store an account under an id that a server will declare, which would keep it from starting.
    pub fn refuse_unloaded<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let lacking = self.read(|db, _| accounts::lacking(db, &self.config.settings.accounts))?;
        for id in ids {
            ensure!(!lacking.contains(id.trim()), "the configuration already declares an account {id:?}");
        }
        Ok(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.ledger.close();
    }
}
