//! Medians, spread and tables.

use std::time::Instant;

use anyhow::Result;

pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

pub fn median(samples: &[f64]) -> f64 {
    quantile(samples, 0.5)
}

/// Runs each contender once a round, so that a machine whose speed drifts treats them alike.
pub fn alternate<C, T>(contenders: &[C], rounds: usize, mut run: impl FnMut(&C) -> Result<T>) -> Result<Vec<Vec<T>>> {
    let mut results: Vec<Vec<T>> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        for (contender, results) in contenders.iter().zip(&mut results) {
            results.push(run(contender)?);
        }
    }
    Ok(results)
}

/// The median time of `work`, in milliseconds.
pub fn milliseconds<T>(rounds: usize, mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    let once = |_| {
        let started = Instant::now();
        work().map(|_| started.elapsed().as_secs_f64() * 1e3)
    };
    Ok(median(&(0..rounds).map(once).collect::<Result<Vec<_>>>()?))
}

/// Starts a Markdown table.
pub fn table(title: &str, columns: &[&str]) {
    println!("\n## {title}\n\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}
