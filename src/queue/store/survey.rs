//! The state of every route's jobs at a glance, and the chores that time brings.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use sqlx::query;

use super::{
    Store,
    connection::check_format,
    rows::{number, text, time},
};
use crate::queue::Error;

const RETRY_WRITE_AFTER: Duration = Duration::from_millis(500);
/// A full disk still takes a small write now and then.
const TRIAL_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Survey {
    revision: Option<i64>,
    /// When a lease, a wait or a result next runs out.
    next_chore: Option<Timestamp>,
    /// Those that have an unfinished job or owe a callback.
    pub routes: HashMap<String, RouteSurvey>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RouteSurvey {
    pub depth: u64,
    pub oldest: Option<Timestamp>,
    pub has_free_job: bool,
    pub next_callback: Option<Timestamp>,
}

impl Store {
    /// Brings `survey` up to date. While nothing happens that reads one row, however many routes there are.
    pub async fn survey(&self, survey: &mut Survey, now: Timestamp) -> Result<(), Error> {
        self.refresh(survey).await?;
        if survey.next_chore.is_some_and(|at| at <= now) {
            self.do_chores(now).await?;
            self.refresh(survey).await?;
        }
        let failure = self.database.write_failure.lock().clone();
        match failure {
            Some((at, error)) if at.elapsed() < RETRY_WRITE_AFTER => Err(error),
            Some(_) => self.try_writing().await,
            None => Ok(()),
        }
    }

    /// Completes when this process has written since it last did.
    pub async fn written(&self) {
        self.database.written.notified().await;
    }

    async fn try_writing(&self) -> Result<(), Error> {
        let add = "INSERT INTO llmroute_requests VALUES ('', '', '', $1) ON CONFLICT (route, id) DO UPDATE SET body = $1";
        let remove = "DELETE FROM llmroute_requests WHERE route = ''";
        for statement in [query(add).bind("x".repeat(TRIAL_BYTES)), query(remove)] {
            let mut transaction = self.database.write().await?;
            transaction.run(statement).await?;
            transaction.commit().await?;
        }
        *self.database.write_failure.lock() = None;
        Ok(())
    }

    async fn refresh(&self, survey: &mut Survey) -> Result<(), Error> {
        let mut transaction = self.database.read().await?;
        let head = transaction.row(query("SELECT version, revision FROM llmroute_store")).await?;
        let revision = head.as_ref().and_then(|row| number(row, "revision"));
        check_format(head)?;
        if revision != survey.revision {
            let sql = "SELECT (SELECT min(due_at) FROM llmroute_jobs WHERE due_at IS NOT NULL) AS due_at,
                (SELECT min(expires_at) FROM llmroute_jobs WHERE expires_at IS NOT NULL) AS expires_at";
            let chores = transaction.row(query(sql)).await?;
            let next_chore = chores.and_then(|row| {
                [time(&row, "due_at"), time(&row, "expires_at")].into_iter().flatten().min()
            });
            let sql = "SELECT route, depth,
                (SELECT created_at FROM llmroute_jobs WHERE route = r.route AND finished_at IS NULL
                    ORDER BY created_at LIMIT 1) AS oldest,
                (SELECT id FROM llmroute_jobs WHERE route = r.route AND finished_at IS NULL AND due_at IS NULL
                    ORDER BY created_at LIMIT 1) AS free,
                (SELECT callback_at FROM llmroute_jobs WHERE route = r.route AND callback_at IS NOT NULL
                    ORDER BY callback_at LIMIT 1) AS callback_at
                FROM llmroute_routes AS r WHERE depth <> 0
                    OR (SELECT callback_at FROM llmroute_jobs WHERE route = r.route AND callback_at IS NOT NULL
                        ORDER BY callback_at LIMIT 1) IS NOT NULL";
            let routes = transaction.rows(query(sql)).await?.into_iter().filter_map(|row| {
                let route = RouteSurvey {
                    depth: number(&row, "depth").unwrap_or(0),
                    oldest: time(&row, "oldest"),
                    has_free_job: text(&row, "free").is_some(),
                    next_callback: time(&row, "callback_at"),
                };
                Some((text(&row, "route")?, route))
            });
            *survey = Survey { revision, next_chore, routes: routes.collect() };
        }
        transaction.commit().await
    }

    /// Deletes only so much at once, so that intake keeps getting its turn.
    async fn do_chores(&self, now: Timestamp) -> Result<(), Error> {
        let mut transaction = self.database.write().await?;
        for sql in [
            "UPDATE llmroute_jobs SET status = 'queued', due_at = NULL, holder = NULL, person = NULL
                WHERE due_at <= $1",
            "DELETE FROM llmroute_requests WHERE (route, id) IN (SELECT route, id FROM llmroute_jobs
                WHERE expires_at <= $1 ORDER BY expires_at, id, route LIMIT 1000)",
            "DELETE FROM llmroute_jobs WHERE (route, id) IN (SELECT route, id FROM llmroute_jobs
                WHERE expires_at <= $1 ORDER BY expires_at, id, route LIMIT 1000)",
        ] {
            transaction.run(query(sql).bind(now.as_millisecond())).await?;
        }
        transaction.commit().await
    }
}
