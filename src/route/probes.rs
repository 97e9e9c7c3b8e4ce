//! Probes, each of which informs every route that shares its endpoint.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak, atomic::AtomicBool},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Route, clock};
use crate::{
    api::{Probe, ProbeMode, Span},
    policy::{Failure, ProviderId, Usage, between},
    provider::{Endpoint, Transports, Upstream},
};

/// A probe that left this recently answers for a new one. Less than the spacing of a burst.
const JOIN_WITHIN: Duration = Duration::from_millis(400);
/// Every member hears of every probe, and members whose trials are out of step each ask for their
/// own. So probes leave this far apart for each other member, up to [`JOIN_WITHIN`].
const SPACING_PER_MEMBER: Duration = Duration::from_millis(10);

/// When a probe was sent, and how long it took to pass.
type Outcome = (Timestamp, Result<Duration, Failure>);

pub(super) struct SharedUpstream {
    pub upstream: Upstream,
    /// It has no /responses, so those requests go to it as chat.
    pub lacks_responses: AtomicBool,
    mode: ProbeMode,
    timeout: Duration,
    audience: Mutex<Audience>,
}

#[derive(Default)]
struct Audience {
    /// Keyed by the route's address, which stays taken for as long as its `Weak` is here.
    members: HashMap<(usize, ProviderId), Weak<Route>>,
    /// When the probe that is under way left, or will leave.
    in_flight: Option<Timestamp>,
    latest: Option<Outcome>,
}

impl Audience {
    fn next_departure(&self, now: Timestamp) -> Timestamp {
        let others = self.members.len().saturating_sub(1) as u32;
        let spacing = (SPACING_PER_MEMBER * others).min(JOIN_WITHIN);
        self.latest.as_ref().map_or(now, |(sent, _)| now.max(*sent + spacing))
    }
}

/// Drops the dead entries only when the map would grow, which keeps the cost of an insert constant.
fn make_room<K: Eq + Hash, T>(map: &mut HashMap<K, Weak<T>>) {
    if map.len() == map.capacity() {
        map.retain(|_, value| value.strong_count() > 0);
        map.reserve(map.len());
    }
}

impl SharedUpstream {
    /// A newcomer starts from the latest probe, if that is fresh by its own standards.
    pub fn join(&self, route: &Arc<Route>, id: ProviderId, interval: Duration) {
        if self.mode == ProbeMode::None {
            return;
        }
        let mut audience = self.audience.lock();
        // A follower may never send the probe that would drop the routes that are gone.
        make_room(&mut audience.members);
        let is_new = audience
            .members
            .insert((Arc::as_ptr(route).addr(), id), Arc::downgrade(route))
            .is_none();
        let latest = audience
            .latest
            .clone()
            .filter(|(sent, _)| is_new && between(*sent, clock::now()) < interval);
        drop(audience);
        if let Some(outcome) = latest {
            route.observe_probe(id, &outcome);
        }
    }

    /// `asker` has taken a slot of its provider `id` for this.
    pub fn probe(self: &Arc<Self>, asker: &Arc<Route>, id: ProviderId) {
        let now = clock::now();
        let mut audience = self.audience.lock();
        if audience.in_flight.is_some_and(|other| between(other, now) < JOIN_WITHIN) {
            drop(audience);
            return asker.release_probe(id, None);
        }
        let sent = audience.next_departure(now);
        audience.in_flight = Some(sent);
        let (shared, asker) = (self.clone(), asker.clone());
        tokio::spawn(async move {
            if now < sent {
                tokio::time::sleep_until(clock::instant(sent)).await;
            }
            let result = shared.upstream.probe(shared.mode, shared.timeout).await;
            let usage: Usage = result.as_ref().copied().unwrap_or_default();
            asker.release_probe(id, Some(usage));
            shared.tell_members((sent, result.map(|_| between(sent, clock::now()))));
        });
    }

    fn tell_members(self: &Arc<Self>, outcome: Outcome) {
        let still_member = |route: &Arc<Route>, id| {
            let upstream = route.plan().and_then(|plan| plan.link(id)?.upstream.clone());
            upstream.is_some_and(|upstream| Arc::ptr_eq(&upstream, self))
        };
        let mut members = Vec::new();
        let mut audience = self.audience.lock();
        audience.in_flight.take_if(|sent| *sent == outcome.0);
        audience.latest = Some(outcome.clone());
        audience.members.retain(|&(_, id), route| {
            let member = route.upgrade().filter(|route| still_member(route, id));
            member.map(|route| members.push((route, id))).is_some()
        });
        drop(audience);
        for (route, id) in members {
            route.observe_probe(id, &outcome);
        }
    }
}

impl Route {
    fn observe_probe(self: &Arc<Self>, id: ProviderId, (sent, result): &Outcome) {
        self.with(|state, now| {
            state.update(id, now, |provider| {
                provider.observe_probe(*sent, result.as_ref().copied(), now)
            });
            state.reschedule();
        });
    }

    pub(super) fn release_probe(self: &Arc<Self>, id: ProviderId, usage: Option<Usage>) {
        self.with_provider(id, |provider, now| provider.release_probe(usage, now));
    }
}

/// Probes are shared only within a namespace, so that none learns of another's keys.
type ShareKey = (String, Endpoint, ProbeMode, Span);

#[derive(Default)]
pub(super) struct Upstreams {
    pub transports: Transports,
    shared: Mutex<HashMap<ShareKey, Weak<SharedUpstream>>>,
}

impl Upstreams {
    pub fn get(
        &self,
        namespace: &str,
        endpoint: Endpoint,
        probe: &Probe,
    ) -> Result<Arc<SharedUpstream>, Failure> {
        let key = (namespace.to_owned(), endpoint, probe.mode, probe.timeout);
        let mut shared = self.shared.lock();
        if let Some(upstream) = shared.get(&key).and_then(Weak::upgrade) {
            return Ok(upstream);
        }
        let upstream = Arc::new(SharedUpstream {
            upstream: Upstream::new(key.1.clone(), &self.transports)?,
            lacks_responses: false.into(),
            mode: probe.mode,
            timeout: *probe.timeout,
            audience: Mutex::default(),
        });
        make_room(&mut shared);
        shared.insert(key, Arc::downgrade(&upstream));
        Ok(upstream)
    }
}
