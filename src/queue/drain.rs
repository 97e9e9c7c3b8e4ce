//! Runs one route's jobs for as long as it has any that may run.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{
    sync::Notify,
    task::{self, AbortHandle, JoinError, JoinSet},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    Error, Store, aftercare, attempt,
    pace::Ramp,
    store::{Ending, Shift},
};
use crate::route::{Plan, Route, clock};

const RENEW_EVERY: Duration = Duration::from_secs(4);
const RETRY_STORE_AFTER: Duration = Duration::from_millis(500);
/// How long jobs may run on after SIGTERM.
pub(super) const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Drain {
    store: Arc<Store>,
    route: Arc<Route>,
    worker: String,
    ramp: Ramp,
    tasks: JoinSet<Ending>,
    running: HashMap<String, AbortHandle>,
    /// Kept until the store has taken them, so that its outage loses no answer.
    ended: Vec<(String, Ending)>,
    renew_at: Instant,
    /// Where the search for jobs goes on, or `None` once it has reached the end. Starting from the
    /// oldest each time would read all the postponed jobs again.
    bookmark: Option<Timestamp>,
}

impl Drain {
    pub fn new(store: Arc<Store>, route: Arc<Route>) -> Self {
        Self {
            store,
            route,
            worker: Uuid::new_v4().simple().to_string(),
            ramp: Ramp::new(clock::now()),
            tasks: JoinSet::new(),
            running: HashMap::new(),
            ended: Vec::new(),
            renew_at: Instant::now() + RENEW_EVERY,
            bookmark: Some(Timestamp::MIN),
        }
    }

    /// `nudge` says that the route has a job that is free to run.
    pub async fn run(mut self, nudge: Arc<Notify>, stop: CancellationToken) {
        let mut grace_is_over = std::pin::pin!(async {
            stop.cancelled().await;
            sleep(GRACE).await;
        });
        while let Some(plan) = self.route.plan() {
            while let Some(joined) = self.tasks.try_join_next_with_id() {
                self.collect(joined);
            }
            if self.route.is_stopped() {
                self.hand_back();
            }
            let room = if stop.is_cancelled() { 0 } else { self.room(&plan) };
            let is_due = !self.ended.is_empty() || room > 0 || self.renew_at <= Instant::now();
            if is_due && self.visit_store(&plan, room).await.is_err() {
                sleep(RETRY_STORE_AFTER).await;
                if !self.ended.is_empty() {
                    continue;
                }
            }
            if self.running.is_empty() {
                return;
            }
            tokio::select! {
                Some(joined) = self.tasks.join_next_with_id() => self.collect(joined),
                () = nudge.notified() => self.bookmark = Some(Timestamp::MIN),
                () = sleep_until(self.renew_at) => {}
                () = self.route.changed() => {}
                () = &mut grace_is_over => self.hand_back(),
            }
        }
    }

    fn room(&mut self, plan: &Plan) -> usize {
        if !self.route.takes_jobs(None) || self.route.is_stopped() {
            (self.ramp, self.bookmark) = (Ramp::new(clock::now()), Some(Timestamp::MIN));
            return 0;
        }
        if self.bookmark.is_none() {
            return 0;
        }
        let width = self.ramp.width(plan.spec.queue.concurrency as usize, clock::now());
        width.saturating_sub(self.running.len())
    }

    fn collect(&mut self, joined: Result<(task::Id, Ending), JoinError>) {
        let task = joined.as_ref().map_or_else(|error| error.id(), |(task, _)| *task);
        let job = self.running.extract_if(|_, handle| handle.id() == task).next();
        // The lease of a task that panicked is left to run out.
        if let (Some((id, _)), Ok((_, ending))) = (job, joined) {
            // Only trouble with the providers is a reason to go easy on them.
            if matches!(ending, Ending::Postponed { uses_attempt: false, error, .. } if error != attempt::MODEL_DEFERRED)
            {
                self.ramp.slow_down();
            }
            self.ended.push((id, ending));
        }
    }

    fn hand_back(&mut self) {
        self.tasks.abort_all();
        self.ended.extend(self.running.drain().map(|(id, _)| (id, Ending::HandedBack)));
    }

    async fn visit_store(&mut self, plan: &Plan, take: usize) -> Result<(), Error> {
        let (began, route) = (Instant::now(), self.route.key.to_string());
        let renews = self.renew_at <= began;
        let renew: Vec<_> =
            if renews { self.running.keys().cloned().collect() } else { Vec::new() };
        let (worker, aftercare, ended) = (&self.worker, aftercare(plan), &self.ended);
        let since = self.bookmark.unwrap_or(Timestamp::MAX);
        let shift = Shift { route: &route, worker, aftercare, ended, renew: &renew, take, since };
        let handover = self.store.work(shift, Timestamp::now()).await?;
        if renews {
            self.renew_at = began + RENEW_EVERY;
        }
        if take > 0 {
            self.bookmark = handover.taken.get(take - 1).map(|last| last.created_at);
        }
        for (id, ending) in self.ended.drain(..).filter(|(id, _)| handover.failed.contains(id)) {
            if let Ending::Finished(outcome) = ending {
                self.route.job_failed(&id, &outcome.summary());
            }
        }
        for task in handover.lost.iter().filter_map(|id| self.running.remove(id)) {
            task.abort();
        }
        for lease in handover.taken {
            let attempt = attempt::run(self.store.clone(), self.route.clone(), lease.clone());
            self.running.entry(lease.id).or_insert_with(|| self.tasks.spawn(attempt));
        }
        Ok(())
    }
}
