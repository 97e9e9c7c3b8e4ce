//! Which provider a request tries next, and how long it waits for one that is not ready.

use std::{collections::VecDeque, time::Duration};

use jiff::Timestamp;

use super::{Flight, Trouble, Unserved, Walk};
use crate::{
    policy::{ProviderState, Refusal},
    protocol::{Api, Request},
    route::{
        AttemptSpan, Plan, outbound,
        plan::Link,
        ticket::{Place, Ticket},
    },
};

/// How often a request in one provider's line looks whether another has come free.
const LOOK_AROUND: Duration = Duration::from_millis(500);

pub(super) struct Turn<'a> {
    pub link: &'a Link,
    pub attempts: u32,
    pub is_fallback: bool,
    /// It is known to support all that the request uses.
    is_vetted: bool,
    /// The end of a backoff or of a pause that the provider asked for.
    pub ready_at: Timestamp,
    in_line_since: Option<Timestamp>,
    /// It was passed over as busy, and comes again after all the others.
    is_last_resort: bool,
}

/// The providers that may serve `request`, in order.
pub(super) fn chain<'a>(
    plan: &'a Plan,
    request: &Request,
) -> Result<VecDeque<Turn<'a>>, Box<Unserved>> {
    let is_choosy = plan.spec.providers.iter().any(|provider| !provider.for_models.is_empty());
    let model = if is_choosy { request.model() } else { Default::default() };
    let mut for_model =
        plan.links.iter().filter(|link| link.settings.spec.serves_model(&model)).peekable();
    if for_model.peek().is_none() {
        return Err(Unserved::unknown_model(&model, &plan.spec));
    }
    let turn = |link| Turn {
        link,
        attempts: 0,
        is_fallback: true,
        is_vetted: false,
        ready_at: Timestamp::MIN,
        in_line_since: None,
        is_last_resort: false,
    };
    let mut turns: VecDeque<_> =
        for_model.filter(|link| link.speaks(request.api)).map(turn).collect();
    let first = turns.front().ok_or_else(|| Unserved::unspoken(request.api))?.link;
    if request.api == Api::Embeddings {
        // Vectors of different models cannot be compared, and nothing would reveal the mix.
        turns.retain(|turn| turn.link.model(Api::Embeddings) == first.model(Api::Embeddings));
    }
    // Only now, since disabling a provider must not change the embedding model either.
    if turns.iter().any(|turn| !turn.link.settings.spec.disabled) {
        turns.retain(|turn| !turn.link.settings.spec.disabled);
    }
    turns[0].is_fallback = false;
    Ok(turns)
}

impl<'a> Walk<'a> {
    /// Whether a provider beyond the first `skipped` turns would take the request.
    pub(super) fn has_fallback(&self, skipped: usize, now: Timestamp) -> bool {
        self.any_turn(skipped, |_, provider| provider.would_admit(now))
    }

    fn any_turn(&self, skipped: usize, test: impl Fn(&Turn<'a>, &ProviderState) -> bool) -> bool {
        let mut turns = self.turns.iter().skip(skipped);
        self.route.read(|state, _| {
            turns.any(|turn| state.provider(turn.link.id).is_some_and(|it| test(turn, it)))
        })
    }

    /// Starts a call for the first turn, or gets that turn out of the way, or returns when to ask again.
    pub(super) fn take_turn(&mut self, now: Timestamp) -> Option<Timestamp> {
        let turn = self.turns.front()?;
        let (link, ready_at, queued) = (turn.link, turn.ready_at, self.place.is_some());
        let admission =
            self.route.with_provider(link.id, |provider, now| match provider.is_usable() {
                true if now < ready_at => Ok(None),
                false if self.call.is_background => Err(Refusal::Out),
                true if self.call.is_background && !provider.has_spare_slot() => {
                    Err(Refusal::PausedUntil(now + LOOK_AROUND))
                }
                _ => provider
                    .admit(self.errand.input_tokens, queued, now)
                    .map(|permit| Some((permit, provider.is_stalled()))),
            });
        let refusal = match admission {
            Some(Ok(None)) => return Some(ready_at),
            Some(Ok(Some((permit, is_stalled)))) => {
                let mut turn = self.pop_turn()?;
                let mut ticket = Ticket::new(self.route, permit, self.errand, turn.attempts > 0);
                turn.attempts += 1;
                self.attempts += 1;
                ticket.span = self.errand.trace.map(|parent| {
                    AttemptSpan::begin(
                        parent,
                        &self.route.key,
                        link,
                        self.call.request.api,
                        self.attempts,
                    )
                });
                self.flights.push(Flight::start(
                    turn,
                    ticket,
                    self.call,
                    is_stalled,
                    self.deadline,
                    now,
                ));
                return None;
            }
            Some(Err(refusal)) => refusal,
            None => {
                self.pop_turn();
                self.note(link, Trouble::Edited);
                return None;
            }
        };
        let wait_until = match refusal {
            Refusal::Out => {
                let turn = self.pop_turn();
                self.skipped.extend(turn);
                None
            }
            Refusal::PausedUntil(end) => self.sit_out_pause(end, now),
            Refusal::Busy => self.wait_for_slot(now),
        };
        self.note(link, Trouble::Refused(refusal));
        wait_until
    }

    pub(super) fn recall_skipped(&mut self) {
        if !self.skipped.is_empty() {
            self.route.read(|state, _| {
                let is_back = |turn: &mut Turn<'_>| {
                    state.provider(turn.link.id).is_some_and(|it| it.is_usable())
                };
                self.turns.extend(self.skipped.extract_if(.., is_back));
            });
        }
    }

    /// A provider that could not honour the request is no reason to go easy on retries.
    pub(super) fn drop_unsuited_turns(&mut self) {
        while let Some(turn) = self.turns.front_mut().filter(|turn| !turn.is_vetted) {
            turn.is_vetted = true;
            let link = turn.link;
            if let Some(objection) =
                outbound::objection(link, &self.call.request, &self.route.memory)
            {
                self.pop_turn();
                self.note(link, Trouble::Failed(objection.into()));
            }
        }
    }

    fn pop_turn(&mut self) -> Option<Turn<'a>> {
        self.place = None;
        self.turns.pop_front().map(|turn| Turn { in_line_since: None, ..turn })
    }

    /// Keeps the first turn for when all the others have failed, the soonest ready first.
    fn pass_over(&mut self, ready_at: Timestamp) {
        let Some(turn) = self.pop_turn() else { return };
        let later =
            self.turns.iter().position(|other| other.is_last_resort && other.ready_at > ready_at);
        self.turns.insert(
            later.unwrap_or(self.turns.len()),
            Turn { ready_at, is_last_resort: true, ..turn },
        );
    }

    fn sit_out_pause(&mut self, end: Timestamp, now: Timestamp) -> Option<Timestamp> {
        if end >= self.deadline {
            self.pop_turn();
        } else if self.has_fallback(1, now) {
            self.pass_over(end);
        } else {
            self.place = None;
            return Some(end);
        }
        None
    }

    fn wait_for_slot(&mut self, now: Timestamp) -> Option<Timestamp> {
        let has_fallback = self.any_turn(1, |turn, it| {
            if turn.is_last_resort { it.is_idle(now) } else { it.would_admit(now) }
        });
        let has_others = self.turns.len() > 1;
        let turn = self.turns.front_mut()?;
        let patience =
            *turn.in_line_since.get_or_insert(now) + *turn.link.settings.spec.limits.max_wait;
        let wait_until = match (has_fallback, has_others) {
            (true, _) => patience,
            (false, true) => now + LOOK_AROUND,
            (false, false) => self.deadline,
        };
        if now < wait_until && self.place.is_none() {
            self.place = Place::take(self.route, turn.link);
        }
        if now < wait_until && self.place.is_some() {
            return Some(wait_until);
        }
        if has_fallback {
            self.pass_over(Timestamp::MIN);
        } else {
            self.pop_turn();
        }
        None
    }
}
