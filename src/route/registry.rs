//! Every live route, by name.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::{Mutex, RwLock};
use tokio::sync::{mpsc, watch};

use super::{Definition, Route, Update, Vault, clock, live::Outlets, probes::Upstreams};
use crate::{
    api::{LlmRouteStatus, RouteKey, Timeouts},
    policy::{Failure, RouteState, Turns},
    provider::Transport,
};

pub struct Routes {
    /// Keyed by `namespace/name`, which a request's path holds as it is.
    routes: RwLock<HashMap<String, Arc<Route>, ahash::RandomState>>,
    upstreams: Upstreams,
    turns: Mutex<Turns>,
    outlets: Outlets,
    is_synced: AtomicBool,
    is_leader: watch::Sender<bool>,
    replicas: AtomicU32,
}

/// What the routes say: for the cluster or the data folder that they come from, and for alerts.
pub struct Inboxes {
    pub source: mpsc::UnboundedReceiver<Update>,
    pub alerts: mpsc::UnboundedReceiver<Update>,
}

impl Routes {
    pub fn new() -> (Arc<Self>, Inboxes) {
        let ((to_source, source), (to_alerts, alerts)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let outlets = Outlets { source: to_source, alerts: to_alerts };
        let (routes, upstreams, is_synced) = Default::default();
        (
            Arc::new(Self {
                routes,
                upstreams,
                turns: Turns::new(clock::now()).into(),
                outlets,
                is_synced,
                is_leader: watch::Sender::new(true),
                replicas: 1.into(),
            }),
            Inboxes { source, alerts },
        )
    }

    pub fn get(&self, namespace_and_name: &str) -> Option<Arc<Route>> {
        self.routes.read().get(namespace_and_name).cloned()
    }

    /// For what llmroute sends by itself, under the same guards as calls to providers.
    pub fn http_client(&self) -> Result<Arc<reqwest::Client>, Failure> {
        self.upstreams.transports.client(&Transport::direct(*Timeouts::default().connect))
    }

    pub fn all(&self) -> Vec<Arc<Route>> {
        self.routes.read().values().cloned().collect()
    }

    /// Creates or updates a route. A new one carries on from `saved_status`.
    pub fn apply(
        &self,
        key: &RouteKey,
        definition: &Definition,
        vault: &Vault,
        saved_status: impl FnOnce() -> LlmRouteStatus,
    ) {
        let name = key.to_string();
        if let Some(route) = self.get(&name).filter(|route| route.uid == definition.uid) {
            return route.configure(definition, vault, &self.upstreams);
        }
        let (status, now) = (saved_status(), clock::now());
        let published = (!self.is_leader()).then(|| status.clone());
        let turn = self.turns.lock().take();
        let mut state = RouteState::resume(status, turn, fastrand::u64(..), now);
        if let Some(published) = published {
            state.step_down(published, now);
        }
        state.set_replicas(self.replicas(), now);
        let route = Route::new(key.clone(), definition.uid.clone(), state, self.outlets.clone());
        route.configure(definition, vault, &self.upstreams);
        if let Some(replaced) = self.routes.write().insert(name, route) {
            self.retire(&replaced);
        }
    }

    pub fn remove(&self, key: &RouteKey) {
        if let Some(route) = self.routes.write().remove(&key.to_string()) {
            self.retire(&route);
        }
    }

    fn retire(&self, route: &Arc<Route>) {
        route.stop();
        let turn = route.read(|state, _| state.turn());
        self.turns.lock().give_back(turn);
    }

    /// Whether this process probes on schedule and announces. Alone, it does.
    pub fn is_leader(&self) -> bool {
        *self.is_leader.borrow()
    }

    pub fn leadership(&self) -> watch::Receiver<bool> {
        self.is_leader.subscribe()
    }

    /// Like [`Self::set_replicas`], it must not run at the same time as [`Self::apply`].
    pub fn set_leader(&self, is_leader: bool) {
        if self.is_leader.send_replace(is_leader) != is_leader {
            self.all().iter().for_each(|route| route.set_leader(is_leader));
        }
    }

    pub fn replicas(&self) -> u32 {
        self.replicas.load(Relaxed)
    }

    pub fn set_replicas(&self, replicas: u32) {
        if self.replicas.swap(replicas, Relaxed) != replicas {
            tracing::info!(replicas, "sharing out the limits");
            self.all().iter().for_each(|route| route.set_replicas(replicas));
        }
    }

    /// Whether every route that existed at start has been loaded.
    pub fn is_synced(&self) -> bool {
        self.is_synced.load(Relaxed)
    }

    pub fn mark_synced(&self) {
        self.is_synced.store(true, Relaxed);
    }
}
