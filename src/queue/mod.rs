//! Work that waits for a provider or a person: its store, its drain and its callbacks.

mod answer;
mod attempt;
mod blame;
mod callback;
mod drain;
mod error;
mod job;
mod pace;
mod store;
mod watch;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

pub use answer::Answer;
pub use error::Error;
use jiff::Timestamp;
pub use job::{Aftercare, Delivery, Filter, Imported, Job, Outcome, Page, Status};
pub use store::{Door, Ending, Location, Shift, Store, Survey};

use crate::{
    api::Level,
    route::{Call, Plan, Route},
};

pub const DEFAULT_CLAIM: Duration = Duration::from_secs(15 * 60);
const CLAIMS: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(24 * 3600);
/// How long a request that a provider could serve waits to learn whether it is a job already.
const REPEAT_PATIENCE: Duration = Duration::from_secs(1);

pub struct Queue {
    store: Option<Arc<Store>>,
    /// No SQLite file is made until a job needs it.
    opens_late: bool,
    is_ailing: AtomicBool,
}

/// One route's jobs.
pub struct Jobs<'a> {
    store: &'a Arc<Store>,
    route: &'a Route,
    plan: &'a Plan,
    name: String,
}

impl Queue {
    pub fn new(location: Option<Location>, opens_late: bool) -> Arc<Self> {
        Arc::new(Self {
            store: location.map(Store::new).map(Arc::new),
            opens_late,
            is_ailing: false.into(),
        })
    }

    pub(crate) fn of<'a>(&'a self, route: &'a Route, plan: &'a Plan) -> Result<Jobs<'a>, Error> {
        let store = self.store.as_ref().ok_or(Error::NoStore)?;
        Ok(Jobs { store, route, plan, name: route.key.to_string() })
    }

    /// The job that `call` has become before. When the store cannot say, serving beats refusing.
    pub(crate) async fn earlier(
        &self,
        route: &Route,
        call: &Call,
        key: &str,
    ) -> Result<Option<Job>, Error> {
        let Some(store) = self.store.as_ref().filter(|_| !self.is_ailing.load(Relaxed)) else {
            return Ok(None);
        };
        let (route, fingerprint) = (route.key.to_string(), job::fingerprint(&call.request));
        let lookup = async {
            match store.exists().await {
                true => store.repeat(&route, key, &fingerprint).await,
                false => Ok(None),
            }
        };
        match tokio::time::timeout(REPEAT_PATIENCE, lookup).await {
            Ok(Ok(job)) => Ok(job),
            Ok(Err(reused @ Error::KeyReused(_))) => Err(reused),
            _ => Ok(None),
        }
    }
}

impl Jobs<'_> {
    pub(crate) async fn submit(
        &self,
        call: &Call,
        idempotency_key: Option<&str>,
    ) -> Result<Job, Error> {
        let job = Job::new(
            self.name.clone(),
            &call.request,
            &call.headers,
            idempotency_key,
            Timestamp::now(),
        );
        let door =
            Door { max_depth: self.max_depth(), is_open: self.route.level() < Level::Stopped };
        self.store.add(job, door).await
    }

    pub async fn list(&self, filter: &Filter) -> Result<Page, Error> {
        self.store.list(&self.name, filter).await
    }

    pub async fn get(&self, id: &str, with_request: bool) -> Result<Job, Error> {
        self.store.get(&self.name, id, with_request).await
    }

    /// Without an `id`, claims the oldest queued job.
    pub async fn claim(
        &self,
        id: Option<&str>,
        by: Option<&str>,
        lease: Duration,
    ) -> Result<Job, Error> {
        if !CLAIMS.contains(&lease) {
            return Err(Error::Invalid("invalid_job", "`lease` must be from 1s to 24h".into()));
        }
        self.store.claim(&self.name, id, check_person(by)?, Timestamp::now() + lease).await
    }

    pub async fn answer(
        &self,
        id: &str,
        answer: Answer<'_>,
        by: Option<&str>,
    ) -> Result<Job, Error> {
        let (by, now) = (check_person(by)?, Timestamp::now());
        let response = answer.to_response(&self.get(id, false).await?, now)?;
        self.store.answer(&self.name, id, response, by, aftercare(self.plan), now).await
    }

    pub async fn cancel(&self, id: &str) -> Result<Job, Error> {
        self.store.cancel(&self.name, id, aftercare(self.plan), Timestamp::now()).await
    }

    pub async fn requeue(&self, id: &str) -> Result<Job, Error> {
        self.store.requeue(&self.name, id).await
    }

    pub async fn export(&self, filter: &Filter) -> Result<Vec<Job>, Error> {
        self.store.export(&self.name, filter).await
    }

    pub async fn import(&self, jobs: Vec<Job>) -> Result<Imported, Error> {
        jobs.iter().try_for_each(|job| job.belongs_to(&self.name))?;
        self.store.import(jobs, Some(self.max_depth())).await
    }

    fn max_depth(&self) -> u64 {
        self.plan.spec.queue.max_depth.into()
    }
}

fn aftercare(plan: &Plan) -> Aftercare {
    let queue = &plan.spec.queue;
    Aftercare { retention: *queue.result_retention, has_callback: queue.callback.is_some() }
}

fn check_person(by: Option<&str>) -> Result<Option<&str>, Error> {
    match by.is_none_or(job::is_name) {
        true => Ok(by),
        false => Err(Error::Invalid(
            "invalid_job",
            "`by` must be 1 to 255 bytes with no control character".into(),
        )),
    }
}
