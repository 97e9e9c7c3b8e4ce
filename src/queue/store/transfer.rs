//! Whole jobs out of a store and into one.

use std::slice;

use sqlx::query;

use super::{
    FORMAT, Store,
    connection::Transaction,
    rows::{self, text},
};
use crate::queue::{Error, Filter, Imported, Job, job::json_or_text};

const MAX_PAGE_BYTES: usize = 4 << 20;

impl Store {
    /// Every route that has had a job, whether or not it still exists.
    pub async fn routes(&self) -> Result<Vec<String>, Error> {
        let mut transaction = self.database.read().await?;
        let rows =
            transaction.rows(query("SELECT route FROM llmroute_routes ORDER BY route")).await?;
        transaction.commit().await?;
        Ok(rows.iter().filter_map(|row| text(row, "route")).collect())
    }

    /// A page of whole jobs, which is empty only after the last.
    pub async fn export(&self, route: &str, filter: &Filter) -> Result<Vec<Job>, Error> {
        let (mut jobs, mut bytes, mut filter) = (Vec::new(), 0, filter.clone());
        loop {
            let page = self.list(route, &filter).await?;
            // One turn at the connection for the page, or a busy drain would come between every two jobs.
            let mut transaction = self.database.read().await?;
            for listed in page.jobs {
                if bytes < MAX_PAGE_BYTES
                    && let Some(job) = export_one(&mut transaction, route, &listed.id).await?
                {
                    bytes += job.size();
                    jobs.push(job);
                }
            }
            transaction.commit().await?;
            match page.next {
                // The whole page has expired since it was listed.
                Some(next) if jobs.is_empty() => filter.after = next,
                _ => return Ok(jobs),
            }
        }
    }

    /// Adds all the jobs that the store lacks, or none.
    pub async fn import(&self, jobs: Vec<Job>, max_depth: Option<u64>) -> Result<Imported, Error> {
        let (mut transaction, mut counts) = (self.database.write().await?, Imported::default());
        for mut job in jobs {
            if transaction.job_row(&job.route, &job.id).await?.is_some() {
                counts.skipped += 1;
                continue;
            }
            if let Some(max_depth) = max_depth.filter(|_| !job.status.is_final())
                && transaction.depth(&job.route).await? >= max_depth
            {
                return Err(Error::Full(max_depth));
            }
            // Both jobs were promised to someone, so both stay, and the key remains with the one that has it.
            if let Some(key) = &job.idempotency_key
                && transaction.keyed_jobs(&job.route, &[key]).await?.contains_key(key)
            {
                job.idempotency_key = None;
            }
            transaction.insert(slice::from_mut(&mut job)).await?;
            counts.imported += 1;
        }
        transaction.commit().await?;
        Ok(counts)
    }
}

async fn export_one(
    transaction: &mut Transaction<'_>,
    route: &str,
    id: &str,
) -> Result<Option<Job>, Error> {
    let request = transaction.request(route, id).await?;
    let (headers, request) = request.map(|it| (it.headers, json_or_text(&it.body))).unzip();
    Ok(transaction.job_row(route, id).await?.map(|row| Job {
        format: Some(FORMAT),
        fingerprint: text(&row, "fingerprint"),
        headers,
        request,
        ..rows::job(&row)
    }))
}
