//! Walks the chain for one request, until a provider's answer starts or none can.
//!
//! A [`Turn`] is a provider still to be tried; a [`Flight`] is a call under way. Several flights
//! mean a race. One loop with one timer drives them all, and dropping it cancels every call.

mod flight;
mod turns;
mod unserved;

use std::{
    collections::VecDeque,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use flight::{Flight, Race};
use futures::future::{OptionFuture, poll_fn};
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use turns::Turn;
pub use unserved::Unserved;
use unserved::{Setback, Trouble};

use super::{
    Plan, Relay, Route, clock,
    ticket::{Errand, Place},
    trace::Parent,
};
use crate::{
    api::Streaming,
    policy::{Class, RequestOutcome, RetryCase, between, retry_wait},
    protocol::{Api, Request, estimate_tokens},
    provider::{Answer, AnswerBody, CallError},
};

pub struct Call {
    pub request: Request,
    /// The client's headers that a provider may see.
    pub headers: HeaderMap,
    /// The client's own deadline, which counts when it is the shorter.
    pub deadline: Option<Duration>,
    /// A stored job. It leaves trials, waiting lines and the last slots to live requests, and does not
    /// count as one of them.
    pub is_background: bool,
}

pub struct Served {
    pub provider: HeaderValue,
    pub attempts: u32,
    /// The provider's headers.
    pub headers: HeaderMap,
    pub body: ServedBody,
}

pub enum ServedBody {
    Whole(Bytes),
    Relay(Box<Relay>),
}

impl Route {
    pub async fn serve(
        self: &Arc<Self>,
        mut plan: Arc<Plan>,
        call: &Call,
    ) -> Result<Served, Box<Unserved>> {
        let guarded = plan
            .spec
            .loop_guard
            .filter(|_| !call.is_background)
            .map(|_| call.request.fingerprint());
        let began = self.with(|state, now| {
            if state.is_closed_to_requests() {
                return Err(Unserved::closed(state, now));
            }
            match guarded {
                Some(body) if state.is_looping(body, now) => Err(Unserved::looping(&plan.spec)),
                _ => Ok(now),
            }
        })?;
        let mut attempts = 0;
        loop {
            let outcome = Walk::new(self, &plan, call, began, attempts)?.run().await;
            match (outcome, guarded) {
                (Err(unserved), _) => match self
                    .plan()
                    .filter(|current| unserved.saw_edit && !Arc::ptr_eq(current, &plan))
                {
                    Some(current) => (plan, attempts) = (current, unserved.attempts),
                    None => {
                        if unserved.retry_after.is_some()
                            && !unserved.is_clients_choice
                            && !call.is_background
                        {
                            self.with(|state, now| {
                                state.count_request(RequestOutcome::Failed, now)
                            });
                        }
                        return Err(unserved);
                    }
                },
                (served, Some(body)) => {
                    self.with(|state, now| state.count_answer(body, now));
                    return served;
                }
                (served, None) => return served,
            }
        }
    }
}

struct Walk<'a> {
    route: &'a Arc<Route>,
    plan: &'a Plan,
    call: &'a Call,
    deadline: Timestamp,
    /// Running out of a time that the client chose is no fault of a provider.
    client_set_deadline: bool,
    errand: Errand,
    turns: VecDeque<Turn<'a>>,
    /// Providers that were out when their turn came, and may yet return.
    skipped: Vec<Turn<'a>>,
    flights: Vec<Flight<'a>>,
    place: Option<Place>,
    attempts: u32,
    setbacks: Vec<Setback<'a>>,
}

impl<'a> Walk<'a> {
    fn new(
        route: &'a Arc<Route>,
        plan: &'a Plan,
        call: &'a Call,
        began: Timestamp,
        attempts: u32,
    ) -> Result<Self, Box<Unserved>> {
        let route_deadline = *plan.spec.timeouts.deadline;
        let shorter = call.deadline.filter(|deadline| *deadline < route_deadline);
        let turns = turns::chain(plan, &call.request)?;
        let is_free = call.request.api == Api::CountTokens;
        let input_tokens = if is_free { 0 } else { estimate_tokens(&call.request.body) };
        Ok(Self {
            route,
            plan,
            call,
            deadline: began + shorter.unwrap_or(route_deadline),
            client_set_deadline: shorter.is_some(),
            errand: Errand {
                began,
                primary: turns[0].link.id,
                trace: Parent::of(call),
                input_tokens,
                is_free,
                is_background: call.is_background,
            },
            turns,
            skipped: Vec::new(),
            flights: Vec::with_capacity(1),
            place: None,
            attempts,
            setbacks: Vec::new(),
        })
    }

    async fn run(mut self) -> Result<Served, Box<Unserved>> {
        let route = self.route;
        let mut timer = pin!(tokio::time::sleep_until(clock::instant(self.deadline)));
        loop {
            // Made before looking at the state, so that no change slips between the two.
            let changed = route.changed.notified();
            let wake_at = self.advance(clock::now())?;
            timer.as_mut().reset(clock::instant(wake_at));
            let slot = OptionFuture::from(self.place.as_mut().map(Place::called));
            let (index, result) = tokio::select! {
                biased;
                landed = poll_fn(|context| poll_flights(&mut self.flights, context)) => landed,
                () = &mut timer => continue,
                () = changed => continue,
                Some(()) = slot => continue,
            };
            match result {
                Ok(answer) => match self.land(index, answer) {
                    Some(served) => return Ok(served),
                    None => continue,
                },
                Err(error) => self.fail(index, error)?,
            }
        }
    }

    /// Ends calls that are out of time, and starts those that are due. Returns when to look again.
    fn advance(&mut self, now: Timestamp) -> Result<Timestamp, Box<Unserved>> {
        if now >= self.deadline {
            return Err(self.out_of_time(now));
        }
        while let Some((index, failure)) =
            self.flights.iter().enumerate().find_map(|(index, it)| Some((index, it.timeout(now)?)))
        {
            self.fail(index, failure.into())?;
        }
        self.recall_skipped();
        if !self.flights.is_empty() {
            let has_rival = self.has_fallback(0, now);
            for flight in &mut self.flights {
                flight.consider_race(self.route, has_rival, now);
            }
        }
        let mut wake_at = self.deadline;
        while self.flights.iter().all(|flight| flight.race.is_some()) && !self.turns.is_empty() {
            if let Some(wait_until) = self.take_turn(now) {
                wake_at = wake_at.min(wait_until);
                break;
            }
        }
        if self.flights.is_empty() && self.turns.is_empty() {
            return Err(self.exhausted());
        }
        Ok(self.flights.iter().filter_map(Flight::next_look).fold(wake_at, Timestamp::min))
    }

    /// An answer has started: its rivals are cancelled. Returns nothing while it is being buffered.
    fn land(&mut self, index: usize, answer: Answer) -> Option<Served> {
        let mut winner = self.flights.remove(index);
        self.place = None;
        for mut loser in self.flights.drain(..).rev() {
            let to_blame = match loser.race {
                Some(Race::Stall) => true,
                Some(Race::Deadline) => !self.client_set_deadline,
                Some(Race::Hedge) | None => false,
            };
            if to_blame {
                loser.give_up(&self.call.request, clock::now());
            }
            // A buffered stream may yet break.
            self.turns.push_front(loser.turn);
        }
        let provider = winner.turn.link.name.clone();
        let body = match answer.body {
            AnswerBody::Whole(body, mut usage) => {
                if usage.tokens() == 0 && self.call.request.api.generates() {
                    usage.output = estimate_tokens(&body);
                }
                winner.ticket.succeed(usage);
                ServedBody::Whole(body)
            }
            AnswerBody::Streamed(stream) => {
                winner.ticket.stream_started();
                if self.plan.spec.streaming == Streaming::Buffer {
                    self.flights.push(winner.buffer(answer.headers, stream));
                    return None;
                }
                ServedBody::Relay(winner.relay(&self.call.request, stream))
            }
        };
        Some(Served { provider, attempts: self.attempts, headers: answer.headers, body })
    }

    /// Charges the failure, and plans a retry if one is worth its wait.
    fn fail(&mut self, index: usize, error: CallError) -> Result<(), Box<Unserved>> {
        let Flight { mut turn, mut ticket, .. } = self.flights.remove(index);
        let (failure, link, now) = (&error.0.failure, turn.link, clock::now());
        let isolated = ticket.fail(failure, self.call.request.fingerprint());
        tracing::debug!(route = %self.route.key, provider = link.settings.spec.name, cause = ?failure.cause, "{}", failure.summary);
        self.attempts -= u32::from(failure.cause.is_a_skip());
        // A rival's refusal does not cancel a provider that has accepted the request.
        if failure.class() == Class::Caller && index == 0 {
            return Err(Unserved::rejected(link, *error.0, self.attempts));
        }
        if matches!(failure.class(), Class::Transient | Class::RateLimit) {
            self.drop_unsuited_turns();
        }
        let (has_fallback, time_left) = (self.has_fallback(0, now), between(now, self.deadline));
        let case =
            RetryCase { failure, attempts: turn.attempts, has_fallback, isolated, time_left };
        let a_rival_flies = index < self.flights.len();
        if let Some(wait) =
            retry_wait(&self.plan.spec.retry, case, fastrand::f64()).filter(|_| !a_rival_flies)
            && self.route.with_provider(link.id, |it, now| it.is_usable() && it.take_retry(now))
                == Some(true)
        {
            turn.ready_at = now + wait;
            self.place = None;
            self.turns.push_front(turn);
        }
        self.note(link, Trouble::Failed(error));
        Ok(())
    }
}

fn poll_flights(
    flights: &mut [Flight<'_>],
    context: &mut Context<'_>,
) -> Poll<(usize, Result<Answer, CallError>)> {
    let mut polled =
        flights.iter_mut().map(|flight| flight.call.as_mut().poll(context)).enumerate();
    polled
        .find(|(_, poll)| poll.is_ready())
        .map_or(Poll::Pending, |(index, poll)| poll.map(|it| (index, it)))
}
