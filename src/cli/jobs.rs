//! `firegate job …`.

use anyhow::Result;
use serde_json::json;

use super::Context;
use super::output::{cell, table};
use crate::ledger::manage::jobs::{self, CancelInput, JobFilter, JobView, SettleInput};

#[derive(clap::Args)]
pub struct Which {
    /// Firecrawl's id for the job, or the ledger's number
    job: String,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List jobs, newest first
    List(JobFilter),
    /// Show a job
    Show(Which),
    /// Have a running server cancel a job; it settles once its cost is final
    Cancel {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        input: CancelInput,
    },
    /// End a stuck job in the ledger now, without telling Firecrawl
    Settle {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        input: SettleInput,
    },
}

pub fn run(command: Command, context: &Context) -> Result<()> {
    let view = match command {
        Command::List(filter) => {
            let jobs = context.read(|db, at| jobs::list(db, &filter, at))?;
            let header = ["job", "endpoint", "status", "key", "account", "host", "pages", "used", "held", "created"];
            return context.print(&json!({ "jobs": jobs }), |_| table(header, jobs.iter().map(row)));
        }
        Command::Show(which) => context.read(|db, at| jobs::show(db, &which.job, at)),
        Command::Cancel { which, input } => {
            context.write(move |books, actor| jobs::cancel(books, &which.job, &input, actor))
        }
        Command::Settle { which, input } => {
            context.write(move |books, actor| jobs::settle(books, &which.job, &input, actor))
        }
    };
    context.show(&view?)
}

fn row(job: &JobView) -> [String; 10] {
    [
        job.upstream_job_id.clone(),
        cell(job.endpoint),
        format!("{}{}", job.status, if job.stuck { " (stuck)" } else { "" }),
        cell(&job.key_name),
        cell(&job.account_id),
        cell(&job.host),
        cell(job.completed.map(|completed| format!("{completed}/{}", cell(job.total)))),
        cell(job.credits_used_final.or(job.credits_used)),
        cell(job.held),
        format!("{:.0}", job.created_at),
    ]
}
