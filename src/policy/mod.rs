//! Every decision about a route: breakers, holds, probing, budgets, levels and what to announce.
//!
//! Nothing here does I/O or reads a clock. [`RouteState`] takes outcomes and the time, and leaves
//! [`Effects`] for its owner to carry out.

mod announce;
mod backlog;
mod breaker;
mod budget;
mod configure;
mod drill;
mod failure;
mod fallback;
mod fleet;
mod histogram;
mod level;
mod loops;
mod probing;
mod provider;
mod reporting;
mod retry;
mod review;
mod route;
mod settle;
mod signs;
mod sla;
mod snapshot;
mod stall;
mod totals;
mod window;

#[cfg(test)]
mod tests;

use std::time::Duration;

pub use announce::{Evidence, Transition};
pub use backlog::Backlog;
pub use budget::Usage;
pub use failure::{Cause, Class, Failure};
pub use fallback::{RequestOutcome, describe_fallback};
pub use fleet::RouteReport;
use jiff::Timestamp;
pub use provider::{Ending, Permit, ProviderId, ProviderSettings, ProviderState, Refusal, Verdict};
pub use reporting::{Turn, Turns};
pub use retry::{RetryCase, retry_wait};
pub use route::{Effects, RouteSettings, RouteState};
pub use stall::{MIN_PATIENCE, Patience};
pub use totals::{Calls, DELAY_BOUNDS, Delays, ProviderTotals, RouteTotals};

/// The time from `earlier` to `later`, or zero if they come in the other order.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}
