//! A live route's part in a fleet of replicas.

use std::sync::Arc;

use super::Route;
use crate::{api::LlmRouteStatus, policy::RouteReport};

impl Route {
    pub(super) fn set_leader(self: &Arc<Self>, is_leader: bool) {
        self.with(|state, now| {
            if is_leader { state.take_over(now) } else { state.step_down(state.status(now), now) }
        });
        self.restart_checks();
    }

    pub(super) fn set_replicas(self: &Arc<Self>, replicas: u32) {
        self.with(|state, now| state.set_replicas(replicas, now));
    }

    pub fn follow(self: &Arc<Self>, status: LlmRouteStatus) {
        self.with(|state, now| state.follow(status, now));
    }

    /// Whether a change of state has asked for a status write since the last call.
    pub fn take_change(self: &Arc<Self>) -> bool {
        self.with(|state, _| state.take_change())
    }

    pub fn take_report(self: &Arc<Self>, all_standings: bool) -> Option<RouteReport> {
        self.with(|state, now| state.take_report(all_standings, now))
    }

    pub fn absorb(self: &Arc<Self>, report: RouteReport) {
        self.with(|state, now| state.absorb(report, now));
    }
}
