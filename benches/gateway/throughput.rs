//! Requests a second.

use anyhow::Result;
use serde_json::{Value, json};

use crate::Options;
use crate::gateway::{Site, send};
use crate::load::{Contender, Load, SCRAPES, race};
use crate::origins::{Bed, JOB, local};

pub const AMPLE: u64 = 1_000_000_000;

pub fn scrapes(bed: &Bed, options: &Options) -> Result<()> {
    let (origin, nginx, stock) = (local(bed.short), bed.nginx(bed.short)?, bed.stock(bed.short)?);
    let site = Site::new(bed, &origin, 1, Value::Null)?;
    let (keys, gateway) = ([site.key("agent", AMPLE)?], site.serve()?);
    let mut contenders = vec![
        Contender { process: Some(&bed.origin), ..Contender::at("the origin alone", &origin, &keys) },
        Contender::plain("nginx", &nginx, &keys),
        Contender::plain("stock Pingora", &stock, &keys),
        Contender::gateway("firegate", &gateway, &keys),
    ];
    let other_keys = [options.other_key.clone()];
    contenders.extend(options.other.iter().map(|url| Contender::at("the other gateway", url, &other_keys)));
    race(bed, options, "Scrapes with 2 KB replies, 64 connections", SCRAPES, &contenders, &["stock Pingora", "nginx"])
}

/// The same scrapes, with one thing changed at a time.
pub fn variants(bed: &Bed, options: &Options) -> Result<()> {
    let tls = json!({ "url": format!("https://localhost:{}", bed.short_over_tls), "ca_file": bed.path("cert.pem") });
    let mut variants = vec![
        ("firegate", 1, Value::Null),
        ("1,000 accounts", 1000, Value::Null),
        ("TLS to the upstream", 1, json!({ "upstream": tls })),
        ("two threads", 1, json!({ "proxy": { "listen": "127.0.0.1:0", "threads": 2 } })),
    ];
    variants.extend(options.postgres.iter().map(|url| ("PostgreSQL", 1, json!({ "database": url }))));
    let site = |(_, accounts, extra): &(_, usize, Value)| Site::new(bed, &local(bed.short), *accounts, extra.clone());
    let sites = variants.iter().map(site).collect::<Result<Vec<_>>>()?;
    let running =
        sites.iter().map(|site| Ok(([site.key("agent", AMPLE)?], site.serve()?))).collect::<Result<Vec<_>>>()?;
    let named =
        variants.iter().zip(&running).map(|((name, ..), (keys, gateway))| Contender::gateway(name, gateway, keys));
    race(bed, options, "The same scrapes, with one thing changed", SCRAPES, &named.collect::<Vec<_>>(), &["firegate"])
}

pub fn large_replies(bed: &Bed, options: &Options) -> Result<()> {
    let (nginx, stock) = (bed.nginx(bed.megabyte)?, bed.stock(bed.megabyte)?);
    let site = Site::new(bed, &local(bed.megabyte), 1, Value::Null)?;
    let (keys, gateway) = ([site.key("agent", AMPLE)?], site.serve()?);
    let contenders = [
        Contender::plain("nginx", &nginx, &keys),
        Contender::plain("stock Pingora", &stock, &keys),
        Contender::gateway("firegate", &gateway, &keys),
    ];
    let bases = ["stock Pingora", "nginx"];
    race(bed, options, "Scrapes with 1 MB replies, 64 connections", SCRAPES, &contenders, &bases)?;
    send(gateway.post("/v2/crawl", &keys[0]).json(&json!({ "url": "https://example.com", "limit": 200 })))?;
    let pages = Load { path: &format!("/v2/crawl/{JOB}"), body: None, connections: 8 };
    race(bed, options, "Crawl pages of 10 MB, 8 connections", pages, &contenders, &bases)
}
