//! One route on several replicas. Each decides for itself; the leader also adds up and announces.
//!
//! A follower hands the leader what it has counted since its last report, and reads the rest from
//! status. Bad news is adopted in both directions, but each replica runs its own trials.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{RouteState, announce::Told, histogram::Histogram, provider::ProviderReport};
use crate::api::{EventReason, FallbackStatus, LlmRouteStatus};

const MAX_UNREPORTED_MENTIONS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RouteReport {
    pub(super) traffic: FallbackStatus,
    pub(super) waits: Histogram,
    mentions: Vec<(EventReason, String)>,
    pub(super) refused_a_loop: bool,
    providers: Vec<ProviderReport>,
}

#[derive(Debug)]
pub(super) struct Follower {
    pub unreported: RouteReport,
    /// A provider's standing has changed since the last report.
    pub has_news: bool,
    /// What the leader last wrote, from which this replica would carry on.
    pub published: LlmRouteStatus,
}

impl Follower {
    pub fn mention(&mut self, reason: EventReason, message: String) {
        if self.unreported.mentions.len() < MAX_UNREPORTED_MENTIONS {
            self.unreported.mentions.push((reason, message));
        }
    }
}

impl RouteState {
    pub fn is_leader(&self) -> bool {
        self.follower.is_none()
    }

    /// Limits are shared out among this many.
    pub fn set_replicas(&mut self, replicas: u32, now: Timestamp) {
        let warning = self.sla_warning();
        self.replicas = replicas.max(1);
        self.settle_if_configured(now);
        if warning != self.sla_warning() {
            self.report(now);
        }
    }

    /// Stops announcing. `published` is the status as others know it.
    pub fn step_down(&mut self, published: LlmRouteStatus, now: Timestamp) {
        self.follower = Some(Box::new(Follower {
            unreported: RouteReport::default(),
            has_news: true,
            published,
        }));
        (self.ledger, self.review_at) = (None, None);
        self.mentions.clear();
        self.providers.iter_mut().for_each(|provider| drop(provider.take_report(false, now)));
        self.settle_if_configured(now);
    }

    fn settle_if_configured(&mut self, now: Timestamp) {
        if self.generation != -1 {
            self.settle(now);
        }
    }

    /// Takes in a status that the leader has written.
    pub fn follow(&mut self, status: LlmRouteStatus, now: Timestamp) {
        if self.is_leader() {
            return;
        }
        for provider in &mut self.providers {
            if let Some(theirs) = status.providers.iter().find(|it| it.name == provider.name()) {
                provider.follow(theirs, now);
            }
        }
        // A drill that the leader has called off is over here too.
        if let Some(drill) = status.drill.as_ref().filter(|it| {
            it.ended_at.is_some() && self.running_drill().is_none_or(|own| own.until == it.until)
        }) {
            self.drill = Some(drill.clone());
        }
        if let Some(follower) = &mut self.follower {
            follower.published = status;
        }
        self.settle(now);
    }

    /// Carries on from the last published status, so only what has changed since is announced.
    pub fn take_over(&mut self, now: Timestamp) {
        let Some(follower) = self.follower.take() else { return };
        let Follower { unreported, published, .. } = *follower;
        let first_probe = now + self.turn().wait_at_take_over();
        for provider in &mut self.providers {
            provider.postpone_periodic_probe(first_probe);
            if let Some(theirs) = published.providers.iter().find(|it| it.name == provider.name()) {
                provider.take_over(theirs, now);
            }
        }
        let level = published.state.unwrap_or_default();
        self.level = (level, published.since.unwrap_or(now));
        self.past_levels = (level, published.worst_state.unwrap_or_default());
        self.told =
            published.problems.into_iter().map(|problem| Told::resume(problem, now)).collect();
        (self.history, self.conditions) = (published.history.into(), published.conditions);
        (self.fallback, self.drill, self.saved_sla) =
            (published.fallback, published.drill, published.sla);
        self.last_checked = published.last_checked;
        if !self.providers.is_empty() {
            self.configure_ledger(now);
        }
        self.settle(now);
        self.absorb(unreported, now);
        if published.observed_generation == self.generation {
            self.refresh(now)
        } else {
            self.report(now)
        }
    }

    /// What the leader has not heard yet. A new leader needs `all_standings`, news or not.
    pub fn take_report(&mut self, all_standings: bool, now: Timestamp) -> Option<RouteReport> {
        let follower = self.follower.as_mut()?;
        let with_standing = std::mem::take(&mut follower.has_news) || all_standings;
        let providers = self
            .providers
            .iter_mut()
            .filter_map(|provider| provider.take_report(with_standing, now));
        let report = RouteReport {
            providers: providers.collect(),
            ..std::mem::take(&mut follower.unreported)
        };
        (report != RouteReport::default()).then_some(report)
    }

    pub fn absorb(&mut self, report: RouteReport, now: Timestamp) {
        let RouteReport { traffic, waits, mentions, refused_a_loop, providers } = report;
        if let Some(ledger) = &mut self.ledger {
            ledger.count(traffic.requests, traffic.failed_requests, now);
            ledger.waits().add(&waits);
        }
        self.add_to_stretches(&traffic);
        if traffic.requests > 0 {
            self.providers.iter_mut().for_each(|provider| provider.note_traffic(now));
            self.reschedule();
        }
        for theirs in providers {
            if let Some(id) =
                self.providers.iter().find(|it| it.name() == theirs.name).map(|it| it.id)
            {
                // One at a time, so that each state of the breaker is announced.
                for _ in 0..theirs.unbroken_successes() {
                    if self.update(id, now, |it| it.pass_reported_trial(now)) != Some(true) {
                        break;
                    }
                }
                self.update(id, now, |provider| provider.absorb(theirs, now));
            }
        }
        for (reason, message) in mentions {
            self.mention(reason, message, now);
        }
        if refused_a_loop {
            self.loops.last_refusal = Some(now);
        }
        self.review_soon(now);
    }
}
