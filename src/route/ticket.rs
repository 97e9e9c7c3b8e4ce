//! Guards that give a provider's slot, or a place in its line, back however a request ends.

use std::{pin::Pin, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::sync::{Notify, futures::OwnedNotified};

use super::{
    Route,
    plan::Link,
    trace::{AttemptSpan, Parent},
};
use crate::{
    policy::{Ending, Failure, Permit, ProviderId, RequestOutcome, Usage, Verdict, between},
    provider::Claim,
};

/// The request that a call belongs to.
#[derive(Clone, Copy)]
pub(super) struct Errand {
    pub began: Timestamp,
    pub primary: ProviderId,
    pub trace: Option<Parent>,
    pub input_tokens: u32,
    /// It costs nothing, and its success does not show that the provider can generate.
    pub is_free: bool,
    pub is_background: bool,
}

pub(super) struct Ticket {
    route: Arc<Route>,
    permit: Option<Permit>,
    errand: Errand,
    is_retry: bool,
    /// What the provider has been asked for so far, by our own estimate.
    pub estimate: Usage,
    /// How long a stream took to start, once it has.
    delay: Option<Duration>,
    pub span: Option<Box<AttemptSpan>>,
}

impl Ticket {
    pub fn new(route: &Arc<Route>, permit: Permit, errand: Errand, is_retry: bool) -> Self {
        let estimate = Usage { input: errand.input_tokens, output: 0 };
        Self {
            route: route.clone(),
            permit: Some(permit),
            errand,
            is_retry,
            estimate,
            delay: None,
            span: None,
        }
    }

    pub fn claim_for_copies(&self) -> Claim {
        Claim::for_copies(&self.route.memory)
    }

    pub fn has_started(&self) -> bool {
        self.delay.is_some()
    }

    pub fn stream_started(&mut self) {
        if let Some(permit) = &self.permit {
            self.delay = self
                .route
                .with_provider(permit.provider, |it, now| it.answer_started(permit, true, now));
        }
    }

    /// Our estimate stands in for a count that the provider left out.
    pub fn succeed(&mut self, reported: Usage) {
        let usage = Usage {
            input: if reported.input > 0 { reported.input } else { self.estimate.input },
            ..reported
        };
        if let Some(span) = self.span.take() {
            span.finish(Some(Ok(())), usage);
        }
        let Some(permit) = self.permit.take_if(|_| !self.errand.is_free) else { return };
        let (provider, Errand { began, primary, .. }) = (permit.provider, self.errand);
        let earlier_attempts = between(began, permit.sent);
        self.route.with_slot_of(provider, |state, now| {
            let mut delay = self.delay.unwrap_or_else(|| between(permit.sent, now));
            // Counted first, since this answer may be the one that ends the outage.
            if !self.errand.is_background {
                state.count_request(
                    RequestOutcome::Answered {
                        provider,
                        primary,
                        wait: earlier_attempts + delay,
                        usage,
                    },
                    now,
                );
            }
            let needs_follow_up = state.update(provider, now, |provider| {
                if self.delay.is_none() {
                    delay = provider.answer_started(&permit, false, now);
                }
                let needs_follow_up = permit.is_trial
                    || provider.settings.breaker.slow_call.is_some_and(|limit| delay > *limit);
                provider.finish(
                    permit,
                    Ending {
                        verdict: Verdict::Answered(delay),
                        usage,
                        is_retry: self.is_retry,
                        fingerprint: None,
                    },
                    now,
                );
                needs_follow_up
            });
            if needs_follow_up == Some(true) {
                state.reschedule();
            }
        });
    }

    /// Returns whether the provider's call before this one went well.
    pub fn fail(&mut self, failure: &Failure, fingerprint: u64) -> bool {
        let usage = if self.has_started() { self.estimate } else { Usage::default() };
        self.end(Verdict::Failed(failure), usage, Some(fingerprint))
    }

    /// A failure after the commit, which nothing can hide from the client.
    pub fn fail_request(&mut self, failure: &Failure, fingerprint: u64) {
        self.route.with(|state, now| state.count_request(RequestOutcome::Failed, now));
        self.fail(failure, fingerprint);
    }

    fn end(&mut self, verdict: Verdict<'_>, usage: Usage, fingerprint: Option<u64>) -> bool {
        let Some(permit) = self.permit.take() else { return false };
        if let Some(span) = self.span.take() {
            span.finish(
                if let Verdict::Failed(failure) = verdict {
                    Some(Err(failure.cause))
                } else {
                    None
                },
                usage,
            );
        }
        let ending = Ending { verdict, usage, is_retry: self.is_retry, fingerprint };
        let was_well =
            self.route.with_provider(permit.provider, |it, now| it.finish(permit, ending, now));
        self.route.reschedule();
        was_well.unwrap_or_default()
    }
}

impl Drop for Ticket {
    /// Providers bill for a call that its client has left.
    fn drop(&mut self) {
        self.end(Verdict::Cancelled, self.estimate, None);
    }
}

/// A place in a provider's waiting line.
pub(super) struct Place {
    route: Arc<Route>,
    provider: ProviderId,
    line: Arc<Notify>,
    /// Kept between waits, or the request would go to the back each time it looked around.
    call: Pin<Box<OwnedNotified>>,
}

impl Place {
    pub fn take(route: &Arc<Route>, link: &Link) -> Option<Self> {
        let joined = route.with_provider(link.id, |provider, _| provider.join_line())?;
        let call = Box::pin(link.line.clone().notified_owned());
        joined.then(|| Self {
            route: route.clone(),
            provider: link.id,
            line: link.line.clone(),
            call,
        })
    }

    pub async fn called(&mut self) {
        self.call.as_mut().await;
        self.call.set(self.line.clone().notified_owned());
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.route.with_provider(self.provider, |provider, _| provider.leave_line());
    }
}
