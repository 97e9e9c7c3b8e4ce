//! What people do to jobs.

use jiff::Timestamp;
use sqlx::query;

use super::{
    Store,
    connection::Transaction,
    rows::{millis, text},
};
use crate::queue::{
    Error, Job,
    Status::{self, Cancelled, Claimed, Failed, Queued, Running, Succeeded},
    job::{Aftercare, Outcome},
};

impl Store {
    /// Without an `id`, claims the oldest queued job. A person need not wait for a provider, so
    /// that may be one that is postponed.
    pub async fn claim(
        &self,
        route: &str,
        id: Option<&str>,
        by: Option<&str>,
        until: Timestamp,
    ) -> Result<Job, Error> {
        let mut transaction = self.database.write().await?;
        let id = match id {
            Some(id) => Some(id.into()),
            None => {
                let sql = "SELECT id FROM llmroute_jobs WHERE route = $1 AND status = 'queued'
                    ORDER BY id LIMIT 1";
                transaction.row(query(sql).bind(route)).await?.and_then(|row| text(&row, "id"))
            }
        };
        let Some(id) = id else { return transaction.commit().await.and(Err(Error::Empty)) };
        let (mut transaction, job) = checked(transaction, route, &id, |job| {
            let renews = job.status == Claimed && by.is_some() && job.by.as_deref() == by;
            if renews { Ok(()) } else { job.expect(&[Queued, Failed]) }
        })
        .await?;
        reopen(
            &mut transaction,
            &Job { by: by.map(Into::into), due_at: Some(until), ..job },
            Claimed,
        )
        .await?;
        let job = transaction.whole_job(route, &id).await?;
        transaction.commit().await?;
        job.ok_or(Error::NotFound(id))
    }

    pub async fn answer(
        &self,
        route: &str,
        id: &str,
        response: String,
        by: Option<&str>,
        aftercare: Aftercare,
        now: Timestamp,
    ) -> Result<Job, Error> {
        let (mut transaction, job) = checked(self.database.write().await?, route, id, |job| {
            match job.by.as_deref().zip(by).is_some_and(|(holder, by)| holder != by) {
                true => job.expect(&[Queued, Running]),
                false => job.expect(&[Queued, Running, Claimed]),
            }
        })
        .await?;
        let outcome = Outcome {
            status: Succeeded,
            by: by.map(Into::into).or(job.by),
            response: Some((200, response)),
            ..Outcome::default()
        };
        transaction.finish(route, id, &outcome, aftercare, now).await?;
        conclude(transaction, route, id).await
    }

    pub async fn cancel(
        &self,
        route: &str,
        id: &str,
        aftercare: Aftercare,
        now: Timestamp,
    ) -> Result<Job, Error> {
        let allow = |job: &Job| job.expect(&[Queued, Running, Claimed, Cancelled]);
        let (mut transaction, _) = checked(self.database.write().await?, route, id, allow).await?;
        let outcome = Outcome { status: Cancelled, ..Outcome::default() };
        transaction.finish(route, id, &outcome, aftercare, now).await?;
        conclude(transaction, route, id).await
    }

    pub async fn requeue(&self, route: &str, id: &str) -> Result<Job, Error> {
        let allow = |job: &Job| job.expect(&[Queued, Claimed, Failed, Cancelled]);
        let (mut transaction, job) =
            checked(self.database.write().await?, route, id, allow).await?;
        let afresh = Job { by: None, due_at: None, attempts: 0, error: None, ..job };
        reopen(&mut transaction, &afresh, Queued).await?;
        conclude(transaction, route, id).await
    }
}

/// Reads the job. A refusal ends the transaction in good order, which keeps its connection.
async fn checked<'a>(
    mut transaction: Transaction<'a>,
    route: &str,
    id: &str,
    allow: impl FnOnce(&Job) -> Result<(), Error>,
) -> Result<(Transaction<'a>, Job), Error> {
    let job = transaction.job(route, id).await?.ok_or_else(|| Error::NotFound(id.into()));
    match job.and_then(|job| allow(&job).map(|()| job)) {
        Ok(job) => Ok((transaction, job)),
        Err(refusal) => transaction.commit().await.and(Err(refusal)),
    }
}

async fn conclude(mut transaction: Transaction<'_>, route: &str, id: &str) -> Result<Job, Error> {
    let job = transaction.job(route, id).await?;
    transaction.commit().await?;
    job.ok_or_else(|| Error::NotFound(id.into()))
}

/// Gives the job an unfinished `status`, and forgets any result that it had.
async fn reopen(transaction: &mut Transaction<'_>, job: &Job, status: Status) -> Result<(), Error> {
    let sql = "UPDATE llmroute_jobs SET status = $3, person = $4, due_at = $5, attempts = $6, error = $7,
            delays = 0, holder = NULL, finished_at = NULL, expires_at = NULL, callback_attempts = NULL,
            callback_at = NULL, provider = NULL, response_status = NULL, response = NULL
        WHERE route = $1 AND id = $2";
    let reopen = query(sql)
        .bind(&job.route)
        .bind(&job.id)
        .bind(status.to_string())
        .bind(job.by.as_deref())
        .bind(millis(job.due_at))
        .bind(i64::from(job.attempts))
        .bind(job.error.as_deref());
    transaction.run(reopen).await?;
    transaction.change_depth(&job.route, job.finished_at.is_some().into()).await
}
