//! One call under way, and when to time it out or race it.

use std::{sync::Arc, time::Duration};

use futures::future::{BoxFuture, poll_fn};
use http::HeaderMap;
use jiff::Timestamp;

use super::{Call, Turn};
use crate::{
    policy::{Failure, MIN_PATIENCE, Patience, ProviderState, between},
    protocol::Request,
    provider::{Answer, AnswerBody, Buffer, CallError, TokenStream},
    route::{Relay, Route, batch::Batch, exchange, ticket::Ticket},
};

/// Why the next provider was started beside this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Race {
    Hedge,
    Deadline,
    Stall,
}

pub(super) struct Flight<'a> {
    pub turn: Turn<'a>,
    pub ticket: Ticket,
    pub call: BoxFuture<'a, Result<Answer, CallError>>,
    pub race: Option<Race>,
    sent: Timestamp,
    streamed: bool,
    /// The attempt's own timeout.
    limit: Option<Duration>,
    planned_race: Option<(Timestamp, Race)>,
    next_stall_check: Option<Timestamp>,
    /// How often probes have been asked about this silence.
    suspicions: u32,
}

impl<'a> Flight<'a> {
    pub fn start(
        turn: Turn<'a>,
        ticket: Ticket,
        call: &'a Call,
        is_stalled: bool,
        deadline: Timestamp,
        now: Timestamp,
    ) -> Self {
        let (timeouts, streamed) = (&turn.link.settings.timeouts, call.request.streamed);
        let limit =
            if streamed { timeouts.first_token } else { timeouts.response }.map(|limit| limit.0);
        // A limit that the deadline would beat leaves the next provider no time either.
        let time_left = between(now, deadline);
        let halfway = limit
            .is_none_or(|limit| limit >= time_left)
            .then(|| (now + time_left / 2, Race::Deadline));
        let hedge = timeouts.hedge_after.map(|wait| (now + *wait, Race::Hedge));
        Self {
            call: Box::pin(exchange::send(
                turn.link,
                call,
                turn.is_fallback,
                ticket.claim_for_copies(),
            )),
            race: (is_stalled && timeouts.race_stalls).then_some(Race::Stall),
            planned_race: hedge.into_iter().chain(halfway).min_by_key(|(at, _)| *at),
            next_stall_check: timeouts.race_stalls.then(|| now + MIN_PATIENCE),
            suspicions: 0,
            sent: now,
            turn,
            ticket,
            streamed,
            limit,
        }
    }

    fn awaited(&self) -> &'static str {
        if self.streamed { "first token" } else { "answer" }
    }

    pub fn timeout(&self, now: Timestamp) -> Option<Failure> {
        let limit = self.limit.filter(|limit| self.sent + *limit <= now)?;
        Some(Failure::timeout(self.awaited(), limit))
    }

    /// Without a rival there is nobody to race, and no reason to pay for stall probes.
    pub fn consider_race(&mut self, route: &Arc<Route>, has_rival: bool, now: Timestamp) {
        if let Some((_, reason)) = self.planned_race.take_if(|(at, _)| *at <= now) {
            self.race.get_or_insert(reason);
        }
        if self.next_stall_check.is_none() {
            return;
        }
        let judge = |provider: &mut ProviderState, now| {
            provider.bear_silence(self.sent, self.streamed, self.suspicions, now)
        };
        let worth_asking = has_rival || self.race.is_some();
        self.next_stall_check =
            match worth_asking.then(|| route.with_provider(self.turn.link.id, judge)).flatten() {
                None => Some(now + MIN_PATIENCE * 5),
                Some(Patience::Until(at)) => Some(at),
                Some(Patience::Probing(at)) => {
                    self.suspicions += 1;
                    route.reschedule();
                    Some(at)
                }
                Some(Patience::Race) => {
                    self.race = Some(Race::Stall);
                    None
                }
            };
    }

    pub fn next_look(&self) -> Option<Timestamp> {
        let timeout = self.limit.map(|limit| self.sent + limit);
        [timeout, self.planned_race.map(|(at, _)| at), self.next_stall_check]
            .into_iter()
            .flatten()
            .min()
    }

    /// Charges the provider for an answer that never started.
    pub fn give_up(&mut self, request: &Request, now: Timestamp) -> Failure {
        let failure = Failure::timeout(self.awaited(), between(self.sent, now));
        self.ticket.fail(&failure, request.fingerprint());
        failure
    }

    pub fn waited(&self, now: Timestamp) -> Duration {
        between(self.sent, now)
    }

    pub fn relay(self, request: &Request, stream: Box<TokenStream>) -> Box<Relay> {
        let idle = *self.turn.link.settings.timeouts.stream_idle;
        Box::new(Relay {
            api: request.api,
            stream: Some(stream),
            ticket: self.ticket,
            idle,
            fingerprint: request.fingerprint(),
            batch: Batch::default(),
        })
    }

    /// Goes on as a call that ends when the whole stream has come.
    pub fn buffer(self, headers: HeaderMap, mut stream: Box<TokenStream>) -> Self {
        let idle = *self.turn.link.settings.timeouts.stream_idle;
        let call = Box::pin(async move {
            let mut whole = Buffer::default();
            while !stream.is_over() {
                whole.push(&poll_fn(|context| stream.poll_next(context, idle)).await?)?;
            }
            Ok(Answer { headers, body: AnswerBody::Whole(whole.freeze(), stream.usage()) })
        });
        Self { call, race: None, limit: None, planned_race: None, next_stall_check: None, ..self }
    }
}
