//! While this replica follows, tells the leader what it has seen.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use super::election::Tenure;
use crate::{
    admin::{
        call::{CallError, call},
        fleet::{Fleet, REPLICA_HEADER, REPORTS_PATH, Receipt, Report, SIGNATURE_HEADER},
    },
    provider::check_url,
    route::{Route, Routes},
};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// With nothing to say, a report still keeps this replica's share of the limits.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(2);
const WARN_AFTER: Duration = Duration::from_secs(30);

/// A report with no receipt yet.
struct Pending {
    report: Report,
    /// Any other leader still needs a report with every standing.
    made_for: String,
    may_have_arrived: bool,
}

pub struct Reporter {
    fleet: Arc<Fleet>,
    routes: Arc<Routes>,
    client: Arc<reqwest::Client>,
    tenure: watch::Receiver<Tenure>,
    sequence: u64,
    pending: Option<Pending>,
    /// The leader that has heard every standing, and when it last answered.
    heard_by: (String, Instant),
}

impl Reporter {
    pub fn new(
        fleet: Arc<Fleet>,
        routes: Arc<Routes>,
        client: Arc<reqwest::Client>,
        tenure: watch::Receiver<Tenure>,
    ) -> Self {
        Self {
            fleet,
            routes,
            client,
            tenure,
            sequence: 0,
            pending: None,
            heard_by: (String::new(), Instant::now()),
        }
    }

    /// Reports once more after `stop`, for the requests that ended during the drain.
    pub async fn run(mut self, stop: &CancellationToken) {
        let mut has_warned = false;
        loop {
            let is_last = stop.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await.is_none();
            match self.report().await {
                Ok(()) => has_warned = false,
                Err(error) if !has_warned && self.heard_by.1.elapsed() > WARN_AFTER => {
                    tracing::warn!(%error, "reports do not reach the leader's admin port");
                    has_warned = true;
                }
                Err(_) => {}
            }
            if is_last {
                return;
            }
        }
    }

    async fn report(&mut self) -> Result<(), CallError> {
        let Tenure::Following { boot_id: leader, admin_url } = self.tenure.borrow().clone() else {
            // Kept through a whole term as leader, it would reach the next one as fresh news.
            self.pending.take_if(|_| self.routes.is_leader());
            self.heard_by.1 = Instant::now();
            return Ok(());
        };
        let Some(mut pending) = self.pending_for(&leader).or_else(|| self.gather(&leader)) else {
            return Ok(());
        };
        pending.report.leader = leader;
        match self.send(&admin_url, &pending.report).await {
            Ok(receipt) => {
                self.routes.set_replicas(receipt.replicas);
                self.heard_by = (pending.made_for, Instant::now());
                Ok(())
            }
            Err(error) => {
                pending.may_have_arrived |= error.is_in_doubt;
                self.pending = Some(pending);
                Err(error)
            }
        }
    }

    /// What an earlier leader may have counted is dropped: too few is better than twice.
    fn pending_for(&mut self, leader: &str) -> Option<Pending> {
        self.pending.take().filter(|it| it.report.leader == leader || !it.may_have_arrived)
    }

    fn gather(&mut self, leader: &str) -> Option<Pending> {
        let is_new_leader = self.heard_by.0 != leader;
        let take = |route: Arc<Route>| {
            let report = route.take_report(is_new_leader)?;
            Some((route.key.to_string(), route.uid.clone(), report))
        };
        let routes: Vec<_> = self.routes.all().into_iter().filter_map(take).collect();
        if routes.is_empty() && !is_new_leader && self.heard_by.1.elapsed() < LONGEST_SILENCE {
            return None;
        }
        self.sequence += 1;
        let report = Report { leader: leader.into(), sequence: self.sequence, routes };
        Some(Pending { report, made_for: leader.into(), may_have_arrived: false })
    }

    async fn send(&self, admin_url: &str, report: &Report) -> Result<Receipt, CallError> {
        let unsent = |why| CallError { why, is_in_doubt: false };
        let url = check_url("the leader's address", &format!("{admin_url}{REPORTS_PATH}"))
            .map_err(|it| unsent(it.summary))?;
        let body = serde_json::to_vec(report).map_err(|error| unsent(error.to_string()))?;
        let identity = &self.fleet.identity;
        let request = self
            .client
            .post(url)
            .header(REPLICA_HEADER, &identity.boot_id)
            .header(SIGNATURE_HEADER, identity.sign(&body));
        let receipt = call(request.body(body).timeout(TIMEOUT)).await?.bytes().await?;
        serde_json::from_slice(&receipt)
            .map_err(|error| CallError { why: error.to_string(), is_in_doubt: true })
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use http::{Request, StatusCode};
    use http_body_util::{BodyExt, Full};
    use hyper::body::Incoming;
    use parking_lot::Mutex;

    use super::*;
    use crate::server;

    /// A follower, and an admin port that plays each of its leaders.
    struct Rig {
        reporter: Reporter,
        tenure: watch::Sender<Tenure>,
        admin_url: String,
        /// The answer to give, and the sequence of the last report.
        port: Arc<Mutex<(StatusCode, Option<u64>)>>,
    }

    impl Rig {
        fn start() -> Self {
            let listener = server::bind(([127, 0, 0, 1], 0).into()).unwrap();
            let admin_url = format!("http://{}", listener.local_addr().unwrap());
            let port = Arc::new(Mutex::new((StatusCode::OK, None)));
            let shared = port.clone();
            let handle = move |request: Request<Incoming>| {
                let port = shared.clone();
                async move {
                    let body = request.collect().await.unwrap().to_bytes();
                    let mut port = port.lock();
                    port.1 = Some(serde_json::from_slice::<Report>(&body).unwrap().sequence);
                    let receipt: http::Response<Full<Bytes>> =
                        server::respond(port.0, "application/json", r#"{"replicas": 2}"#);
                    receipt
                }
            };
            tokio::spawn(server::serve(listener, None, CancellationToken::new(), handle));
            let (routes, tenure) = (Routes::new().0, watch::Sender::default());
            let (fleet, client) = (Fleet::new(routes.clone()), routes.http_client().unwrap());
            let reporter = Reporter::new(fleet, routes, client, tenure.subscribe());
            Self { reporter, tenure, admin_url, port }
        }

        /// Returns the sequence of the report that went out, if one did.
        async fn follow(&mut self, leader: &str, answer: StatusCode) -> Option<u64> {
            let admin_url = self.admin_url.clone();
            self.tenure.send_replace(Tenure::Following { boot_id: leader.into(), admin_url });
            self.reporter.routes.set_leader(false);
            self.port.lock().0 = answer;
            assert_eq!(self.reporter.report().await.is_ok(), answer.is_success());
            self.port.lock().1.take()
        }
    }

    #[tokio::test]
    async fn a_new_leader_gets_a_report_of_its_own_after_one_that_was_left_over() {
        let mut rig = Rig::start();
        assert_eq!(rig.follow("old", StatusCode::CONFLICT).await, Some(1));
        assert_eq!(rig.follow("new", StatusCode::CONFLICT).await, Some(1));
        assert_eq!(rig.follow("new", StatusCode::OK).await, Some(1));
        assert_eq!(rig.follow("new", StatusCode::OK).await, Some(2));
    }

    #[tokio::test]
    async fn a_report_from_before_a_term_as_leader_is_not_sent_after_it() {
        let mut rig = Rig::start();
        assert_eq!(rig.follow("old", StatusCode::CONFLICT).await, Some(1));
        rig.tenure.send_replace(Tenure::Leading { may_write_until: Instant::now() });
        rig.reporter.routes.set_leader(true);
        rig.reporter.report().await.unwrap();
        assert_eq!(rig.follow("new", StatusCode::OK).await, Some(2));
    }
}
