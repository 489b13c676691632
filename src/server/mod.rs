//! The running process: its listeners, its workers, and its signals.

mod listeners;
mod manager;
mod private;
mod upgrade;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use pingora_core::server::Fds;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::admin::Admin;
use crate::config::{Config, Source};
use crate::gateway::{self, Gateway};
use crate::ledger::manage::accounts::{self, Declared};
use crate::ledger::{Ledger, Mode, scopes};
use crate::proxy::Door;
use crate::seal::Keyring;
use listeners::Sockets;
use upgrade::Predecessor;

pub struct Server {
    source: Source,
    pub gateway: Arc<Gateway>,
    pub proxy_url: String,
    pub admin_url: String,
    /// The link that sets the first password, while there is none.
    pub first_sign_in: Option<String>,
    /// Runs the proxy and nothing else, so that no report or scrape can hold up a call.
    traffic: Runtime,
    /// Runs the admin listener and the workers.
    pub background: Runtime,
    stopping: watch::Sender<bool>,
    listeners: [JoinHandle<()>; 2],
    workers: JoinSet<()>,
    signals: Signals,
    sockets: Sockets,
    predecessor: Option<Predecessor>,
}

struct Signals {
    terminate: tokio::signal::unix::Signal,
    interrupt: tokio::signal::unix::Signal,
    hangup: tokio::signal::unix::Signal,
    upgrade: tokio::signal::unix::Signal,
}

impl Server {
    /// Returns once both listeners take requests. Call it outside Tokio.
    pub fn start(source: Source, config: Config) -> anyhow::Result<Self> {
        config.check()?;
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let settings = config.settings.clone();
        let threads =
            settings.proxy.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let (traffic, background) = (runtime("proxy", threads)?, runtime("background", 1)?);
        let _within = background.enter();
        let signals = Signals {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
            upgrade: signal(SignalKind::user_defined2())?,
        };
        // Unhandled, it kills a process whose ledger reaches a limit on file size. Handled, the write merely fails.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        listeners::raise_descriptor_limit();
        let mut inherited = Fds::new();
        let predecessor = Predecessor::receive(&mut inherited)?;
        let sockets = Sockets::open(&settings, inherited)?;

        let ledger =
            Ledger::open(&settings, Mode::Serve).with_context(|| format!("could not open {}", settings.database))?;
        if ledger.is_new() {
            tracing::info!("Created a new ledger at {}", settings.database);
        }
        let keyring = Keyring::open_or_create(config.encryption_key_file())?;
        private::tighten(&config);
        let gateway = Arc::new(Gateway::new(config, ledger, keyring)?);
        let admin = background.block_on(async {
            adopt(&gateway, &gateway.config).await?;
            let all = gateway.ledger.read(scopes::accounts).await?;
            gateway.ledger.write(move |books| all.iter().try_for_each(|it| books.check_account(it.scope.id))).await?;
            Admin::new(gateway.clone(), sockets.proxy.address).await
        })?;
        let first_sign_in = background.block_on(admin.first_sign_in_path())?;
        let workers = crate::workers::start(&gateway)?;

        let (stopping, stop) = watch::channel(false);
        let door = traffic.block_on(async { Door::new(gateway.clone(), threads) });
        let listeners = [
            traffic.spawn(sockets.serve(&sockets.proxy, door, stop.clone())?),
            background.spawn(sockets.serve(&sockets.admin, admin, stop)?),
        ];
        let admin_url = sockets.admin.url();
        drop(_within);
        Ok(Self {
            proxy_url: sockets.proxy.url(),
            first_sign_in: first_sign_in.map(|path| format!("{admin_url}{path}")),
            admin_url,
            source,
            gateway,
            traffic,
            background,
            stopping,
            listeners,
            workers,
            signals,
            sockets,
            predecessor,
        })
    }

    /// Serves, reloading on SIGHUP, until SIGTERM or SIGINT.
    pub fn wait(&mut self) {
        self.obey_signals(false);
    }

    /// As [`Self::wait`], or until a process that SIGUSR2 started has taken over.
    pub fn wait_or_upgrade(&mut self) {
        self.obey_signals(true);
    }

    fn obey_signals(&mut self, upgrades: bool) {
        self.predecessor.take().into_iter().for_each(Predecessor::relieve);
        manager::ready(None);
        let Self { traffic, background, signals, source, gateway, sockets, .. } = self;
        let Signals { terminate, interrupt, hangup, upgrade } = signals;
        let until_replaced = async {
            loop {
                let trouble = tokio::select! {
                    _ = hangup.recv() => {
                        manager::reloading();
                        let outcome = reload(gateway, source).await;
                        outcome.err().map(|error| format!("the reload failed, and the running settings stay: {error:#}"))
                    }
                    _ = upgrade.recv(), if upgrades => match upgrade::start_successor(sockets.bequest()).await {
                        Ok(successor) => break successor,
                        Err(error) => Some(format!("the upgrade failed, and this process goes on serving: {error:#}")),
                    },
                };
                trouble.iter().for_each(|trouble| tracing::error!("{trouble}"));
                manager::ready(trouble.as_deref());
            }
        };
        let successor = background.block_on(async {
            tokio::select! {
                _ = terminate.recv() => None,
                _ = interrupt.recv() => None,
                () = manager::feed_watchdog(traffic.handle()) => None,
                successor = until_replaced => Some(successor),
            }
        });
        let Some(successor) = successor else { return manager::stopping() };
        sockets.mark_handed_over();
        manager::hand_over(successor.pid);
        tracing::info!(pid = successor.pid, "a new process has taken over");
    }

    /// Answers and settles the calls in flight, then closes the ledger. Another SIGINT cuts the wait short.
    pub fn stop(mut self) {
        tracing::info!("stopping");
        self.stopping.send_replace(true);
        self.workers.abort_all();
        self.background.block_on(async {
            tokio::select! {
                _ = futures_util::future::join_all(self.listeners) => {}
                _ = self.signals.interrupt.recv() => {}
            }
        });
        // Dropping what still runs ends its holds, which the ledger must see before it closes.
        self.traffic.shutdown_timeout(Duration::from_secs(5));
        self.background.shutdown_timeout(Duration::from_secs(1));
        self.gateway.ledger.close();
    }
}

fn runtime(name: &str, threads: usize) -> std::io::Result<Runtime> {
    Builder::new_multi_thread().thread_name(name).worker_threads(threads).enable_all().build()
}

/// Makes the ledger's declared accounts those of `config`, in one transaction.
async fn adopt(gateway: &Gateway, config: &Config) -> anyhow::Result<()> {
    let declared = Declared::seal_all(&config.accounts()?, &gateway.keyring)?;
    Ok(gateway.ledger.write(move |books| accounts::sync(books, &declared, true)).await?)
}

/// Nothing changes unless everything can.
async fn reload(gateway: &Gateway, source: &Source) -> anyhow::Result<()> {
    let config = source.load()?;
    let prices = gateway::prices(&config)?;
    adopt(gateway, &config).await?;
    gateway.prices.store(prices);
    for setting in gateway.config.needs_restart(&config) {
        tracing::warn!("{setting} has changed, which needs a restart");
    }
    tracing::info!("reloaded the accounts and prices");
    Ok(())
}
