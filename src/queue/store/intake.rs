//! New jobs. All that arrive during one commit share the next.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};

use super::{
    Store,
    connection::{Database, Transaction, in_time},
    rows::Keyed,
};
use crate::queue::{Error, Job};

const MAX_GROUP_JOBS: usize = 256;
const MAX_GROUP_BYTES: usize = 4 << 20;
const MAX_LINGER: Duration = Duration::from_millis(5);

/// What a route lets in. A repeat of a stored job is answered whatever this says.
#[derive(Clone, Copy)]
pub struct Door {
    pub max_depth: u64,
    pub is_open: bool,
}

pub(super) struct Arrival {
    job: Job,
    door: Door,
    reply: oneshot::Sender<Result<Job, Error>>,
}

impl Store {
    /// Returns once the job is on disk, or returns the earlier job that has its idempotency key.
    pub async fn add(&self, job: Job, door: Door) -> Result<Job, Error> {
        let (reply, replied) = oneshot::channel();
        self.intake.send(Arrival { job, door, reply }).ok();
        let gone = |_| Err(Error::Unavailable("llmroute is stopping".into()));
        in_time(async { replied.await.unwrap_or_else(gone) }).await
    }
}

/// The jobs of one commit.
#[derive(Default)]
struct Group {
    arrivals: Vec<Arrival>,
    bytes: usize,
}

impl Group {
    fn has_room(&self) -> bool {
        self.arrivals.len() < MAX_GROUP_JOBS && self.bytes < MAX_GROUP_BYTES
    }

    /// One whose sender has given up takes no room, or they would pile up while the store hangs.
    fn push(&mut self, arrival: Arrival) {
        if !arrival.reply.is_closed() {
            self.bytes += arrival.job.size();
            self.arrivals.push(arrival);
        }
    }

    /// Also takes in those that are waiting.
    fn close(mut self, waiting: &mut mpsc::UnboundedReceiver<Arrival>) -> Vec<Arrival> {
        while self.has_room()
            && let Ok(next) = waiting.try_recv()
        {
            self.push(next);
        }
        self.arrivals.retain(|arrival| !arrival.reply.is_closed());
        self.arrivals.sort_by(|a, b| a.job.route.cmp(&b.job.route));
        self.arrivals
    }
}

pub(super) async fn run(database: Arc<Database>, mut waiting: mpsc::UnboundedReceiver<Arrival>) {
    let (mut expected, mut linger_until) = (0, Instant::now());
    while let Some(first) = waiting.recv().await {
        let mut group = Group::default();
        group.push(first);
        // Commits are what a disk has few of. Without this wait for the clients that were just
        // answered, busy ones would split into parties that take turns.
        while group.arrivals.len() < expected
            && group.has_room()
            && let Ok(Some(next)) = timeout_at(linger_until, waiting.recv()).await
        {
            group.push(next);
        }
        let transaction = database.write().await;
        let (began, arrivals) = (Instant::now(), group.close(&mut waiting).into_iter());
        let (jobs, replies): (Vec<_>, Vec<_>) =
            arrivals.map(|Arrival { job, door, reply }| ((job, door), reply)).unzip();
        let verdicts = async { admit(transaction?, jobs).await }.await;
        let verdicts = verdicts.unwrap_or_else(|error| vec![Err(error); replies.len()]);
        expected = replies.len() + waiting.len();
        linger_until = Instant::now() + began.elapsed().min(MAX_LINGER);
        for (reply, verdict) in replies.into_iter().zip(verdicts) {
            reply.send(verdict).ok();
        }
    }
}

/// What the store holds of one route, as far as a group needs to know.
struct Ledger {
    depth: u64,
    keyed: HashMap<String, Keyed>,
}

impl Ledger {
    /// Returns the earlier job if this is a repeat, and otherwise counts the job in.
    fn enter(&mut self, job: &mut Job, door: Door) -> Result<Option<Job>, Error> {
        if let Some(earlier) = job.idempotency_key.as_ref().and_then(|key| self.keyed.get(key)) {
            return earlier.repeated_by(job.fingerprint.as_deref()).map(Some);
        }
        if self.depth >= door.max_depth {
            return Err(Error::Full(door.max_depth));
        }
        if !door.is_open {
            return Err(Error::Stopped);
        }
        self.depth += 1;
        if let Some(key) = job.idempotency_key.clone() {
            self.keyed
                .insert(key, Keyed { job: receipt(job), fingerprint: job.fingerprint.clone() });
        }
        Ok(None)
    }
}

/// `jobs` are sorted by route.
async fn admit(
    mut transaction: Transaction<'_>,
    jobs: Vec<(Job, Door)>,
) -> Result<Vec<Result<Job, Error>>, Error> {
    let mut ledgers = HashMap::new();
    for same_route in jobs.chunk_by(|(a, _), (b, _)| a.route == b.route) {
        let route = &same_route[0].0.route;
        let keys: Vec<_> =
            same_route.iter().filter_map(|(job, _)| job.idempotency_key.as_deref()).collect();
        let keyed = transaction.keyed_jobs(route, &keys).await?;
        ledgers.insert(route.clone(), Ledger { depth: transaction.depth(route).await?, keyed });
    }
    let (mut admitted, mut verdicts) = (Vec::new(), Vec::new());
    for (mut job, door) in jobs {
        let ledger = ledgers.get_mut(&job.route).expect("each route has a ledger");
        match ledger.enter(&mut job, door).transpose() {
            Some(verdict) => verdicts.push(verdict),
            None => {
                verdicts.push(Ok(receipt(&mut job)));
                admitted.push(job);
            }
        }
    }
    transaction.insert(&mut admitted).await?;
    transaction.commit().await?;
    Ok(verdicts)
}

/// The job without what its sender has already.
fn receipt(job: &mut Job) -> Job {
    let request = job.request.take();
    let receipt = Job { fingerprint: None, headers: None, ..job.clone() };
    job.request = request;
    receipt
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_group_clears_away_all_the_jobs_whose_senders_have_given_up() {
        let (intake, mut waiting) = mpsc::unbounded_channel();
        let arrive = || {
            let (reply, replied) = oneshot::channel();
            let door = Door { max_depth: 1, is_open: true };
            intake.send(Arrival { job: Job::default(), door, reply }).unwrap();
            replied
        };
        (0..MAX_GROUP_JOBS * 3).for_each(|_| drop(arrive()));
        let _still_waits = arrive();
        assert_eq!((Group::default().close(&mut waiting).len(), waiting.len()), (1, 0));
    }
}
