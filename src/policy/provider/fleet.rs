//! What replicas tell each other about one provider.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ProviderState;
use crate::{
    api::{BreakerState, Health, ProviderStatus},
    policy::{
        breaker::{Counts, Source},
        budget::Day,
    },
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderReport {
    pub name: String,
    counts: Counts,
    spend: Day,
    /// Present when the reporter has found the provider unusable.
    standing: Option<ProviderStatus>,
}

impl ProviderReport {
    pub fn unbroken_successes(&self) -> u32 {
        if self.counts.failed_requests == 0 { self.counts.requests } else { 0 }
    }
}

impl ProviderState {
    pub(in crate::policy) fn take_report(
        &mut self,
        with_standing: bool,
        now: Timestamp,
    ) -> Option<ProviderReport> {
        let (counts, spend) =
            (std::mem::take(&mut self.breaker.unreported), self.budget.take_unreported());
        let standing = (with_standing && self.trial_at().is_some()).then(|| self.status(now));
        let has_news = standing.is_some() || counts != Counts::default() || spend != Day::default();
        has_news.then(|| ProviderReport { name: self.name().into(), counts, spend, standing })
    }

    pub(in crate::policy) fn note_traffic(&mut self, now: Timestamp) {
        self.last_wanted = now;
    }

    pub(in crate::policy) fn absorb(&mut self, report: ProviderReport, now: Timestamp) {
        let ProviderReport { counts, spend, standing, .. } = report;
        self.budget.add(spend, now);
        self.share_spent = self.budget.share_spent(&self.settings.spec.limits, now);
        if self.trial_at().is_none() {
            *self.peer_window.current(now) += counts;
            self.signs.count(counts.requests, counts.failed_requests, now);
            if counts.requests > 0 && counts.failed_requests == 0 {
                self.schedule.last_proof = Some(now);
                self.last_checked = Some(now);
                self.health =
                    if self.health == Health::Unknown { Health::Healthy } else { self.health };
            }
        }
        standing.inspect(|theirs| self.adopt(theirs, now));
    }

    /// Where probes cannot tell, requests are the trials, and the leader may see none itself.
    /// Returns whether one was due.
    pub(in crate::policy) fn pass_reported_trial(&mut self, now: Timestamp) -> bool {
        let is_due = !self.probes_are_conclusive() && self.trial_at().is_some_and(|at| at <= now);
        if is_due {
            self.request_passed(false, now);
        }
        is_due
    }

    /// Takes over another replica's finding that the provider is out, unless it has passed trials
    /// here since then.
    fn adopt(&mut self, theirs: &ProviderStatus, now: Timestamp) {
        let is_out = theirs.breaker != BreakerState::Closed || theirs.held_until.is_some();
        let is_about_us = theirs.endpoint_digest == self.settings.endpoint_digest
            && theirs.secrets_digest == self.settings.secrets_digest;
        if is_out
            && is_about_us
            && self.trial_at().is_none()
            && theirs.opened_at.or(theirs.since) > Some(self.epoch)
        {
            self.resume_standing(theirs, now);
            self.epoch = now;
        }
    }

    pub(in crate::policy) fn follow(&mut self, theirs: &ProviderStatus, now: Timestamp) {
        if let Some(spend) = &theirs.spend {
            self.budget.raise_to(spend, now);
            self.share_spent = self.budget.share_spent(&self.settings.spec.limits, now);
        }
        if theirs.endpoint_digest != self.settings.endpoint_digest {
            return;
        }
        self.checks = theirs.checks.clone();
        // A follower sends no periodic probes, but must know their pace to judge a stall.
        if let Some(millis) = theirs.probe_latency_millis {
            self.stall.probes.0.get_or_insert(Duration::from_millis(millis));
        }
        if self.health == Health::Unknown && theirs.health == Health::Healthy {
            self.health = Health::Healthy;
        }
        self.adopt(theirs, now);
    }

    pub(in crate::policy) fn postpone_periodic_probe(&mut self, until: Timestamp) {
        self.schedule.postpone(until);
    }

    /// An outage whose end has been announced must not be announced again by a replica that was
    /// still in its last trials.
    pub(in crate::policy) fn take_over(&mut self, theirs: &ProviderStatus, now: Timestamp) {
        if theirs.usable && self.trial_at().is_some() && theirs.since > Some(self.standing.1) {
            (self.breaker.outage, self.hold, self.complaint) = (None, None, None);
            self.breaker.end_streak(Source::Request);
            (self.health, self.epoch) = (theirs.health, now);
        }
        if theirs.usable == self.is_usable() {
            self.standing = (theirs.usable, theirs.since.unwrap_or(now));
        }
    }
}
