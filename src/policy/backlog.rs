//! Work that waits: in our own store, and in a queue that the user runs.

use jiff::Timestamp;

use super::{RouteState, level::chains};
use crate::api::Level;

/// A route's share of our own store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    pub depth: u64,
    /// When the oldest waiting job was stored.
    pub oldest: Option<Timestamp>,
    /// Why the store takes no new job: it is full or unreachable.
    pub trouble: Option<String>,
}

impl RouteState {
    pub fn set_backlog(&mut self, backlog: Backlog, now: Timestamp) {
        self.change_queue(now, |state| {
            state.queue.depth = backlog.depth + state.queue.external_depth.unwrap_or(0);
            (state.queue.oldest, state.queue.store_problem) = (backlog.oldest, backlog.trouble);
        });
    }

    /// Those in our own store.
    pub fn waiting_jobs(&self) -> u64 {
        self.queue.depth.saturating_sub(self.queue.external_depth.unwrap_or(0))
    }

    /// The level as a job for `model` meets it, or without one, the job that is best off. One
    /// model's outage holds up no other's jobs.
    pub fn job_level(&self, model: Option<&str>) -> Level {
        if self.level() == Level::Normal || self.is_closed_to_requests() {
            return self.level();
        }
        let chains = chains(self.providers());
        let of = |model| chains.iter().find(|chain| chain.model == model);
        let chain = match model {
            Some(_) => of(model).or(of(None)),
            None => chains.iter().min_by_key(|chain| chain.level()),
        };
        // A model that no provider serves has nothing to wait for.
        chain.map_or(Level::Normal, |chain| chain.level())
    }

    /// A failed reading leaves the last depth standing.
    pub fn set_external_depth(&mut self, reading: Result<u64, String>, now: Timestamp) {
        if self.settings.has_external_depth {
            self.change_queue(now, |state| {
                let depth = reading.as_ref().ok().copied().or(state.queue.external_depth);
                state.replace_external_depth(depth, reading.err());
            });
        }
    }

    pub(super) fn replace_external_depth(&mut self, depth: Option<u64>, message: Option<String>) {
        let own = self.waiting_jobs();
        (self.queue.depth, self.queue.external_depth, self.queue.message) =
            (own + depth.unwrap_or(0), depth, message);
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.queue.depth > self.settings.manual_threshold
    }

    fn change_queue(&mut self, now: Timestamp, change: impl FnOnce(&mut Self)) {
        let outline = |state: &Self| {
            let queue = &state.queue;
            [
                state.has_backlog(),
                queue.store_problem.is_some(),
                queue.external_depth.is_some(),
                queue.message.is_some(),
            ]
        };
        let (before, own_before) = (outline(self), (self.queue.depth, self.queue.external_depth));
        change(self);
        if outline(self) != before {
            self.settle(now);
            self.report(now);
        } else if self.queue.depth != own_before.0 && self.queue.external_depth == own_before.1 {
            self.refresh_soon();
        }
    }
}
