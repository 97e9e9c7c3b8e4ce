//! Live routes: their state, their probes, and walking the chain for a request.
//!
//! What a route needs from outside (its spec, its Secrets) is pushed into [`Routes`]. What it has to
//! say comes out as [`Update`]s. Nothing here knows a Kubernetes client.

mod backlog;
mod batch;
mod checks;
mod client_keys;
pub mod clock;
mod exchange;
mod fleet;
mod live;
mod monitor;
mod outbound;
mod plan;
mod probes;
mod registry;
mod relay;
mod ticket;
mod trace;
mod vault;
mod walk;

pub use checks::{Examiner, Finding};
pub use client_keys::{ClientKeys, GeneratedKeys};
pub use exchange::ADAPTED;
pub use live::{Route, Update};
pub use plan::{Definition, Plan};
pub use registry::{Inboxes, Routes};
pub use relay::Relay;
pub use trace::{AttemptSpan, collect_spans};
pub use vault::{Stored, Vault};
pub use walk::{Call, Served, ServedBody, Unserved};
