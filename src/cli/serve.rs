//! `firegate serve`.

use anyhow::Result;

use super::output::say;
use crate::config::Source;
use crate::server::Server;
use crate::telemetry::logs;

#[derive(clap::Args)]
pub struct Args {
    /// The proxy's address
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// The address of the admin API and the dashboard
    #[arg(long, value_name = "ADDR")]
    pub admin_listen: Option<String>,
}

impl Args {
    /// The settings that these flags stand for.
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let flags = [("proxy.listen", &self.listen), ("admin.listen", &self.admin_listen)];
        flags.into_iter().filter_map(|(setting, value)| Some((setting, value.as_deref()?)))
    }
}

pub fn run(args: &Args, source: Source) -> Result<()> {
    let source = args.settings().fold(source, |source, (setting, value)| source.set(setting, value));
    let config = source.load()?;
    let _logs = logs::init(&config.settings.log, &config.settings.otel)?;
    let mut server = Server::start(source, config)?;
    // Nobody need be listening for the gateway to do its work.
    let _ = say(format_args!("Proxy listening on {}\nAdmin listening on {}", server.proxy_url, server.admin_url));
    if let Some(link) = &server.first_sign_in {
        let _ = say(format_args!("Set the dashboard's password at {link}"));
    }
    server.wait_or_upgrade();
    server.stop();
    Ok(())
}
