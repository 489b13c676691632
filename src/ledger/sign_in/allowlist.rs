//! The addresses that may reach the admin listener.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::json;

use crate::clock::Millis;
use crate::ledger::db::Db;
use crate::ledger::{Actor, Books, Error, Result};

#[derive(Clone, Copy)]
pub struct Allowed {
    pub network: IpNet,
    pub created_at: Millis,
}

/// An empty list admits everyone.
pub fn admits(list: &[Allowed], ip: IpAddr) -> bool {
    list.is_empty() || list.iter().any(|allowed| allowed.network.contains(&ip))
}

pub fn read(db: &mut dyn Db) -> Result<Vec<Allowed>> {
    db.all("SELECT network, created_at FROM allowlist ORDER BY created_at, network", &[], |row| {
        let network = row.get::<String>(0)?.parse().map_err(|error| Error::Corrupt(format!("allowlist: {error}")))?;
        Ok(Allowed { network, created_at: row.get(1)? })
    })
}

pub fn lock(books: &mut Books) -> Result<Vec<Allowed>> {
    super::lock(books)?;
    read(&mut *books.db)
}

pub fn add(books: &mut Books, actor: &Actor, allowed: Allowed) -> Result<()> {
    let sql = "INSERT INTO allowlist (network, created_at) VALUES ($1, $2)";
    books.db.execute(sql, &[allowed.network.to_string().into(), allowed.created_at.into()])?;
    books.audit(actor, "allowlist_added", json!({ "network": allowed.network }))
}

pub fn remove(books: &mut Books, actor: &Actor, network: IpNet) -> Result<()> {
    books.db.execute("DELETE FROM allowlist WHERE network = $1", &[network.to_string().into()])?;
    books.audit(actor, "allowlist_removed", json!({ "network": network }))
}
