//! The running process: its listeners, its workers, and its signals.

mod listeners;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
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
}

struct Signals {
    terminate: tokio::signal::unix::Signal,
    interrupt: tokio::signal::unix::Signal,
    hangup: tokio::signal::unix::Signal,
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
        };
        listeners::raise_descriptor_limit();
        let sockets = Sockets::bind(&settings)?;

        let ledger =
            Ledger::open(&settings, Mode::Serve).with_context(|| format!("could not open {}", settings.database))?;
        if ledger.is_new() {
            eprintln!("Created a new ledger at {}", settings.database);
        }
        let keyring = Keyring::open_or_create(config.encryption_key_file())?;
        let gateway = Arc::new(Gateway::new(config, ledger, keyring)?);
        let admin = background.block_on(async {
            adopt(&gateway, &gateway.config).await?;
            let all = gateway.ledger.read(scopes::accounts).await?;
            gateway.ledger.write(move |books| all.iter().try_for_each(|it| books.check_account(it.scope.id))).await?;
            Admin::new(gateway.clone()).await
        })?;
        let first_sign_in = background.block_on(admin.first_sign_in_path())?;
        let workers = crate::workers::start(&gateway)?;

        let (stopping, stop) = watch::channel(false);
        let door = traffic.block_on(async { Door::new(gateway.clone(), threads) });
        let listeners = [
            traffic.spawn(sockets.serve(sockets.proxy, settings.proxy.tls.as_ref(), door, stop.clone())?),
            background.spawn(sockets.serve(sockets.admin, settings.admin.tls.as_ref(), admin, stop)?),
        ];
        let url = |address: SocketAddr, tls: bool| format!("{}://{address}", if tls { "https" } else { "http" });
        let admin_url = url(sockets.admin, settings.admin.tls.is_some());
        drop(_within);
        Ok(Self {
            proxy_url: url(sockets.proxy, settings.proxy.tls.is_some()),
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
        })
    }

    /// Serves, reloading on SIGHUP, until SIGTERM or SIGINT.
    pub fn wait(&mut self) {
        let Self { background, signals, source, gateway, .. } = self;
        background.block_on(async {
            loop {
                tokio::select! {
                    _ = signals.terminate.recv() => break,
                    _ = signals.interrupt.recv() => break,
                    _ = signals.hangup.recv() => match reload(gateway, source).await {
                        Ok(()) => tracing::info!("reloaded the accounts and prices"),
                        Err(error) => tracing::error!("the reload failed, and the running settings stay: {error:#}"),
                    },
                }
            }
        });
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
    Ok(())
}
