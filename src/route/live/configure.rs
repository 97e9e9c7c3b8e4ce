//! Putting a definition into force on a running route.

use std::sync::Arc;

use super::{Route, Update};
use crate::{
    api::{Dependency, EventReason, Level, LlmRouteSpec, Receiver},
    policy::Failure,
    provider::check_url,
    route::{
        ClientKeys, Definition, Plan, Vault,
        monitor::Monitors,
        plan::{self, Link, Notices},
        probes::Upstreams,
    },
};

impl Route {
    /// An invalid spec leaves the last valid one in force, with its Secrets kept current.
    pub(in crate::route) fn configure(
        self: &Arc<Self>,
        definition: &Definition,
        vault: &Vault,
        upstreams: &Upstreams,
    ) {
        let (namespace, previous) = (&self.key.namespace, self.plan());
        let mut notices = definition.notices(&self.key.name);
        let last_valid = || previous.as_ref().map(|plan| plan.spec.clone());
        let Some(spec) = definition.spec.clone().ok().or_else(last_valid) else {
            self.with(|state, now| state.configure(definition.generation, None, notices, now));
            return self.start_tasks(None);
        };
        let client_keys = definition.client_keys(&spec, &mut vault.reader(namespace));
        let monitors = Monitors::resolve(&spec, vault, namespace, &upstreams.transports);
        notices
            .extend(obstacles(&spec, &client_keys, &monitors, |it| address(it, vault, namespace)));

        let mut settings = definition.settings(&spec);
        // A mistake in our own settings is reported, but stops no route.
        let checkable = spec.dependencies.iter().filter(|it| monitors.obstacle(&it.name).is_none());
        settings.dependencies = checkable.map(|it| (it.name.clone(), it.critical)).collect();
        let resolve = |provider| plan::resolve(&spec, provider, vault, namespace, upstreams);
        let endpoints: Vec<_>;
        (settings.providers, endpoints) = spec.providers.iter().map(resolve).unzip();
        let secrets =
            spec.late_references().map(|it| (it.clone(), vault.line(namespace, it))).collect();

        let line_of = |id| previous.as_ref().and_then(|plan| Some(plan.link(id)?.line.clone()));
        let plan = self.with(|state, now| {
            state.configure(definition.generation, Some(settings), notices, now);
            let links = state.providers().iter().zip(endpoints).map(|(it, upstream)| {
                Link::new(it.id, it.settings.clone(), upstream, line_of(it.id).unwrap_or_default())
            });
            let client_keys = client_keys.unwrap_or_default();
            // Stored under the lock, so that the plan and the state always name the same providers.
            let plan = Arc::new(Plan { spec, client_keys, secrets, links: links.collect() });
            self.plan.store(Some(plan.clone()));
            plan
        });
        for link in &plan.links {
            if let Some(upstream) = &link.upstream {
                upstream.join(self, link.id, *link.settings.probe.interval);
            }
        }
        self.start_tasks(Some(monitors).filter(|monitors| !monitors.is_empty()));
        // A run under way is paid for, so an edit that does not concern it leaves it alone.
        if !previous.as_ref().is_some_and(|previous| has_same_checks(previous, &plan)) {
            self.restart_checks();
        }
        self.tell_of_new_plan(previous, Some(plan));
    }

    pub(super) fn tell_of_new_plan(
        self: &Arc<Self>,
        before: Option<Arc<Plan>>,
        after: Option<Arc<Plan>>,
    ) {
        let is_alerting = self.read(|state, _| state.is_leader() && state.level() != Level::Normal);
        if let Some(before) = before.filter(|_| is_alerting) {
            self.outlets.alerts.send(Update::Replanned { route: self.clone(), before, after }).ok();
        }
    }
}

fn has_same_checks(one: &Plan, other: &Plan) -> bool {
    let settings =
        |plan: &Plan| plan.links.iter().map(|it| it.settings.clone()).collect::<Vec<_>>();
    one.spec.checks == other.spec.checks && settings(one) == settings(other)
}

/// Whether alerts could be addressed to `receiver`.
fn address(receiver: &Receiver, vault: &Vault, namespace: &str) -> Result<(), Failure> {
    let credential = receiver.credential().map(|it| vault.line(namespace, it)).transpose()?;
    let (field, url) = receiver.address(credential.as_deref().unwrap_or_default());
    check_url(field, url).map(drop)
}

/// What the spec asks for and cannot have. It is told now, since the next outage is too late.
fn obstacles(
    spec: &LlmRouteSpec,
    client_keys: &Result<ClientKeys, Failure>,
    monitors: &Monitors,
    address: impl Fn(&Receiver) -> Result<(), Failure>,
) -> Notices {
    let mut notices = Notices::new();
    if let Err(why) = client_keys {
        let message = format!("The gateway accepts no client: {why}.");
        notices.insert("clientKeySecretRef".into(), (EventReason::ClientKeyMissing, message));
    }
    for Dependency { name, .. } in &spec.dependencies {
        if let Some(why) = monitors.obstacle(name) {
            let message = format!("Dependency {name} cannot be checked: {why}.");
            notices.insert(name.clone(), (EventReason::DependencyDown, message));
        }
    }
    for receiver @ Receiver { name, .. } in &spec.alerts {
        if let Err(why) = address(receiver) {
            let message = format!("No alert can reach {name}: {why}.");
            notices.insert(format!("alerts.{name}"), (EventReason::AlertUndelivered, message));
        }
    }
    notices
}
