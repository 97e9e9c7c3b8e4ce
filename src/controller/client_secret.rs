//! The Secret `<route>-llmroute`, which points an application at its route.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::Method;
use k8s_openapi::{
    ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use tokio::{sync::Semaphore, task::JoinSet, time::Instant};

use super::{WriteError, pen::Pen};
use crate::{
    api::{EventReason, Holder, LlmRoute, LlmRouteStatus, RouteKey, SECRET_LABEL},
    route::{Definition, GeneratedKeys, Routes, Vault, clock},
};

/// Time for the watch to bring a write's result, and for the garbage collector to remove the Secret
/// of an earlier route of the same name.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(10);
const CONFLICTS_TO_CONFIRM: u32 = 2;
const PARALLEL_WRITES: usize = 8;

#[derive(Default)]
struct Progress {
    in_flight: bool,
    conflicts: u32,
    not_before: Option<Instant>,
}

enum Wake {
    Written(Result<(), WriteError>),
    PauseEnded,
}

/// Keeps each route's Secret as it should be.
pub struct ClientSecrets {
    pen: Pen,
    /// Without one, no keys are generated.
    gateway_url: Option<String>,
    routes: Arc<Routes>,
    progress: HashMap<RouteKey, Progress>,
    wakes: JoinSet<(RouteKey, Wake)>,
    writers: Arc<Semaphore>,
}

impl ClientSecrets {
    pub fn new(pen: Pen, gateway_url: Option<String>, routes: Arc<Routes>) -> Self {
        let (progress, wakes) = Default::default();
        let writers = Arc::new(Semaphore::new(PARALLEL_WRITES));
        Self { pen, gateway_url, routes, progress, wakes, writers }
    }

    /// A conflict that `status` shows still stands, so a restart does not announce it again.
    pub fn add_route(&mut self, route: RouteKey, status: &LlmRouteStatus) {
        let had_conflict =
            status.problems.iter().any(|it| it.reason == EventReason::SecretConflict);
        let conflicts = if had_conflict { CONFLICTS_TO_CONFIRM } else { 0 };
        self.progress.insert(route, Progress { conflicts, ..Progress::default() });
    }

    pub fn remove_route(&mut self, route: &RouteKey) {
        self.progress.remove(route);
    }

    /// A change to the route's own Secret ends the pause after a write.
    pub fn secret_changed(&mut self, route: &RouteKey, secret: &RouteKey) {
        if secret.name == GeneratedKeys::secret_name(&route.name)
            && let Some(progress) = self.progress.get_mut(route)
        {
            progress.not_before = None;
        }
    }

    /// Reads the generated keys into `definition`, and starts a write if their Secret is not as it
    /// should be.
    pub fn keep(&mut self, route: &RouteKey, definition: &mut Definition, vault: &Vault) {
        let (Some(gateway_url), Some(progress)) = (&self.gateway_url, self.progress.get_mut(route))
        else {
            return;
        };
        let name = GeneratedKeys::secret_name(&route.name);
        let stored = vault.get(Holder::Secret, &route.namespace, &name);
        let ours = stored.filter(|stored| stored.owner.as_ref() == Some(&definition.uid));
        definition.generated_keys = ours.and_then(|stored| GeneratedKeys::read(&stored.data));
        if ours.is_some() || !definition.wants_generated_keys() {
            progress.conflicts = 0;
        }
        definition.has_secret_conflict = progress.conflicts >= CONFLICTS_TO_CONFIRM;
        if !self.routes.is_leader()
            || !definition.wants_generated_keys()
            || progress.in_flight
            || progress.not_before.is_some_and(|at| Instant::now() < at)
        {
            return;
        }
        let data = definition.wanted_keys(clock::now()).variables(gateway_url, route);
        if ours.is_some_and(|stored| stored.data == data) {
            return;
        }
        progress.in_flight = true;
        let secret = object(route, &definition.uid, data, ours.map(|it| it.version.clone()));
        let (pen, writers, route) = (self.pen.clone(), self.writers.clone(), route.clone());
        self.wakes.spawn(async move {
            let _turn = writers.acquire().await;
            // Boxed, so that the thousands that wait their turn at start stay small.
            (route, Wake::Written(Box::pin(save(pen, secret)).await))
        });
    }

    /// The next route for which to call [`Self::keep`] again, or `None` if nothing is under way.
    pub async fn next_due(&mut self) -> Option<RouteKey> {
        let (route, wake) = self.wakes.join_next().await?.expect("writing does not panic");
        if let Wake::Written(result) = wake {
            self.pause_after(&route, result);
        }
        Some(route)
    }

    fn pause_after(&mut self, route: &RouteKey, result: Result<(), WriteError>) {
        let Some(progress) = self.progress.get_mut(route) else { return };
        let pause = match result {
            Ok(()) => SETTLING_TIME,
            Err(error) if error.code() == Some(409) => {
                progress.conflicts = progress.conflicts.saturating_add(1);
                if progress.conflicts < CONFLICTS_TO_CONFIRM { SETTLING_TIME } else { RETRY_AFTER }
            }
            Err(error) => {
                tracing::warn!(%route, %error, "cannot write the client Secret; retrying");
                RETRY_AFTER
            }
        };
        let (route, until) = (route.clone(), Instant::now() + pause);
        (progress.in_flight, progress.not_before) = (false, Some(until));
        self.wakes.spawn(async move {
            tokio::time::sleep_until(until).await;
            (route, Wake::PauseEnded)
        });
    }
}

/// `version` is that of the route's own existing Secret, if there is one.
fn object(
    route: &RouteKey,
    uid: &str,
    data: BTreeMap<String, Bytes>,
    version: Option<String>,
) -> Secret {
    let owner = OwnerReference {
        api_version: LlmRoute::api_version(&()).into(),
        kind: LlmRoute::kind(&()).into(),
        name: route.name.clone(),
        uid: uid.into(),
        controller: Some(true),
        // Setting it would take a permission on finalizers.
        block_owner_deletion: None,
    };
    let labels = [(SECRET_LABEL, "true"), ("app.kubernetes.io/managed-by", "llmroute")];
    Secret {
        metadata: ObjectMeta {
            name: Some(GeneratedKeys::secret_name(&route.name)),
            namespace: Some(route.namespace.clone()),
            labels: Some(labels.map(|(name, value)| (name.into(), value.into())).into()),
            owner_references: Some(vec![owner]),
            resource_version: version,
            ..ObjectMeta::default()
        },
        data: Some(
            data.into_iter().map(|(name, value)| (name, ByteString(value.into()))).collect(),
        ),
        ..Secret::default()
    }
}

/// Never an apply, which would overwrite and adopt a user's Secret of the same name.
async fn save(mut pen: Pen, secret: Secret) -> Result<(), WriteError> {
    let all = Secret::url_path(&(), secret.metadata.namespace.as_deref());
    let (method, path) = match secret.metadata.resource_version {
        Some(_) => (Method::PUT, format!("{all}/{}", secret.name_any())),
        None => (Method::POST, all),
    };
    pen.send(method, path, "application/json", &secret).await
}
