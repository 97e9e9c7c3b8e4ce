//! The statements that several operations share, and jobs from rows.

use std::collections::HashMap;

use jiff::Timestamp;
use sqlx::{AssertSqlSafe, Row, any::AnyRow, query};

use super::connection::Transaction;
use crate::queue::{
    Error, Job, Status,
    job::{Aftercare, Delivery, Outcome, json_or_text},
};

/// All of a job but its response.
pub(super) const COLUMNS: &str = "route, id, endpoint, status, created_at, due_at, person, attempts, \
    finished_at, expires_at, idempotency_key, fingerprint, callback_attempts, callback_at, provider, \
    error, response_status";

// A value of the wrong type reads as absent, so that damage to one job spoils no page of jobs.

pub(super) fn text(row: &AnyRow, column: &str) -> Option<String> {
    row.try_get::<Option<String>, _>(column).ok()?
}

pub(super) fn number<T: TryFrom<i64>>(row: &AnyRow, column: &str) -> Option<T> {
    row.try_get::<Option<i64>, _>(column).ok()??.try_into().ok()
}

pub(super) fn time(row: &AnyRow, column: &str) -> Option<Timestamp> {
    Timestamp::from_millisecond(number(row, column)?).ok()
}

pub(super) fn millis(time: Option<Timestamp>) -> Option<i64> {
    time.map(Timestamp::as_millisecond)
}

pub(super) fn job(row: &AnyRow) -> Job {
    let status = text(row, "status").and_then(|it| it.parse().ok()).unwrap_or_default();
    let (provider, next_at) = (text(row, "provider"), time(row, "callback_at"));
    let delivery = |attempts| Delivery { delivered: next_at.is_none(), attempts, next_at };
    Job {
        id: text(row, "id").unwrap_or_default(),
        route: text(row, "route").unwrap_or_default(),
        endpoint: text(row, "endpoint").unwrap_or_default(),
        status,
        created_at: time(row, "created_at").unwrap_or_default(),
        due_at: time(row, "due_at"),
        finished_at: time(row, "finished_at"),
        expires_at: time(row, "expires_at"),
        attempts: number(row, "attempts").unwrap_or_default(),
        manual: status == Status::Succeeded && provider.is_none(),
        by: text(row, "person"),
        provider,
        error: text(row, "error"),
        idempotency_key: text(row, "idempotency_key"),
        callback: number(row, "callback_attempts").map(delivery),
        response_status: number(row, "response_status"),
        response: text(row, "response").as_deref().map(json_or_text),
        ..Job::default()
    }
}

/// The job that has an idempotency key.
pub(super) struct Keyed {
    pub job: Job,
    pub fingerprint: Option<String>,
}

impl Keyed {
    /// The job, if the request that brings its key again is the same.
    pub fn repeated_by(&self, fingerprint: Option<&str>) -> Result<Job, Error> {
        match self.fingerprint.as_deref() == fingerprint {
            true => Ok(self.job.clone()),
            false => Err(Error::KeyReused(self.job.id.clone())),
        }
    }
}

pub struct StoredRequest {
    pub endpoint: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Transaction<'_> {
    pub(super) async fn job_row(&mut self, route: &str, id: &str) -> Result<Option<AnyRow>, Error> {
        let sql = "SELECT * FROM llmroute_jobs WHERE route = $1 AND id = $2";
        self.row(query(sql).bind(route).bind(id)).await
    }

    pub(super) async fn job(&mut self, route: &str, id: &str) -> Result<Option<Job>, Error> {
        Ok(self.job_row(route, id).await?.as_ref().map(job))
    }

    /// With its request, if that can be read.
    pub(super) async fn whole_job(&mut self, route: &str, id: &str) -> Result<Option<Job>, Error> {
        let request = self.request(route, id).await?.map(|it| json_or_text(&it.body));
        Ok(self.job(route, id).await?.map(|job| Job { request, ..job }))
    }

    /// The jobs that have any of these idempotency keys, by key.
    pub(super) async fn keyed_jobs(
        &mut self,
        route: &str,
        keys: &[&str],
    ) -> Result<HashMap<String, Keyed>, Error> {
        if keys.is_empty() {
            return Ok(HashMap::new());
        }
        // Powers of two keep the prepared statements few. No key is empty.
        let mut keys = keys.to_vec();
        keys.resize(keys.len().next_power_of_two(), "");
        // Given `IN`, PostgreSQL would read all of the route's keys while its statistics are stale.
        let select = "SELECT * FROM llmroute_jobs WHERE route = $1 AND idempotency_key =";
        let selects: Vec<_> = (0..keys.len()).map(|it| format!("{select} ${}", it + 2)).collect();
        let find = query(AssertSqlSafe(selects.join(" UNION ALL "))).bind(route);
        let rows = self.rows(keys.into_iter().fold(find, |find, key| find.bind(key))).await?;
        let keyed = |row| {
            let keyed = Keyed { job: job(row), fingerprint: text(row, "fingerprint") };
            Some((text(row, "idempotency_key")?, keyed))
        };
        Ok(rows.iter().filter_map(keyed).collect())
    }

    /// `None` when it is missing or unreadable.
    pub(super) async fn request(
        &mut self,
        route: &str,
        id: &str,
    ) -> Result<Option<StoredRequest>, Error> {
        let sql = "SELECT endpoint, headers, body FROM llmroute_jobs JOIN llmroute_requests USING (route, id)
            WHERE route = $1 AND id = $2";
        let rows = self.readable_rows(query(sql).bind(route).bind(id)).await?;
        Ok(rows.and_then(|mut rows| rows.pop()).and_then(|row| {
            Some(StoredRequest {
                endpoint: text(&row, "endpoint")?,
                headers: serde_json::from_str(&text(&row, "headers")?).ok()?,
                body: text(&row, "body")?,
            })
        }))
    }

    pub(super) async fn depth(&mut self, route: &str) -> Result<u64, Error> {
        let row = self.row(query("SELECT depth FROM llmroute_routes WHERE route = $1").bind(route));
        Ok(row.await?.and_then(|row| number(&row, "depth")).unwrap_or(0))
    }

    pub(super) async fn change_depth(&mut self, route: &str, change: i64) -> Result<(), Error> {
        let sql = "INSERT INTO llmroute_routes VALUES ($1, $2)
            ON CONFLICT (route) DO UPDATE SET depth = llmroute_routes.depth + $2";
        self.run(query(sql).bind(route).bind(change)).await.map(drop)
    }

    /// Returns whether this was the job's first result, which is the one that stands.
    pub(super) async fn finish(
        &mut self,
        route: &str,
        id: &str,
        outcome: &Outcome,
        aftercare: Aftercare,
        now: Timestamp,
    ) -> Result<bool, Error> {
        let sql = "UPDATE llmroute_jobs SET status = $3, due_at = NULL, holder = NULL, person = $4,
                attempts = attempts + $5, finished_at = $6, expires_at = $7, callback_attempts = $8,
                callback_at = $9, provider = $10, error = $11, response_status = $12, response = $13
            WHERE route = $1 AND id = $2 AND expires_at IS NULL";
        let expiry = now.saturating_add(aftercare.retention).unwrap_or(Timestamp::MAX);
        let finish = query(sql)
            .bind(route)
            .bind(id)
            .bind(outcome.status.to_string())
            .bind(outcome.by.as_deref())
            .bind(i64::from(outcome.uses_attempt))
            .bind(now.as_millisecond())
            .bind(expiry.as_millisecond())
            .bind(aftercare.has_callback.then_some(0_i64))
            .bind(aftercare.has_callback.then_some(now.as_millisecond()))
            .bind(outcome.provider.as_deref())
            .bind(outcome.error)
            .bind(outcome.response.as_ref().map(|(status, _)| i64::from(*status)))
            .bind(outcome.response.as_ref().map(|(_, body)| body.as_str()));
        let is_first = self.run(finish).await?;
        if is_first {
            self.change_depth(route, -1).await?;
        }
        Ok(is_first)
    }
}
