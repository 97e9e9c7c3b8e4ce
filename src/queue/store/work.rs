//! A worker's dealings with the store: leases taken, renewed and ended.

use std::time::Duration;

use jiff::Timestamp;
use sqlx::query;

use super::{
    Store,
    connection::Transaction,
    rows::{millis, number, text, time},
};
use crate::queue::{
    Error, Status,
    job::{Aftercare, Outcome},
};

#[derive(Clone, Debug)]
pub struct Lease {
    pub id: String,
    pub created_at: Timestamp,
    pub attempts: u32,
    pub delays: u32,
}

impl Lease {
    pub const DURATION: Duration = Duration::from_secs(15);
}

#[derive(Clone, Debug)]
pub enum Ending {
    Finished(Outcome),
    /// It keeps its place in the line.
    HandedBack,
    Postponed {
        wait: Duration,
        error: &'static str,
        uses_attempt: bool,
    },
}

/// All that a worker has to tell and to ask, which takes one commit.
pub struct Shift<'a> {
    pub route: &'a str,
    pub worker: &'a str,
    pub aftercare: Aftercare,
    pub ended: &'a [(String, Ending)],
    pub renew: &'a [String],
    pub take: usize,
    /// No older job is taken.
    pub since: Timestamp,
}

#[derive(Debug, Default)]
pub struct Handover {
    pub taken: Vec<Lease>,
    /// Leases that could not be renewed: the job has finished, or someone else has it.
    pub lost: Vec<String>,
    /// The jobs that this shift set aside as failed.
    pub failed: Vec<String>,
}

impl Store {
    /// Ends the waits of jobs that stepped aside through no fault of their own.
    pub async fn hurry(&self, route: &str) -> Result<(), Error> {
        let sql = "UPDATE llmroute_jobs SET due_at = NULL, delays = 0
            WHERE due_at IS NOT NULL AND delays > 0 AND holder IS NULL AND status <> 'claimed' AND route = $1";
        let mut transaction = self.database.write().await?;
        transaction.run(query(sql).bind(route)).await?;
        transaction.commit().await
    }

    pub async fn work(&self, shift: Shift<'_>, now: Timestamp) -> Result<Handover, Error> {
        let (mut transaction, mut handover) = (self.database.write().await?, Handover::default());
        for (id, ending) in shift.ended {
            if end(&mut transaction, &shift, id, ending, now).await? {
                handover.failed.push(id.clone());
            }
        }
        for id in shift.renew {
            if !hold(&mut transaction, &shift, id, now).await? {
                handover.lost.push(id.clone());
            }
        }
        let sql = "SELECT id, created_at, attempts, delays FROM llmroute_jobs
            WHERE route = $1 AND created_at >= $2 AND finished_at IS NULL AND due_at IS NULL
            ORDER BY created_at, id LIMIT $3";
        let free = query(sql).bind(shift.route).bind(shift.since.as_millisecond());
        for row in transaction.rows(free.bind(shift.take as i64)).await? {
            let id = text(&row, "id").unwrap_or_default();
            if hold(&mut transaction, &shift, &id, now).await? {
                let count = |column| number(&row, column).unwrap_or_default();
                handover.taken.push(Lease {
                    id,
                    created_at: time(&row, "created_at").unwrap_or(shift.since),
                    attempts: count("attempts"),
                    delays: count("delays"),
                });
            }
        }
        transaction.commit().await?;
        Ok(handover)
    }
}

/// Takes or renews a lease, also one that has run out while nobody else wanted the job.
async fn hold(
    transaction: &mut Transaction<'_>,
    shift: &Shift<'_>,
    id: &str,
    now: Timestamp,
) -> Result<bool, Error> {
    let sql = "UPDATE llmroute_jobs SET status = 'running', holder = $3, due_at = $4
        WHERE route = $1 AND id = $2 AND expires_at IS NULL AND (holder = $3 OR due_at IS NULL)";
    let until = (now + Lease::DURATION).as_millisecond();
    transaction.run(query(sql).bind(shift.route).bind(id).bind(shift.worker).bind(until)).await
}

/// Returns whether the job was set aside as failed.
async fn end(
    transaction: &mut Transaction<'_>,
    shift: &Shift<'_>,
    id: &str,
    ending: &Ending,
    now: Timestamp,
) -> Result<bool, Error> {
    let (due_at, error, uses_attempt) = match *ending {
        Ending::Finished(ref outcome) => {
            // A late answer is as good as any, but a late failure must not end another's work.
            let has_failed = outcome.status == Status::Failed;
            let may_finish = !has_failed || hold(transaction, shift, id, now).await?;
            return Ok(may_finish
                && transaction.finish(shift.route, id, outcome, shift.aftercare, now).await?
                && has_failed);
        }
        Ending::HandedBack => (None, None, false),
        Ending::Postponed { wait, error, uses_attempt } => {
            (Some(now + wait), Some(error), uses_attempt)
        }
    };
    let sql = "UPDATE llmroute_jobs SET status = 'queued', holder = NULL, due_at = $4,
            error = COALESCE($5, error), attempts = attempts + $6, delays = delays + $7
        WHERE route = $1 AND id = $2 AND holder = $3";
    let put_back = query(sql)
        .bind(shift.route)
        .bind(id)
        .bind(shift.worker)
        .bind(millis(due_at))
        .bind(error)
        .bind(i64::from(uses_attempt))
        .bind(i64::from(due_at.is_some() && !uses_attempt));
    transaction.run(put_back).await?;
    Ok(false)
}
