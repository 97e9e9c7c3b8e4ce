//! What the client is told when no provider answers.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, StatusCode};
use jiff::Timestamp;

use super::Walk;
use crate::{
    api::{Health, Level, LlmRouteSpec, Span},
    policy::{Cause, Class, ProviderState, Refusal, RouteState, between},
    protocol::{Api, ApiError},
    provider::{CallError, Rejection},
    route::plan::Link,
};

/// When nothing says how long the trouble will last.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(5);

pub struct Unserved {
    pub error: ApiError,
    /// A provider's own error body, to send in place of `error`'s.
    pub verbatim: Option<Bytes>,
    pub provider: Option<HeaderValue>,
    pub attempts: u32,
    /// Set when the same request may succeed later.
    pub retry_after: Option<Duration>,
    /// A provider was passed over because we had no memory to rewrite the request for it.
    pub lacked_room: bool,
    /// The route was edited under the request, so its new chain deserves a try.
    pub(super) saw_edit: bool,
    /// The client's own deadline ran out, which is no failure of the route.
    pub(super) is_clients_choice: bool,
}

impl From<ApiError> for Box<Unserved> {
    fn from(error: ApiError) -> Self {
        Box::new(Unserved {
            error,
            verbatim: None,
            provider: None,
            attempts: 0,
            retry_after: None,
            lacked_room: false,
            saw_edit: false,
            is_clients_choice: false,
        })
    }
}

impl Unserved {
    pub fn for_now(error: ApiError, retry_after: Duration) -> Box<Self> {
        Box::new(Self { retry_after: Some(retry_after), ..*Box::from(error) })
    }

    pub(super) fn closed(state: &RouteState, now: Timestamp) -> Box<Self> {
        let code = if state.level() == Level::Stopped { "route_stopped" } else { "manual_mode" };
        let message =
            format!("The route takes no requests. {}", state.headline(now).unwrap_or_default());
        Self::for_now(
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, code, message),
            DEFAULT_RETRY_AFTER,
        )
    }

    pub(super) fn looping(spec: &LlmRouteSpec) -> Box<Self> {
        let guard = spec.loop_guard.unwrap_or_default();
        let message = format!(
            "This very request has been answered {} times in {}, which looks like a loop.",
            guard.max_repeats, guard.window
        );
        Self::for_now(
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, "loop_detected", message),
            *guard.window,
        )
    }

    pub(super) fn unknown_model(model: &str, spec: &LlmRouteSpec) -> Box<Self> {
        let message = format!(
            "The route does not serve the model {:?}. It serves: {}.",
            format!("{model:.100}"),
            spec.model_names().join(", ")
        );
        ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message).into()
    }

    pub(super) fn unspoken(api: Api) -> Box<Self> {
        let hint = if api == Api::Embeddings { " Set embeddingModel on one." } else { "" };
        ApiError::bad_request(
            "unsupported_endpoint",
            format!("No provider of the route serves {}.{hint}", api.path()),
        )
        .into()
    }

    /// The provider's refusal is the answer.
    pub(super) fn rejected(link: &Link, rejection: Rejection, attempts: u32) -> Box<Self> {
        let status = Some(rejection.status)
            .filter(StatusCode::is_client_error)
            .unwrap_or(StatusCode::BAD_GATEWAY);
        let message =
            format!("{} refused the request: {}.", link.settings.spec.name, rejection.failure);
        let error = match rejection.failure.cause {
            Cause::Unsupported => ApiError::bad_request("unsupported_feature", message),
            Cause::TooLarge => ApiError::new(status, "context_length_exceeded", message),
            Cause::BadRequest if !status.is_client_error() => {
                ApiError::bad_request("invalid_request", message)
            }
            _ => ApiError::new(status, "provider_refused", message),
        };
        Box::new(Self {
            verbatim: rejection.body,
            provider: Some(link.name.clone()),
            attempts,
            ..*Box::from(error)
        })
    }
}

/// The latest thing that stood between the request and one provider.
pub(super) struct Setback<'a> {
    link: &'a Link,
    trouble: Trouble,
}

pub(super) enum Trouble {
    Failed(CallError),
    Refused(Refusal),
    /// An edit removed or replaced the provider.
    Edited,
}

impl Trouble {
    fn describe(&self, provider: Option<&ProviderState>, now: Timestamp) -> String {
        match (self, provider) {
            (Self::Failed(error), _) => error.0.failure.to_string(),
            (Self::Refused(Refusal::Out), Some(provider)) => provider.trouble(now),
            (Self::Refused(Refusal::PausedUntil(_)), _) => "it is at its rate limit".into(),
            (Self::Refused(Refusal::Busy), _) => "all its slots are taken".into(),
            (Self::Edited | Self::Refused(Refusal::Out), _) => "it left the route".into(),
        }
    }

    fn is_a_limit(&self, provider: Option<&ProviderState>) -> bool {
        match self {
            Self::Failed(error) => error.0.failure.class() == Class::RateLimit,
            Self::Refused(Refusal::Out) => provider
                .is_some_and(|it| matches!(it.health(), Health::RateLimited | Health::OverBudget)),
            Self::Refused(_) => true,
            Self::Edited => false,
        }
    }

    fn is_unsuited(&self) -> bool {
        self.cause().is_some_and(|cause| cause.class() == Class::Unsuited && !cause.is_our_memory())
    }

    fn cause(&self) -> Option<Cause> {
        if let Self::Failed(error) = self { Some(error.0.failure.cause) } else { None }
    }
}

impl<'a> Walk<'a> {
    pub(super) fn note(&mut self, link: &'a Link, trouble: Trouble) {
        match self.setbacks.iter_mut().find(|setback| setback.link.id == link.id) {
            // What a call ran into says more than the refusal that followed from it.
            Some(Setback { trouble: Trouble::Failed(_), .. })
                if matches!(trouble, Trouble::Refused(_)) => {}
            Some(setback) => setback.trouble = trouble,
            None if link.settings.spec.disabled => {}
            None => self.setbacks.push(Setback { link, trouble }),
        }
    }

    pub(super) fn out_of_time(&mut self, now: Timestamp) -> Box<Unserved> {
        let allowed = between(self.errand.began, self.deadline);
        for mut flight in std::mem::take(&mut self.flights) {
            // A provider that was left only scraps of the time is not to blame.
            if !self.client_set_deadline
                && !flight.ticket.has_started()
                && flight.waited(now) >= allowed / 4
            {
                let failure = flight.give_up(&self.call.request, now);
                self.note(flight.turn.link, Trouble::Failed(failure.into()));
            }
        }
        let headline =
            format!("No answer started within the deadline of {}.", Span::rounded(allowed));
        let mut unserved = self.explain(&headline);
        unserved.is_clients_choice = self.client_set_deadline;
        (unserved.error.status, unserved.error.code, unserved.saw_edit) =
            (StatusCode::GATEWAY_TIMEOUT, "deadline_exceeded", false);
        unserved
    }

    pub(super) fn exhausted(&mut self) -> Box<Unserved> {
        if self.setbacks.iter().all(|setback| setback.trouble.is_unsuited())
            && let Some(Setback { link, trouble: Trouble::Failed(error) }) =
                self.setbacks.drain(..).next()
        {
            return Unserved::rejected(link, *error.0, self.attempts);
        }
        let mut unserved = self.explain("No provider could answer.");
        if self.causes().any(Cause::is_our_memory) {
            unserved.error.code = "gateway_busy";
            unserved.error.status = StatusCode::SERVICE_UNAVAILABLE;
        }
        unserved
    }

    fn causes(&self) -> impl Iterator<Item = Cause> {
        self.setbacks.iter().filter_map(|setback| setback.trouble.cause())
    }

    fn explain(&self, headline: &str) -> Box<Unserved> {
        self.route.read(|state, now| {
            let setbacks =
                || self.setbacks.iter().map(|setback| (setback, state.provider(setback.link.id)));
            let mut message = headline.to_owned();
            for (Setback { link, trouble }, provider) in setbacks() {
                message +=
                    &format!(" {}: {}.", link.settings.spec.name, trouble.describe(provider, now));
            }
            let all_limits = !self.setbacks.is_empty()
                && setbacks().all(|(it, provider)| it.trouble.is_a_limit(provider));
            let error = match all_limits {
                true => ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", message),
                false => {
                    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "providers_unavailable", message)
                }
            };
            let hopeful = setbacks()
                .filter(|(it, _)| !it.trouble.is_unsuited())
                .filter_map(|(_, provider)| provider);
            let soonest =
                hopeful.filter_map(|it| it.retry_at(now).or(it.is_usable().then_some(now))).min();
            let mut unserved = Unserved::for_now(
                error,
                soonest.map_or(DEFAULT_RETRY_AFTER, |at| between(now, at)),
            );
            unserved.attempts = self.attempts;
            unserved.lacked_room = self.causes().any(|cause| cause == Cause::NoRoomForRequest);
            unserved.saw_edit = self
                .plan
                .links
                .iter()
                .map(|link| &link.settings)
                .ne(state.providers().iter().map(|it| &it.settings));
            unserved
        })
    }
}
