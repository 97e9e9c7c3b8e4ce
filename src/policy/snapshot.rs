//! The snapshot of a route that status shows.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{RouteState, announce::clipped, between, fallback::summed_up, level};
use crate::api::{DrillStatus, EventReason, Level, LlmRouteStatus, QueueStatus};

struct Finding {
    kind: &'static str,
    holds: bool,
    reason: String,
    message: String,
}

fn finding(
    kind: &'static str,
    holds: bool,
    reason: impl ToString,
    message: impl Into<String>,
) -> Finding {
    Finding { kind, holds, reason: reason.to_string(), message: clipped(message.into()) }
}

impl RouteState {
    /// A follower shows its own view of the providers, and the leader's of the past.
    pub fn status(&self, now: Timestamp) -> LlmRouteStatus {
        let own = self.own_status(now);
        let Some(follower) = &self.follower else { return own };
        let LlmRouteStatus { sla, fallback, problems, conditions, history, .. } =
            follower.published.clone();
        LlmRouteStatus { sla, fallback, problems, conditions, history, ..own }
    }

    fn own_status(&self, now: Timestamp) -> LlmRouteStatus {
        let chains = level::chains(&self.providers);
        let active = level::worst(&chains).active().filter(|_| !self.is_closed_to_requests());
        let level = (!self.providers.is_empty() || !self.saved.is_empty()).then_some(self.level);
        let breakers =
            self.providers.iter().map(|it| format!("{}={}", it.name(), it.breaker.state()));
        let providers = self.providers.iter().map(|provider| provider.status(now));
        LlmRouteStatus {
            observed_generation: self.generation,
            as_of: Some(now),
            level: level.map(|(level, _)| level.number()),
            state: level.map(|(level, _)| level),
            since: level.map(|(_, since)| since),
            message: self.headline(now),
            active_provider: active.map(|provider| provider.name().into()),
            breakers: Some(breakers.collect::<Vec<_>>().join(",")).filter(|line| !line.is_empty()),
            last_checked: self
                .providers
                .iter()
                .map(|it| it.last_checked)
                .fold(self.last_checked, Option::max),
            queue: QueueStatus {
                oldest_age_seconds: self.queue.oldest.map(|oldest| between(oldest, now).as_secs()),
                ..self.queue.clone()
            },
            worst_state: (self.level() != Level::Normal).then_some(self.past_levels.1),
            sla: self
                .ledger
                .as_ref()
                .map(|ledger| ledger.status(self.sla_warning(), now))
                .or(self.saved_sla.clone()),
            fallback: self.fallback.as_ref().map(summed_up),
            drill: self
                .drill
                .clone()
                .map(|drill| DrillStatus { traffic: summed_up(&drill.traffic), ..drill }),
            providers: providers.chain(self.saved.iter().cloned()).collect(),
            dependencies: self.dependencies.clone(),
            problems: self.told.iter().map(|told| told.problem.clone()).collect(),
            conditions: self.conditions.clone(),
            history: self.history.iter().cloned().collect(),
        }
    }

    /// The gravest problem, in one line.
    pub fn headline(&self, now: Timestamp) -> Option<String> {
        self.problems(now).pop().map(|problem| clipped(problem.message))
    }

    pub(super) fn refresh_conditions(&mut self, now: Timestamp) {
        let invalid = self
            .notices
            .get(Self::SPEC)
            .filter(|notice| notice.0 == EventReason::InvalidSpec)
            .map(|(_, message)| message);
        let stalled = invalid.map(|message| finding("Stalled", true, "InvalidSpec", message));
        let findings =
            [self.ready(invalid), self.available(), self.degradation(now), self.fallback_ready()];
        let conditions = findings.into_iter().chain(stalled).map(|finding| {
            let status = if finding.holds { "True" } else { "False" };
            let unchanged =
                self.conditions.iter().find(|it| it.type_ == finding.kind && it.status == status);
            Condition {
                type_: finding.kind.into(),
                status: status.into(),
                reason: finding.reason,
                message: finding.message,
                observed_generation: Some(self.generation),
                last_transition_time: unchanged
                    .map_or(Time(now), |it| it.last_transition_time.clone()),
            }
        });
        self.conditions = conditions.collect();
    }

    fn ready(&self, invalid: Option<&String>) -> Finding {
        let unresolved =
            self.providers.iter().map(|provider| provider.settings.unresolved.as_ref());
        match (invalid, unresolved.collect::<Option<Vec<_>>>().as_deref()) {
            (Some(message), _) => finding("Ready", false, "InvalidSpec", message),
            (None, Some([first, ..])) => {
                let message =
                    format!("No provider can be called. {}: {first}.", self.providers[0].name());
                finding("Ready", false, format!("{:?}", first.cause), message)
            }
            (None, _) => finding("Ready", true, "Accepted", "The spec is in force."),
        }
    }

    fn available(&self) -> Finding {
        if self.providers.is_empty() {
            return finding("Available", false, "InvalidSpec", "No valid spec has been seen.");
        }
        let level = self.level();
        let message = format!("The route is at level {} ({level}).", level.number());
        finding("Available", level < Level::Unavailable, level.event(), message)
    }

    fn degradation(&self, now: Timestamp) -> Finding {
        match self.problems(now).pop() {
            Some(problem) => finding("Degraded", true, problem.reason, problem.message),
            None => finding("Degraded", false, "Healthy", "Nothing is wrong."),
        }
    }

    fn fallback_ready(&self) -> Finding {
        let chains = level::chains(&self.providers);
        let every_chain_has = |checks: &[Option<bool>]| {
            chains
                .iter()
                .all(|chain| chain.spares().any(|spare| checks.contains(&spare.passes_checks())))
        };
        let (holds, reason, message) = if chains.iter().any(|chain| chain.providers.len() < 2) {
            (false, "NoFallback", "Add a second provider to have a fallback.")
        } else if every_chain_has(&[Some(true)]) {
            (true, "ChecksPassed", "A second provider is usable and passes its checks.")
        } else if every_chain_has(&[Some(true), None]) {
            match self.settings.on_check_failure {
                Some(_) => (
                    false,
                    "ChecksPending",
                    "A second provider is usable; its checks have not finished.",
                ),
                None => (
                    true,
                    "Untested",
                    "A second provider is usable; add checks to test its answers.",
                ),
            }
        } else if self.providers.iter().any(|provider| provider.passes_checks() == Some(false)) {
            (false, "CheckFailed", "No provider that could take over passes its checks.")
        } else {
            (false, "FallbackUnavailable", "No other provider could take over.")
        };
        finding("FallbackReady", holds, reason, message)
    }
}
