//! Jobs, each on the credential that started it.

use super::Imported;
use super::pool::Places;
use super::source::OldJob;
use crate::budget::{Hold, Job, JobId, KeyRef};
use crate::clock::{DAY, Millis};
use crate::firecrawl::Version;
use crate::ledger::{Books, Result};

/// A job runs for at most a day, and Firecrawl keeps its results for another. firecrawl-lb learns of an ending only
/// from a client's poll, so a job older than this has ended whatever its row says.
const REMEMBERED: Millis = 2 * DAY;
const FINAL: [&str; 6] = ["completed", "complete", "finished", "failed", "cancelled", "canceled"];

pub(super) fn import(
    books: &mut Books,
    jobs: &[OldJob],
    owner: &KeyRef,
    places: &Places,
    imported: &mut Imported,
) -> Result<()> {
    let (mut next_id, mut seen, mut lost) = (own_ids(books)?, foldhash::HashSet::default(), 0);
    for old in jobs {
        let finished = old.cost.is_some() || FINAL.contains(&old.status.as_str());
        let forgotten = books.now - old.created_at > REMEMBERED;
        if finished && forgotten {
            continue;
        }
        let Some(mut job) = describe(old, next_id, owner, places, books.now) else {
            lost += 1;
            continue;
        };
        let sql = "SELECT COUNT(*) FROM jobs WHERE upstream_id = $1";
        if !seen.insert(&old.upstream_id) || books.db.scalar::<u64>(sql, &[job.upstream_id.as_str().into()])? > 0 {
            continue;
        }
        if finished || forgotten {
            job.ended_at = Some(job.created_at);
            imported.ended_jobs += 1;
        } else {
            hold(books, &mut job)?;
            imported.open_jobs += 1;
        }
        books.store(job);
        next_id += 1;
    }
    if lost > 0 {
        imported.notes.push(format!("Jobs left out for lack of a usable id or of their credential: {lost}."));
    }
    Ok(())
}

/// The first of a range of ids that no process will use: a process's holds are numbered from its own id.
fn own_ids(books: &mut Books) -> Result<JobId> {
    let process: i64 = books.db.scalar("INSERT INTO processes (seen_at) VALUES (0) RETURNING id", &[])?;
    books.db.execute("DELETE FROM processes WHERE id = $1", &[process.into()])?;
    Ok(process << 40)
}

fn describe(old: &OldJob, id: JobId, owner: &KeyRef, places: &Places, now: Millis) -> Option<Job> {
    let &(account, credential) = places.get(old.credential.as_ref()?)?;
    // It becomes part of a path.
    let plain =
        |id: &String| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    Some(Job {
        id,
        upstream_id: old.upstream_id.clone().filter(plain)?,
        thread_id: None,
        endpoint: old.endpoint?,
        version: Version::V2,
        key: owner.clone(),
        account,
        credential,
        host: None,
        created_at: old.created_at.min(now),
        status: old.status.clone(),
        holds: Vec::new(),
        appended: Vec::new(),
        revision: 0,
        reserved: old.estimate.unwrap_or(0).max(1),
        billed: old.cost.unwrap_or(0),
        seen: old.cost,
        completed: None,
        total: None,
        changed_at: now,
        polled_at: None,
        blank_since: None,
        cancel: None,
        close_at: None,
        ended_at: None,
        pages: 0,
        page_ceiling: 0,
        page_timeout: None,
        filled_pdf_pages: None,
        filled_limit: None,
        skipped_sitemap: false,
        imported: true,
        counted: None,
        shrunk_to: None,
        doubted: Vec::new(),
    })
}

/// The job runs already, so its hold is taken whatever the budgets have left.
fn hold(books: &mut Books, job: &mut Job) -> Result<()> {
    let mut hold = Hold {
        id: job.id,
        request_id: format!("import-{}", job.id),
        key: job.key.clone(),
        group: books.group_of(&job.key),
        account: job.account,
        credential: job.credential,
        endpoint: job.endpoint,
        host: None,
        tag: None,
        ceiling: job.reserved,
        credits: job.reserved,
        breakdown: format!("{} firecrawl-lb's estimate\n", job.reserved),
        day: books.today,
        at: job.created_at,
        process: None,
        job: Some(job.id),
    };
    hold.day = books.day_of(&hold);
    job.holds.push(hold.id);
    books.open(hold)
}
