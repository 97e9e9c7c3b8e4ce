//! One loop for all routes: tells each its backlog, and starts its drain and its callbacks.

use std::{
    collections::HashMap,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    time::Duration,
};

use jiff::Timestamp;
use tokio::{
    sync::Notify,
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Error, Queue, Store, callback,
    drain::{self, Drain},
    store::{RouteSurvey, Survey},
};
use crate::{
    policy::Backlog,
    route::{Plan, Route, Routes},
};

/// How soon what other processes do, and what time does, is noticed.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const LOOK_AT_MOST_EVERY: Duration = Duration::from_millis(100);
/// Beyond the drain's grace, for its last write.
const LAST_WRITE: Duration = Duration::from_secs(3);

struct Watch<'a> {
    store: &'a Arc<Store>,
    routes: &'a Arc<Routes>,
    stop: &'a CancellationToken,
    tasks: TaskTracker,
    drains: HashMap<String, (JoinHandle<()>, Arc<Notify>)>,
    couriers: HashMap<String, JoinHandle<()>>,
    /// Each route's plan, and how many providers it could use, when it last had a backlog.
    usable: HashMap<String, (Weak<Plan>, usize)>,
}

impl Queue {
    /// Returns after `stop`, once the jobs that were running have ended or been handed back.
    pub(crate) async fn run(&self, routes: Arc<Routes>, stop: CancellationToken) {
        let Some(store) = &self.store else {
            stop.run_until_cancelled(forget_backlogs(&routes)).await;
            return;
        };
        let (tasks, drains, couriers, usable) = Default::default();
        let mut watch =
            Watch { store, routes: &routes, stop: &stop, tasks, drains, couriers, usable };
        stop.run_until_cancelled(self.keep_watch(&mut watch)).await;
        watch.tasks.close();
        if timeout(drain::GRACE + LAST_WRITE, watch.tasks.wait()).await.is_err() {
            tracing::warn!("some leases were not handed back, and will run out");
        }
    }

    async fn keep_watch(&self, watch: &mut Watch<'_>) {
        let (mut survey, mut trouble, mut is_known) = (Survey::default(), None, false);
        loop {
            let surveyed = match !self.opens_late || watch.store.exists().await {
                true => watch.store.survey(&mut survey, Timestamp::now()).await,
                false => Ok(()),
            };
            is_known |= surveyed.is_ok();
            self.is_ailing.store(surveyed.is_err(), Relaxed);
            match (std::mem::replace(&mut trouble, surveyed.err()), &trouble) {
                (None, Some(error)) => tracing::error!("{error}"),
                (Some(_), None) => tracing::info!("the job store is available again"),
                _ => {}
            }
            watch.drains.retain(|_, (task, _)| !task.is_finished());
            watch.couriers.retain(|_, task| !task.is_finished());
            watch.usable.retain(|_, (plan, _)| plan.strong_count() > 0);
            for route in watch.routes.all() {
                let name = route.key.to_string();
                let jobs = match is_known {
                    true => survey.routes.get(&name).copied().unwrap_or_default(),
                    false => last_reported(&route),
                };
                watch.attend(route, name, jobs, trouble.as_ref());
            }
            sleep(LOOK_AT_MOST_EVERY).await;
            timeout(LOOK_EVERY - LOOK_AT_MOST_EVERY, watch.store.written()).await.ok();
        }
    }
}

/// A saved status may tell of a store that this process does not have.
async fn forget_backlogs(routes: &Routes) {
    while !routes.is_synced() {
        sleep(LOOK_AT_MOST_EVERY).await;
    }
    routes.all().iter().for_each(|route| route.set_backlog(Backlog::default()));
}

/// A store that has been out of reach since the start is not therefore empty.
fn last_reported(route: &Route) -> RouteSurvey {
    let (depth, oldest) =
        route.read(|state, now| (state.waiting_jobs(), state.status(now).queue.oldest));
    RouteSurvey { depth, oldest, ..RouteSurvey::default() }
}

impl Watch<'_> {
    /// A new plan, as after an edit or a start, may be a recovery too.
    fn notice_recovery(&mut self, route: &Route, plan: Weak<Plan>, name: &str) {
        let usable =
            route.read(|state, _| state.providers().iter().filter(|it| it.is_usable()).count());
        let before = self.usable.insert(name.into(), (plan.clone(), usable));
        if before.is_none_or(|(earlier, count)| count < usable || !earlier.ptr_eq(&plan)) {
            let (store, name) = (self.store.clone(), name.to_owned());
            // If this fails, the waits run out by themselves.
            self.tasks.spawn(async move { store.hurry(&name).await.ok() });
        }
    }

    fn attend(
        &mut self,
        route: Arc<Route>,
        name: String,
        jobs: RouteSurvey,
        trouble: Option<&Error>,
    ) {
        let Some(plan) = route.plan() else { return };
        let is_reachable = trouble.is_none();
        let max_depth = plan.spec.queue.max_depth.into();
        let full = (jobs.depth >= max_depth).then_some(Error::Full(max_depth));
        let trouble = trouble.or(full.as_ref()).map(Error::to_string);
        route.set_backlog(Backlog { depth: jobs.depth, oldest: jobs.oldest, trouble });

        // A store that is out of reach would not hear of it.
        if jobs.depth > 0 && is_reachable {
            self.notice_recovery(&route, Arc::downgrade(&plan), &name);
        }
        if jobs.has_free_job && route.takes_jobs(None) {
            let (_, nudge) = self.drains.entry(name.clone()).or_insert_with(|| {
                let (drain, nudge) =
                    (Drain::new(self.store.clone(), route.clone()), Arc::default());
                (self.tasks.spawn(drain.run(Arc::clone(&nudge), self.stop.clone())), nudge)
            });
            nudge.notify_one();
        }
        if plan.spec.queue.callback.is_some()
            && jobs.next_callback.is_some_and(|at| at <= Timestamp::now())
        {
            self.couriers.entry(name).or_insert_with(|| {
                let (store, routes) = (self.store.clone(), self.routes.clone());
                self.tasks.spawn(callback::deliver(store, routes, route, self.stop.clone()))
            });
        }
    }
}
