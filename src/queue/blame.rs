//! The signs that a failed try was the providers' fault and not the job's.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    policy::{ProviderState, RouteState, between},
    route::{Route, Unserved},
};

/// Completes once a provider for `model` is out: the job may only be waiting for that one.
pub(super) async fn outage(route: &Route, model: &str) {
    loop {
        let changed = route.changed();
        if route.read(|state, now| has_outage(state, model, now)) {
            return;
        }
        changed.await;
    }
}

/// Whether the job suits none of the usable providers, being too large for them, say.
pub(super) fn needs_absent_provider(route: &Route, model: &str, unserved: &Unserved) -> bool {
    // The wait is that of the suitable provider that is back first. It is zero for a usable one,
    // but also for one whose trial is due.
    let must_wait = unserved.retry_after != Some(Duration::ZERO);
    route.read(|state, now| {
        let mut absent = chain(state, model).filter(|it| !it.is_usable());
        absent.any(|it| must_wait || it.retry_at(now).is_some_and(|at| at <= now))
    })
}

/// A fallback that stays broken does not count, or no job would ever be set aside.
fn has_outage(state: &RouteState, model: &str, now: Timestamp) -> bool {
    let is_long_gone = |provider: &ProviderState| {
        let status = state.status(now).providers.into_iter().find(|it| it.name == provider.name());
        let since = status.and_then(|it| it.since).unwrap_or(now);
        between(since, now) >= *provider.settings.breaker.open_too_long
    };
    let mut absent = chain(state, model).enumerate().filter(|(_, it)| !it.is_usable());
    absent.any(|(place, provider)| place == 0 || !is_long_gone(provider))
}

fn chain<'a>(state: &'a RouteState, model: &str) -> impl Iterator<Item = &'a ProviderState> {
    state.providers().iter().filter(move |provider| {
        let spec = &provider.settings.spec;
        !spec.disabled && spec.serves_model(model)
    })
}
