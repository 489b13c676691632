//! `firegate admin …`: for an operator who is locked out of the admin listener.

use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::admin::first_sign_in_path;
use crate::ledger::sign_in::{self, allowlist};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Forget the password and the second factor, sign everyone out, and print the link that sets a new password
    ResetPassword,
    /// Empty the list of addresses that may reach the admin listener, so that all may
    ClearAllowlist,
}

pub fn run(command: Command, context: &Context) -> Result<()> {
    match command {
        Command::ResetPassword => reset_password(context),
        Command::ClearAllowlist => {
            let removed = context.write(|books, actor| {
                let list = allowlist::lock(books)?;
                list.iter().try_for_each(|allowed| allowlist::remove(books, actor, allowed.network))?;
                Ok(list.len())
            })?;
            context.print(&json!({ "removed": removed }), |_| "The allowlist is empty: any address may sign in.".into())
        }
    }
}

fn reset_password(context: &Context) -> Result<()> {
    let (keyring, settings) = (context.keyring()?, &context.config.settings.admin);
    context.write(sign_in::reset)?;
    let path = context.block_on(first_sign_in_path(&context.ledger, keyring.into(), settings))?;
    let mut address = settings.listen;
    if address.ip().is_unspecified() {
        address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
    }
    let link = path.map(|path| format!("{}://{address}{path}", if settings.tls.is_some() { "https" } else { "http" }));
    context.print(&json!({ "link": link }), |_| {
        let next = link.iter().map(|link| format!(" Set a new one at {link}")).collect::<String>();
        format!("The password is gone, and everyone is signed out.{next}")
    })
}
