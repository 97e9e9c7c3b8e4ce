//! A whole route: its providers, its level, and what has been said about them.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{
    ProviderId, ProviderSettings, ProviderState, RouteTotals, Transition, Turn,
    announce::{Mention, Told},
    fleet::Follower,
    loops::Loops,
    reporting::Reporting,
    sla::Ledger,
};
use crate::api::{
    ChecksStatus, DependencyStatus, Drill, DrillStatus, EventReason, FallbackStatus, Health,
    HistoryEntry, Level, Limits, LlmRouteStatus, LoopGuard, Mode, OnFailure, ProblemStatus,
    ProviderStatus, QueueStatus, Sla, SlaStatus,
};

#[derive(Clone, Debug, Default)]
pub struct RouteSettings {
    pub providers: Vec<Arc<ProviderSettings>>,
    pub mode: Mode,
    /// Where the mode comes from, for messages.
    pub mode_source: &'static str,
    pub manual_threshold: u64,
    pub has_external_depth: bool,
    /// Each dependency's name, and whether it is critical.
    pub dependencies: Vec<(String, bool)>,
    pub loop_guard: Option<LoopGuard>,
    pub drill: Option<Drill>,
    pub sla: Option<Sla>,
    /// Set when the route has checks.
    pub on_check_failure: Option<OnFailure>,
}

/// What the owner of a [`RouteState`] must do after changing it.
#[derive(Debug, Default)]
pub struct Effects {
    pub transitions: Vec<Transition>,
    /// Problems that are over, whether or not a transition says so.
    pub cleared: Vec<ProblemStatus>,
    /// Publish the status.
    pub report: bool,
    /// [`RouteState::next_tick`] may have come closer.
    pub reschedule: bool,
    /// Waiting requests should look at their providers again.
    pub wake_requests: bool,
}

#[derive(Debug)]
pub struct RouteState {
    pub(super) generation: i64,
    /// Its `providers` have moved into the field beside it.
    pub(super) settings: RouteSettings,
    pub(super) providers: Vec<ProviderState>,
    /// Statuses read back after a restart, until a spec is accepted.
    pub(super) saved: Vec<ProviderStatus>,
    pub(super) level: (Level, Timestamp),
    /// The level before the last change of state, and the highest since it was last 0.
    pub(super) past_levels: (Level, Level),
    pub(super) ledger: Option<Ledger>,
    pub(super) saved_sla: Option<SlaStatus>,
    pub(super) review_at: Option<Timestamp>,
    pub(super) replicas: u32,
    /// Present while another replica leads.
    pub(super) follower: Option<Box<Follower>>,
    /// When this process began to watch the route.
    pub(super) watched_since: Timestamp,
    pub totals: RouteTotals,
    /// How often this process has announced each reason.
    pub announced: Vec<(EventReason, u64)>,
    pub(super) dependencies: Vec<DependencyStatus>,
    pub(super) queue: QueueStatus,
    pub(super) fallback: Option<FallbackStatus>,
    pub(super) drill: Option<DrillStatus>,
    /// Kept for the report on a drill that another one cut short.
    pub(super) replaced_drill: Option<DrillStatus>,
    /// Problems found outside the policy, by subject.
    pub(super) notices: BTreeMap<String, (EventReason, String)>,
    pub(super) told: Vec<Told>,
    pub(super) mentions: Vec<Mention>,
    pub(super) history: VecDeque<HistoryEntry>,
    pub(super) conditions: Vec<Condition>,
    pub(super) last_checked: Option<Timestamp>,
    pub(super) loops: Loops,
    pub(super) effects: Effects,
    pub(super) reporting: Reporting,
    pub(super) next_id: u64,
    random: fastrand::Rng,
}

impl RouteState {
    /// The subject of the notice that makes a route not Ready.
    pub const SPEC: &str = "spec";

    /// Carries on from `status`, which is empty for a new route.
    pub fn resume(status: LlmRouteStatus, turn: Turn, seed: u64, now: Timestamp) -> Self {
        Self {
            generation: -1,
            settings: RouteSettings::default(),
            providers: Vec::new(),
            saved: status.providers,
            level: (status.state.unwrap_or_default(), status.since.unwrap_or(now)),
            past_levels: (status.state.unwrap_or_default(), status.worst_state.unwrap_or_default()),
            ledger: None,
            saved_sla: status.sla,
            review_at: None,
            replicas: 1,
            follower: None,
            watched_since: now,
            totals: RouteTotals::default(),
            announced: Vec::new(),
            dependencies: status.dependencies,
            queue: status.queue,
            fallback: status.fallback,
            drill: status.drill,
            replaced_drill: None,
            notices: BTreeMap::new(),
            mentions: Vec::new(),
            told: status.problems.into_iter().map(|problem| Told::resume(problem, now)).collect(),
            history: status.history.into(),
            conditions: status.conditions,
            last_checked: status.last_checked,
            loops: Loops::default(),
            effects: Effects::default(),
            reporting: Reporting::new(turn, now),
            next_id: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn providers(&self) -> &[ProviderState] {
        &self.providers
    }

    pub fn provider(&self, id: ProviderId) -> Option<&ProviderState> {
        self.providers.iter().find(|provider| provider.id == id)
    }

    /// Whether status holds counts that a restart should carry on from.
    pub fn keeps_totals(&self) -> bool {
        let is_limited =
            |limits: Limits| limits.tokens_per_day.is_some() || limits.cost_per_day.is_some();
        self.ledger.is_some()
            || self.fallback.is_some()
            || self.running_drill().is_some()
            || self.providers.iter().any(|provider| is_limited(provider.settings.spec.limits))
    }

    pub fn level(&self) -> Level {
        self.level.0
    }

    /// Whether requests are refused even though a provider might serve them.
    pub fn is_closed_to_requests(&self) -> bool {
        self.level() == Level::Stopped || self.settings.mode == Mode::Manual
    }

    /// Changes one provider, if an edit has not removed it, and draws the consequences.
    pub fn update<T>(
        &mut self,
        id: ProviderId,
        now: Timestamp,
        change: impl FnOnce(&mut ProviderState) -> T,
    ) -> Option<T> {
        let provider = self.providers.iter_mut().find(|provider| provider.id == id)?;
        let (before, was_slow) = (provider.outline(), provider.signs.slowness.is_some());
        let result = change(provider);
        let after = provider.outline();
        // Probes alone can raise an early sign, which no request would then have looked at.
        if after.health == Health::Failing || provider.signs.slowness.is_some() != was_slow {
            self.review_soon(now);
        }
        if before == after {
            return Some(result);
        }
        let changed_state = (before.exclusion, before.breaker) != (after.exclusion, after.breaker);
        if changed_state {
            self.settle(now);
        }
        self.effects.reschedule = true;
        self.effects.wake_requests |= before.stalled != after.stalled;
        let is_first_news = before.health == Health::Unknown && after.health != before.health;
        if changed_state || is_first_news || before.spent != after.spent {
            self.report(now);
        } else if before.health != after.health {
            self.refresh_soon();
        }
        Some(result)
    }

    /// Call after a change that can bring a probe forward without changing what people see.
    pub fn reschedule(&mut self) {
        self.effects.reschedule = true;
    }

    /// `down` says why the dependency failed its checks.
    pub fn set_dependency(&mut self, name: &str, down: Option<String>, now: Timestamp) {
        let up = down.is_none();
        let status = DependencyStatus { name: name.into(), up, since: now, message: down };
        match self.dependencies.iter_mut().find(|known| known.name == name) {
            Some(known) if known.up == up => return known.message = status.message,
            Some(known) => *known = status,
            None if self.settings.dependencies.iter().any(|it| it.0 == name) => {
                self.dependencies.push(status);
            }
            None => return,
        }
        self.settle(now);
        self.report(now);
    }

    pub fn set_checks(&mut self, id: ProviderId, checks: ChecksStatus, now: Timestamp) {
        self.update(id, now, |provider| provider.checks = Some(checks));
        self.settle(now);
        self.report(now);
    }

    /// Whether the loop guard turns this body away.
    pub fn is_looping(&mut self, fingerprint: u64, now: Timestamp) -> bool {
        let Some(guard) = self.settings.loop_guard else { return false };
        let known = self.told.iter().any(|told| told.problem.reason == EventReason::LoopDetected);
        let looping = self.loops.refuses(&guard, fingerprint, now);
        self.follower.iter_mut().for_each(|follower| follower.unreported.refused_a_loop |= looping);
        if looping && !known && self.is_leader() {
            self.settle(now);
        }
        looping
    }

    pub fn count_answer(&mut self, fingerprint: u64, now: Timestamp) {
        self.loops.answered(fingerprint, now);
    }

    /// Does what is due. Returns the providers to probe, each with a slot taken for it.
    pub fn tick(&mut self, now: Timestamp) -> Vec<ProviderId> {
        let mut due = Vec::new();
        for index in 0..self.providers.len() {
            let (id, chance) = (self.providers[index].id, self.random.f64());
            if self.update(id, now, |provider| provider.tick(chance, now)) == Some(true) {
                due.push(id);
            }
        }
        if self.next_announcement(now).is_some_and(|at| at <= now) {
            self.settle(now);
        }
        if self.review_at.is_some_and(|at| at <= now) {
            self.review(now);
        }
        if self.next_refresh() <= now {
            self.refresh(now);
        }
        due
    }

    pub fn next_tick(&self, now: Timestamp) -> Timestamp {
        let providers = self.providers.iter().filter_map(|provider| provider.next_tick(now));
        providers
            .chain(self.next_announcement(now))
            .chain(self.review_at)
            .fold(self.next_refresh(), Timestamp::min)
    }

    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }
}
