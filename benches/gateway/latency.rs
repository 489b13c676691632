//! Time added to a call, alone and beside another key's flood.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Options;
use crate::figures::{alternate, median, quantile, table};
use crate::gateway::Site;
use crate::load::{Contender, SCRAPE, SCRAPES, race};
use crate::origins::{Bed, local};
use crate::throughput::AMPLE;

const CONNECTIONS: u32 = 20;

/// Microseconds for each of `rate` scrapes a second, evenly spaced. A call that has to wait for its connection is
/// timed from when it was due, so a stall counts against every call that it delays.
fn paced(url: &str, key: &str, rate: u32, seconds: u64) -> Result<Vec<f64>> {
    let request = format!(
        "POST /v2/scrape HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {key}\r\nContent-Length: {}\r\n\r\n{SCRAPE}",
        SCRAPE.len()
    );
    let (gap, start) = (Duration::from_secs(1) / rate, Instant::now() + Duration::from_millis(50));
    let caller = |first: u32| {
        let mut stream = BufReader::new(TcpStream::connect(url.trim_start_matches("http://"))?);
        stream.get_ref().set_nodelay(true)?;
        let call = |turn: u32| {
            let mut began = start + gap * turn;
            if let Some(early) = began.checked_duration_since(Instant::now()) {
                std::thread::sleep(early);
                began = Instant::now();
            }
            stream.get_mut().write_all(request.as_bytes())?;
            let mut head = String::new();
            while stream.read_line(&mut head)? > 2 {}
            ensure!(head.starts_with("HTTP/1.1 200"), "{head}");
            let length =
                head.to_lowercase().split("content-length: ").nth(1).and_then(|rest| rest.lines().next()?.parse().ok());
            stream.read_exact(&mut vec![0; length.context("no length")?])?;
            Ok(began.elapsed().as_secs_f64() * 1e6)
        };
        (first..rate * seconds as u32).step_by(CONNECTIONS as usize).map(call).collect::<Result<Vec<f64>>>()
    };
    std::thread::scope(|scope| {
        let callers: Vec<_> = (0..CONNECTIONS).map(|first| scope.spawn(move || caller(first))).collect();
        let times = callers.into_iter().map(|caller| caller.join().expect("it does not panic"));
        Ok(times.collect::<Result<Vec<_>>>()?.concat())
    })
}

/// Microseconds for each of a thousand synced writes of one page, a millisecond apart, on the ledger's disk.
fn syncs(bed: &Bed) -> Result<Vec<f64>> {
    let file = std::fs::File::create(bed.path("sync"))?;
    file.write_all_at(&vec![0; 4096 * 1000], 0)?;
    file.sync_all()?;
    let once = |page: u64| {
        std::thread::sleep(Duration::from_micros(500));
        let started = Instant::now();
        file.write_all_at(&[1; 4096], page * 4096)?;
        file.sync_all()?;
        Ok(started.elapsed().as_secs_f64() * 1e6)
    };
    (0..1000).map(once).collect()
}

pub fn added(bed: &Bed, options: &Options) -> Result<()> {
    let (origin, nginx, stock) = (local(bed.short), bed.nginx(bed.short)?, bed.stock(bed.short)?);
    let site = Site::new(bed, &origin, 1, Value::Null)?;
    let (key, gateway) = (site.key("agent", AMPLE)?, site.serve()?);
    let contenders = [
        ("the origin alone", Some(&origin)),
        ("nginx", Some(&nginx.url)),
        ("stock Pingora", Some(&stock.url)),
        ("firegate", Some(&gateway.url)),
        ("one disk sync", None),
    ];
    let run =
        |(_, url): &(_, Option<&String>)| url.map_or_else(|| syncs(bed), |url| paced(url, &key, 1000, options.seconds));
    let times: Vec<Vec<f64>> =
        alternate(&contenders, options.rounds, run)?.into_iter().map(|runs| runs.concat()).collect();
    ensure!(gateway.spent()? == times[3].len() as u64, "the ledger does not match the calls served");
    table("Latency at 1,000 requests a second", &["", "p50", "p99", "Added at p50", "Added at p99"]);
    let added =
        |row: usize, share| quantile(&times[row], share) - if row < 4 { quantile(&times[0], share) } else { 0.0 };
    for (row, (name, _)) in contenders.iter().enumerate() {
        let (p50, p99) = (median(&times[row]), quantile(&times[row], 0.99));
        println!("| {name} | {p50:.0} µs | {p99:.0} µs | {:.0} µs | {:.0} µs |", added(row, 0.5), added(row, 0.99));
    }
    let floor = 2.0 * (added(4, 0.5) + added(1, 0.5));
    let (p50, p99) = (added(3, 0.5) / floor, added(3, 0.99) / floor);
    println!(
        "\nTwo syncs and twice nginx are {floor:.0} µs. firegate adds {p50:.2} of that at p50, and {p99:.2} at p99."
    );
    Ok(())
}

pub fn refusals(bed: &Bed, options: &Options) -> Result<()> {
    let nginx = bed.nginx(bed.short)?;
    let site = Site::new(bed, &local(bed.short), 1, Value::Null)?;
    let (spent, other, gateway) = ([site.key("spent", 0)?], site.key("other", AMPLE)?, site.serve()?);
    let flood =
        Contender { refused: true, gateway: None, ..Contender::gateway("firegate, refusing", &gateway, &spent) };
    let contenders = [Contender::plain("nginx", &nginx, &spent), flood];
    race(bed, options, "A spent key in a retry loop, 64 connections", SCRAPES, &contenders, &["nginx"])?;

    let times = alternate(&[false, true], options.rounds, |&flooded| {
        std::thread::scope(|scope| {
            let flood = flooded.then(|| scope.spawn(|| contenders[1].run(bed, SCRAPES, options.seconds + 1)));
            let times = paced(&gateway.url, &other, 200, options.seconds);
            flood.map(|flood| flood.join().expect("it does not panic")).transpose().and(times)
        })
    })?;
    let [alone, beside] = [0, 1].map(|index| median(&times[index].concat()));
    println!(
        "\nAnother key's p50 is {alone:.0} µs alone and {beside:.0} µs beside the loop: {:.2} times.",
        beside / alone
    );
    Ok(())
}
