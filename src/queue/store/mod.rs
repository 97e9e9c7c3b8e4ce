//! Jobs on disk. One set of statements serves SQLite and PostgreSQL, and time is an argument.

mod connection;
mod deliveries;
mod insert;
mod intake;
mod manual;
mod rows;
mod survey;
#[cfg(test)]
mod tests;
mod transfer;
mod work;

use std::sync::Arc;

use connection::Database;
pub use connection::{FORMAT, Location};
pub use intake::Door;
pub use rows::StoredRequest;
use sqlx::{AssertSqlSafe, query};
pub use survey::{RouteSurvey, Survey};
use tokio::sync::mpsc;
pub use work::{Ending, Lease, Shift};

use super::{Error, Filter, Job, Page};

pub struct Store {
    database: Arc<Database>,
    intake: mpsc::UnboundedSender<intake::Arrival>,
}

impl Store {
    /// Touches nothing until it is first used.
    pub fn new(location: Location) -> Self {
        let database = Arc::new(Database::new(location));
        let (intake, arrivals) = mpsc::unbounded_channel();
        tokio::spawn(intake::run(database.clone(), arrivals));
        Self { database, intake }
    }

    /// False for a SQLite file that nothing has needed yet.
    pub async fn exists(&self) -> bool {
        match &self.database.location {
            Location::Sqlite(path) => tokio::fs::try_exists(path).await.unwrap_or(true),
            Location::Postgres(_) => true,
        }
    }

    pub async fn get(&self, route: &str, id: &str, with_request: bool) -> Result<Job, Error> {
        let mut transaction = self.database.read().await?;
        let job = match with_request {
            true => transaction.whole_job(route, id).await?,
            false => transaction.job(route, id).await?,
        };
        transaction.commit().await?;
        job.ok_or_else(|| Error::NotFound(id.into()))
    }

    pub async fn request(&self, route: &str, id: &str) -> Result<Option<StoredRequest>, Error> {
        let mut transaction = self.database.read().await?;
        let request = transaction.request(route, id).await?;
        transaction.commit().await?;
        Ok(request)
    }

    /// The job that an earlier request with this key became.
    pub async fn repeat(
        &self,
        route: &str,
        key: &str,
        fingerprint: &str,
    ) -> Result<Option<Job>, Error> {
        let mut transaction = self.database.read().await?;
        let earlier = transaction.keyed_jobs(route, &[key]).await?;
        transaction.commit().await?;
        earlier.get(key).map(|earlier| earlier.repeated_by(Some(fingerprint))).transpose()
    }

    pub async fn list(&self, route: &str, filter: &Filter) -> Result<Page, Error> {
        let of_status = if filter.status.is_some() { "AND status = $4" } else { "" };
        let sql = format!(
            "SELECT {} FROM llmroute_jobs WHERE route = $1 AND id > $2 {of_status} ORDER BY id LIMIT $3",
            rows::COLUMNS
        );
        let mut page = query(AssertSqlSafe(sql))
            .bind(route)
            .bind(&filter.after)
            .bind(i64::from(filter.limit) + 1);
        if let Some(status) = filter.status {
            page = page.bind(status.to_string());
        }
        let mut transaction = self.database.read().await?;
        let found = transaction.rows(page).await?;
        transaction.commit().await?;
        let jobs: Vec<_> = found.iter().take(filter.limit as usize).map(rows::job).collect();
        let next = jobs.last().filter(|_| found.len() > jobs.len()).map(|job| job.id.clone());
        Ok(Page { jobs, next })
    }
}
