//! Wire formats: reading requests, replies, streams and errors. No I/O.

pub mod adapt;
pub mod case;
mod classify;
mod cost;
mod error;
mod fields;
mod glance;
mod hollow;
pub mod probe;
mod request;
mod scrub;
mod split;
pub mod sse;
pub mod translate;
mod wait_hint;
mod watch;

pub use classify::{Classified, classify};
pub use cost::{MAX_VALUES_TO_REWRITE, rewriting_bytes};
pub use error::ApiError;
pub use glance::check_reply;
pub use request::{Request, estimate_tokens};
pub use scrub::Scrubber;
pub use watch::StreamWatch;

/// One operation in one vendor's dialect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    Chat,
    Responses,
    Embeddings,
    Messages,
    CountTokens,
}

impl Api {
    pub const ALL: [Self; 5] =
        [Self::Chat, Self::Responses, Self::Embeddings, Self::Messages, Self::CountTokens];

    /// Relative to a base URL that ends in `/v1`.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Responses => "responses",
            Self::Embeddings => "embeddings",
            Self::Messages => "messages",
            Self::CountTokens => "messages/count_tokens",
        }
    }

    pub fn from_path(path: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|api| api.path() == path)
    }

    pub fn is_anthropic(self) -> bool {
        matches!(self, Self::Messages | Self::CountTokens)
    }

    pub fn generates(self) -> bool {
        matches!(self, Self::Chat | Self::Responses | Self::Messages)
    }
}
