//! Jobs into rows, many to a statement.

use sqlx::{AssertSqlSafe, query};

use super::{
    connection::Transaction,
    rows::{COLUMNS, millis},
};
use crate::queue::{Error, Job};

const MAX_ROWS_AT_ONCE: usize = 64;

impl Transaction<'_> {
    /// Moves the jobs' requests into the store.
    pub(super) async fn insert(&mut self, mut jobs: &mut [Job]) -> Result<(), Error> {
        for same_route in jobs.chunk_by(|a, b| a.route == b.route) {
            let unfinished = same_route.iter().filter(|job| !job.status.is_final()).count();
            self.change_depth(&same_route[0].route, unfinished as i64).await?;
        }
        while !jobs.is_empty() {
            // Powers of two keep the prepared statements few.
            let (chunk, rest) = jobs.split_at_mut(1 << jobs.len().min(MAX_ROWS_AT_ONCE).ilog2());
            self.insert_chunk(chunk).await?;
            jobs = rest;
        }
        Ok(())
    }

    async fn insert_chunk(&mut self, jobs: &mut [Job]) -> Result<(), Error> {
        let values = self.placeholders(jobs.len(), COLUMNS.split(',').count() + 1);
        let sql = format!("INSERT INTO llmroute_jobs ({COLUMNS}, response) VALUES {values}");
        let mut add_jobs = query(AssertSqlSafe(sql));
        let sql =
            format!("INSERT INTO llmroute_requests VALUES {}", self.placeholders(jobs.len(), 4));
        let mut add_requests = query(AssertSqlSafe(sql));
        for job in jobs {
            add_jobs = add_jobs
                .bind(job.route.clone())
                .bind(job.id.clone())
                .bind(job.endpoint.clone())
                .bind(job.status.to_string())
                .bind(job.created_at.as_millisecond())
                .bind(millis(job.due_at))
                .bind(job.by.clone())
                .bind(i64::from(job.attempts))
                .bind(millis(job.finished_at))
                .bind(millis(job.expires_at))
                .bind(job.idempotency_key.clone())
                .bind(job.fingerprint.take())
                .bind(job.callback.map(|it| i64::from(it.attempts)))
                .bind(millis(job.callback.and_then(|it| it.next_at)))
                .bind(job.provider.clone())
                .bind(job.error.clone())
                .bind(job.response_status.map(i64::from))
                .bind(job.response.as_ref().map(|it| it.get().to_owned()));
            add_requests = add_requests
                .bind(job.route.clone())
                .bind(job.id.clone())
                .bind(serde_json::json!(job.headers.take().unwrap_or_default()).to_string())
                .bind(String::from(job.request.take().map(Box::<str>::from).unwrap_or_default()));
        }
        self.run(add_jobs).await?;
        self.run(add_requests).await.map(drop)
    }
}
