//! Keeps the live routes in step with the cluster's routes, Secrets and ConfigMaps.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use kube::Client;
use tokio::{task::JoinSet, time::Instant};

use super::{
    Options,
    client_secret::ClientSecrets,
    pen::Pen,
    watch::{self, Change, RawRoute},
};
use crate::{
    api::{Holder, LlmRouteSpec, LlmRouteStatus, RouteKey},
    route::{Definition, GeneratedKeys, Routes, Stored, Vault},
};

/// A route and its Secret arrive on different watches, in any order. So does the Secret that
/// `kubectl replace --force` deletes and creates. Neither is an outage.
const MISSING_SECRET_GRACE: Duration = Duration::from_secs(2);

struct Observed {
    definition: Definition,
    /// The names that its spec in force refers to, which is the last valid one.
    uses: HashSet<RouteKey>,
    /// What a restart resumes from; taken when the route goes live.
    saved_status: Option<LlmRouteStatus>,
    /// Since when a Secret that it needs has been missing.
    missing_since: Option<Instant>,
}

pub struct Sync {
    client: Client,
    namespace: Option<String>,
    routes: Arc<Routes>,
    vault: Vault,
    observed: HashMap<RouteKey, Observed>,
    /// The routes that use the Secrets and ConfigMaps of each name.
    users: HashMap<RouteKey, HashSet<RouteKey>>,
    /// What each listing under way has not yet shown. `None` stands for routes.
    unlisted: HashMap<Option<Holder>, HashSet<RouteKey>>,
    /// The routes whose grace for a missing Secret runs.
    graces: JoinSet<RouteKey>,
    client_secrets: ClientSecrets,
}

impl Sync {
    pub fn new(pen: Pen, options: Options, routes: Arc<Routes>) -> Self {
        let (vault, observed, users, unlisted, graces) = Default::default();
        let (client, namespace) = (pen.client.clone(), options.namespace);
        let client_secrets = ClientSecrets::new(pen, options.gateway_url, routes.clone());
        Self { client, namespace, routes, vault, observed, users, unlisted, graces, client_secrets }
    }

    pub async fn run(mut self) {
        let mut leadership = self.routes.leadership();
        let (client, namespace) = (&self.client, self.namespace.as_deref());
        let mut routes = pin!(watch::routes(client, namespace));
        let mut holders = pin!(stream::select(
            watch::secrets(client, namespace).map(|change| (Holder::Secret, change)),
            watch::config_maps(client, namespace).map(|change| (Holder::ConfigMap, change)),
        ));
        // Routes wait for their Secrets, or each would start out misconfigured.
        let mut unsynced = HashSet::from([Holder::Secret, Holder::ConfigMap]);
        loop {
            tokio::select! {
                Some((holder, change)) = holders.next() => {
                    if matches!(change, Change::ListEnds) {
                        unsynced.remove(&holder);
                    }
                    self.holder_changed(holder, change);
                }
                Some(change) = routes.next(), if unsynced.is_empty() => self.route_changed(change),
                // Only the leader writes Secrets, so a new one looks for those still missing.
                Ok(()) = leadership.changed() => {
                    for (key, observed) in &mut self.observed {
                        self.client_secrets.keep(key, &mut observed.definition, &self.vault);
                    }
                }
                Some(key) = self.client_secrets.next_due() => self.look_at_client_secret(&key),
                Some(Ok(key)) = self.graces.join_next() => self.apply(&key),
            }
        }
    }

    fn holder_changed(&mut self, holder: Holder, change: Change<Stored>) {
        match change {
            Change::ListBegins => {
                drop(self.unlisted.insert(Some(holder), self.vault.keys(holder).cloned().collect()))
            }
            Change::ListEnds => {
                for key in self.unlisted.remove(&Some(holder)).unwrap_or_default() {
                    self.holder_changed(holder, Change::Object(key, None));
                }
            }
            Change::Object(key, stored) => {
                self.unlisted.get_mut(&Some(holder)).map(|unlisted| unlisted.remove(&key));
                if self.vault.set(holder, key.clone(), stored) {
                    for user in self.users.get(&key).cloned().unwrap_or_default() {
                        self.client_secrets.secret_changed(&user, &key);
                        self.apply(&user);
                    }
                }
            }
        }
    }

    fn route_changed(&mut self, change: Change<RawRoute>) {
        match change {
            Change::ListBegins => {
                drop(self.unlisted.insert(None, self.observed.keys().cloned().collect()))
            }
            Change::ListEnds => {
                for key in self.unlisted.remove(&None).unwrap_or_default() {
                    self.route_changed(Change::Object(key, None));
                }
                if !self.routes.is_synced() {
                    tracing::info!(routes = self.observed.len(), "synced");
                    self.routes.mark_synced();
                }
            }
            Change::Object(key, None) => {
                self.forget(&key);
                self.client_secrets.remove_route(&key);
                self.routes.remove(&key);
            }
            Change::Object(key, Some(raw)) => {
                self.unlisted.get_mut(&None).map(|unlisted| unlisted.remove(&key));
                self.observe(key, raw);
            }
        }
    }

    fn forget(&mut self, key: &RouteKey) -> Option<Observed> {
        let observed = self.observed.remove(key)?;
        for name in &observed.uses {
            if self.users.get_mut(name).is_some_and(|users| users.remove(key) && users.is_empty()) {
                self.users.remove(name);
            }
        }
        Some(observed)
    }

    fn observe(&mut self, key: RouteKey, raw: RawRoute) {
        let (uid, generation) =
            (raw.metadata.uid.unwrap_or_default(), raw.metadata.generation.unwrap_or_default());
        let annotations = raw.metadata.annotations.unwrap_or_default();
        let read_status = || {
            raw.status
                .as_ref()
                .and_then(|it| serde_json::from_str(it.get()).ok())
                .unwrap_or_default()
        };
        if !self.routes.is_leader() {
            self.routes
                .get(&key.to_string())
                .filter(|route| route.uid == uid)
                .inspect(|route| route.follow(read_status()));
        }
        let known = self.observed.get(&key).map(|observed| &observed.definition);
        if known.is_some_and(|it| {
            it.uid == uid && it.generation == generation && it.annotations == annotations
        }) {
            return;
        }
        let spec = raw.spec.as_ref().map_or("{}", |spec| spec.get());
        let spec =
            LlmRouteSpec::decode(&mut serde_json::Deserializer::from_str(spec)).map(Arc::new);
        let definition = Definition {
            uid,
            generation,
            spec,
            annotations,
            generated_keys: None,
            has_secret_conflict: false,
        };
        let observed =
            match self.forget(&key).filter(|previous| previous.definition.uid == definition.uid) {
                Some(previous) if definition.spec.is_err() => Observed { definition, ..previous },
                Some(previous) => {
                    Observed { uses: used_names(&key, &definition), definition, ..previous }
                }
                None => {
                    let status: LlmRouteStatus = read_status();
                    self.client_secrets.add_route(key.clone(), &status);
                    Observed {
                        uses: used_names(&key, &definition),
                        definition,
                        saved_status: Some(status),
                        missing_since: None,
                    }
                }
            };
        for name in &observed.uses {
            self.users.entry(name.clone()).or_default().insert(key.clone());
        }
        self.observed.insert(key.clone(), observed);
        self.apply(&key);
    }

    /// New keys come by the watch, so a write can change nothing here but the conflict.
    fn look_at_client_secret(&mut self, key: &RouteKey) {
        let Some(Observed { definition, .. }) = self.observed.get_mut(key) else { return };
        let had_conflict = definition.has_secret_conflict;
        self.client_secrets.keep(key, definition, &self.vault);
        if definition.has_secret_conflict != had_conflict {
            self.apply(key);
        }
    }

    fn apply(&mut self, key: &RouteKey) {
        let Some(observed) = self.observed.get_mut(key) else { return };
        self.client_secrets.keep(key, &mut observed.definition, &self.vault);
        let is_whole = observed
            .definition
            .spec
            .as_ref()
            .ok()
            .is_none_or(|spec| self.vault.has_all(&key.namespace, spec));
        match observed.missing_since {
            _ if is_whole => observed.missing_since = None,
            // At start, every Secret that exists has been listed.
            None if !self.routes.is_synced() => {
                observed.missing_since = Instant::now().checked_sub(MISSING_SECRET_GRACE)
            }
            None => {
                observed.missing_since = Some(Instant::now());
                let key = key.clone();
                self.graces.spawn(async {
                    tokio::time::sleep(MISSING_SECRET_GRACE).await;
                    key
                });
                return;
            }
            Some(since) if since.elapsed() < MISSING_SECRET_GRACE => return,
            Some(_) => {}
        }
        let saved_status = observed.saved_status.take();
        self.routes
            .apply(key, &observed.definition, &self.vault, || saved_status.unwrap_or_default());
    }
}

/// The names of the Secrets and ConfigMaps that matter to a route, its generated one included.
fn used_names(route: &RouteKey, definition: &Definition) -> HashSet<RouteKey> {
    let references = definition.spec.iter().flat_map(|spec| spec.references());
    let names = references
        .map(|(_, reference)| reference.name.clone())
        .chain([GeneratedKeys::secret_name(&route.name)]);
    names.map(|name| RouteKey { namespace: route.namespace.clone(), name }).collect()
}
