//! When status is written: at once for a change of state, and otherwise on the route's own turn.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;

use super::RouteState;

const REFRESH_WHILE_NORMAL: Duration = Duration::from_secs(5 * 60);
const REFRESH_WHILE_DEGRADED: Duration = Duration::from_secs(60);
/// Under traffic, `health` and the queue change with every request; status follows at most this often.
const MINOR_REPORT_GAP: Duration = Duration::from_secs(5);
const TAKE_OVER_SPACING: Duration = Duration::from_millis(1);

/// A route's place among all routes, which keeps them from doing their chores at the same moment.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    origin: Timestamp,
    number: u32,
}

impl Turn {
    /// The first time after `time` that this turn comes round, which it does once in each `period`.
    fn next_after(self, time: Timestamp, period: Duration) -> Timestamp {
        // The shares run 0, 1/2, 1/4, 3/4, 1/8 and so on, so any number of them is evenly spread.
        let share = f64::from(self.number.reverse_bits()) / 2f64.powi(32);
        let first = self.origin + period.mul_f64(share);
        let since_last =
            time.duration_since(first).as_nanos().rem_euclid(period.as_nanos() as i128);
        time + (period - Duration::from_nanos(since_last as u64))
    }

    /// How long a new leader waits with this route's probes, lest all open a connection at once.
    pub(super) fn wait_at_take_over(self) -> Duration {
        TAKE_OVER_SPACING * self.number
    }
}

/// Hands out the lowest free turn, so that the spread stays even as routes come and go.
pub struct Turns {
    origin: Timestamp,
    issued: u32,
    free: BTreeSet<u32>,
}

impl Turns {
    pub fn new(origin: Timestamp) -> Self {
        Self { origin, issued: 0, free: BTreeSet::new() }
    }

    pub fn take(&mut self) -> Turn {
        let number = self.free.pop_first().unwrap_or(self.issued);
        self.issued = self.issued.max(number + 1);
        Turn { origin: self.origin, number }
    }

    pub fn give_back(&mut self, turn: Turn) {
        self.free.insert(turn.number);
    }
}

#[derive(Debug)]
pub(super) struct Reporting {
    turn: Turn,
    last: Timestamp,
    has_minor_news: bool,
    has_change: bool,
}

impl Reporting {
    pub fn new(turn: Turn, now: Timestamp) -> Self {
        Self { turn, last: now, has_minor_news: false, has_change: false }
    }
}

impl RouteState {
    pub fn turn(&self) -> Turn {
        self.reporting.turn
    }

    /// Whether a change of state, not a mere refresh, has asked for a write since the last call.
    pub fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.reporting.has_change)
    }

    pub(super) fn next_refresh(&self) -> Timestamp {
        let Reporting { turn, last, has_minor_news, .. } = self.reporting;
        match (has_minor_news, self.told.is_empty()) {
            (true, _) => last + MINOR_REPORT_GAP,
            (false, true) => turn.next_after(last, REFRESH_WHILE_NORMAL),
            (false, false) => turn.next_after(last, REFRESH_WHILE_DEGRADED),
        }
    }

    /// Publishes a change of state.
    pub(super) fn report(&mut self, now: Timestamp) {
        self.reporting.has_change |= self.is_leader();
        self.refresh(now);
    }

    pub(super) fn refresh(&mut self, now: Timestamp) {
        match &mut self.follower {
            Some(follower) => follower.has_news = true,
            None => self.effects.report = true,
        }
        (self.reporting.last, self.reporting.has_minor_news) = (now, false);
    }

    pub(super) fn refresh_soon(&mut self) {
        self.effects.reschedule |= !self.reporting.has_minor_news;
        self.reporting.has_minor_news = true;
    }
}
