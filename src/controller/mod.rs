//! Kubernetes: watches feed the live routes, and what those say goes back as status and Events.

mod agenda;
mod client_secret;
mod election;
mod event;
mod pen;
mod publisher;
mod reporter;
mod sync;
mod watch;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use kube::{Client, Config};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::{election::Election, pen::Pen, publisher::Publisher, reporter::Reporter};
use crate::{
    admin::fleet::Fleet,
    route::{Routes, Update},
};

/// kube sets no limit of its own, and a write that hangs would hold its route's later ones.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

const SUCCESSOR_POLL: Duration = Duration::from_millis(200);

pub struct Options {
    /// Watches this namespace alone.
    pub namespace: Option<String>,
    /// Where clients reach the gateway. Without one, no client keys are generated.
    pub gateway_url: Option<String>,
    /// Names this process in Events and in the Lease.
    pub instance: String,
    /// Where other replicas reach this one.
    pub admin_url: String,
}

async fn connect() -> anyhow::Result<Client> {
    let mut config = Config::infer()
        .await
        .context("no cluster is configured: set KUBECONFIG, or use `run -f FILE`")?;
    // Its retries last minutes; ours know what is still worth writing.
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}

/// Returns the controller's work, which ends after `drained`, once what is unwritten has been written.
pub async fn start(
    options: Options,
    routes: Arc<Routes>,
    fleet: Arc<Fleet>,
    updates: mpsc::UnboundedReceiver<Update>,
    [draining, drained]: [CancellationToken; 2],
) -> anyhow::Result<impl Future<Output = ()>> {
    routes.set_leader(false);
    let client = connect().await?;
    let home = options.namespace.as_deref().unwrap_or(client.default_namespace());
    let mut election = Election::new(
        client.clone(),
        home,
        &options.instance,
        options.admin_url.clone(),
        fleet.clone(),
        routes.clone(),
    );
    let pen = Pen { client, tenure: election.tenure() };
    let publisher = Publisher::new(pen.clone(), options.instance.clone());
    let reporter =
        Reporter::new(fleet.clone(), routes.clone(), routes.http_client()?, election.tenure());
    let sync = sync::Sync::new(pen, options, routes.clone());
    Ok(async move {
        let retiring = CancellationToken::new();
        // A leader with nobody to hand over to stays on while it drains.
        let choose_the_moment = async {
            draining.cancelled().await;
            while routes.is_leader() && fleet.followers() == 0 && !drained.is_cancelled() {
                drained.run_until_cancelled(tokio::time::sleep(SUCCESSOR_POLL)).await;
            }
            retiring.cancel();
        };
        let take_part = async {
            tokio::select! {
                _ = futures::future::join(publisher.run(updates, &routes, &retiring, &drained), choose_the_moment) => {}
                () = election.keep(true) => {}
            }
            election.resign().await;
            drained.run_until_cancelled(election.keep(false)).await;
        };
        // In one task, so that no route is added while the role or the replica count changes.
        tokio::join!(drained.run_until_cancelled(sync.run()), take_part, reporter.run(&drained));
    })
}

#[derive(Debug, thiserror::Error)]
enum WriteError {
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("the API server answered {}: {}", .0.code, .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("{0}")]
    Failed(kube::Error),
}

impl WriteError {
    fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }
}

async fn write<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, WriteError> {
    tokio::time::timeout(WRITE_TIMEOUT, request).await.map_err(|_| WriteError::Timeout)?.map_err(
        |error| match error {
            kube::Error::Api(status) => WriteError::Refused(status),
            error => WriteError::Failed(error),
        },
    )
}
