//! Load from wrk, as fast as it is answered.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Options;
use crate::figures::{alternate, median, quantile, table};
use crate::gateway::Gateway;
use crate::origins::{Bed, Plain};
use crate::process::Process;

pub const SCRAPE: &str = r#"{"url":"https://example.com/page","formats":["markdown"],"origin":"python-sdk@4.55.0"}"#;

/// What is asked for.
#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub path: &'a str,
    /// Posted, if there is one.
    pub body: Option<&'a str>,
    pub connections: u64,
}

pub const SCRAPES: Load = Load { path: "/v2/scrape", body: Some(SCRAPE), connections: 64 };

pub struct Contender<'a> {
    pub name: &'a str,
    pub url: &'a str,
    /// Used in a shuffled order.
    pub keys: &'a [String],
    pub process: Option<&'a Process>,
    /// Whose ledger must show a credit for each scrape.
    pub gateway: Option<&'a Gateway<'a>>,
    /// Every request must be refused, rather than none.
    pub refused: bool,
    /// Runs again and again beside the load.
    pub beside: Option<&'a (dyn Fn() -> Result<()> + Sync)>,
}

impl<'a> Contender<'a> {
    pub fn at(name: &'a str, url: &'a str, keys: &'a [String]) -> Self {
        Self { name, url, keys, process: None, gateway: None, refused: false, beside: None }
    }

    pub fn plain(name: &'a str, plain: &'a Plain, keys: &'a [String]) -> Self {
        Self { process: Some(&plain.process), ..Self::at(name, &plain.url, keys) }
    }

    pub fn gateway(name: &'a str, gateway: &'a Gateway, keys: &'a [String]) -> Self {
        Self { process: Some(&gateway.process), gateway: Some(gateway), ..Self::at(name, &gateway.url, keys) }
    }

    /// Gives requests a second, and microseconds of CPU for each.
    pub fn run(&self, bed: &Bed, load: Load, seconds: u64) -> Result<(f64, f64)> {
        let script = bed.path("load.lua");
        std::fs::write(&script, self.script(load))?;
        let spent = self.gateway.map(Gateway::spent).transpose()?;
        let cpu = self.process.map(Process::cpu).transpose()?;
        let mut wrk = Command::new("wrk");
        wrk.args(["-t1", "--timeout=30s", &format!("-c{}", load.connections), &format!("-d{seconds}"), "-s"]);
        let output = std::thread::scope(|scope| {
            let running = scope.spawn(|| wrk.arg(&script).arg(self.url).output());
            while let Some(beside) = self.beside.filter(|_| !running.is_finished()) {
                beside()?;
            }
            running.join().expect("it does not panic").context("could not run wrk")
        })?;
        let text = String::from_utf8(output.stdout)?;
        let figures =
            text.lines().last().unwrap_or_default().split(' ').map(str::parse).collect::<Result<Vec<u64>, _>>();
        let Ok(&[requests, microseconds, refused, broken]) = figures.as_deref() else {
            anyhow::bail!("wrk said: {text}")
        };
        let expected = if self.refused { requests } else { 0 };
        ensure!(
            broken == 0 && refused == expected,
            "{}: of {requests} requests, {refused} were refused and {broken} broke",
            self.name
        );

        let cpu = self
            .process
            .zip(cpu)
            .map(|(process, before)| process.cpu().map(|after| after.saturating_sub(before)))
            .transpose()?;
        if let Some((gateway, before)) = self.gateway.zip(spent).filter(|_| load.body.is_some() && !self.refused) {
            // wrk does not count the calls that were in flight when it stopped.
            let booked = gateway.spent()? - before;
            ensure!(
                (requests..=requests + load.connections).contains(&booked),
                "{}: {requests} served, {booked} booked",
                self.name
            );
        }
        Ok((
            requests as f64 * 1e6 / microseconds as f64,
            cpu.map_or(f64::NAN, |cpu| cpu.as_secs_f64() * 1e6 / requests as f64),
        ))
    }

    fn script(&self, load: Load) -> String {
        let mut keys: Vec<_> = self.keys.iter().map(|key| format!("'{key}'")).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut keys);
        let (method, body) = load.body.map_or(("GET", "nil".into()), |body| ("POST", format!("'{body}'")));
        format!(
            "local requests, turn = {{}}, 0
             function init()
               for _, key in ipairs({{{}}}) do
                 local headers = {{Authorization = 'Bearer ' .. key, ['Content-Type'] = 'application/json'}}
                 table.insert(requests, wrk.format('{method}', '{}', headers, {body}))
               end
             end
             function request() turn = turn % #requests + 1; return requests[turn] end
             function done(all)
               local e = all.errors
               print(('%d %d %d %d'):format(all.requests, all.duration, e.status, e.connect + e.read + e.write + e.timeout))
             end",
            keys.join(","),
            load.path
        )
    }
}

/// Runs the contenders in alternation, and prints each beside those named in `bases`.
pub fn race(
    bed: &Bed,
    options: &Options,
    title: &str,
    load: Load,
    contenders: &[Contender],
    bases: &[&str],
) -> Result<()> {
    alternate(contenders, 1, |contender| contender.run(bed, load, 1))?;
    let results = alternate(contenders, options.rounds, |contender| contender.run(bed, load, options.seconds))?;
    let rates: Vec<Vec<f64>> = results.iter().map(|runs| runs.iter().map(|run| run.0).collect()).collect();
    let headings: Vec<_> = bases.iter().map(|base| format!("Of {base}")).collect();
    let columns = ["", "Requests a second", "Least to most", "CPU a request"].into_iter();
    table(title, &columns.chain(headings.iter().map(String::as_str)).collect::<Vec<_>>());
    for ((contender, runs), own) in contenders.iter().zip(&results).zip(&rates) {
        let cpu = median(&runs.iter().map(|run| run.1).collect::<Vec<_>>());
        let cpu = if cpu.is_nan() { String::new() } else { format!("{cpu:.0} µs") };
        print!(
            "| {} | {:.0} | {:.0} to {:.0} | {cpu} |",
            contender.name,
            median(own),
            quantile(own, 0.0),
            quantile(own, 1.0)
        );
        for base in bases {
            let theirs =
                &rates[contenders.iter().position(|other| other.name == *base).context("no such contender")?];
            print!(" {:.2} |", median(&own.iter().zip(theirs).map(|(own, theirs)| own / theirs).collect::<Vec<_>>()));
        }
        println!();
    }
    Ok(())
}
