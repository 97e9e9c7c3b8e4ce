//! Why a call failed, and what that means for the provider.

use std::{fmt, time::Duration};

use crate::api::{Health, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Transient,
    RateLimit,
    Quota,
    Configuration,
    /// This provider cannot take this request, though another may.
    Unsuited,
    Caller,
}

impl Class {
    pub const ALL: [Self; 6] = [
        Self::Transient,
        Self::RateLimit,
        Self::Quota,
        Self::Configuration,
        Self::Unsuited,
        Self::Caller,
    ];
    /// What a failure of this class says about the provider, if anything.
    pub fn health(self) -> Option<Health> {
        match self {
            Self::Transient => Some(Health::Failing),
            Self::RateLimit => Some(Health::RateLimited),
            Self::Quota => Some(Health::OutOfQuota),
            Self::Configuration => Some(Health::Misconfigured),
            Self::Unsuited | Self::Caller => None,
        }
    }
}

/// The names appear in status as a provider's `reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    ConnectionFailed,
    Timeout,
    Overloaded,
    ServerError,
    BadReply,
    BrokenStream,
    SlowCall,
    RateLimited,
    OutOfQuota,
    BadKey,
    Forbidden,
    NotFound,
    Redirected,
    MissingSecret,
    InvalidSettings,
    TooLarge,
    /// The request refers to something that this provider does not have, such as a stored response.
    UnknownState,
    /// The request uses a feature that this provider lacks.
    Unsupported,
    /// We had no memory left to translate or adapt the request.
    NoRoomForRequest,
    NoRoomForReply,
    BadRequest,
}

impl Cause {
    pub fn class(self) -> Class {
        use Cause::*;
        match self {
            ConnectionFailed | Timeout | Overloaded | ServerError | BadReply | BrokenStream
            | SlowCall => Class::Transient,
            RateLimited => Class::RateLimit,
            OutOfQuota => Class::Quota,
            BadKey | Forbidden | NotFound | Redirected | MissingSecret | InvalidSettings => {
                Class::Configuration
            }
            TooLarge | UnknownState | Unsupported | NoRoomForRequest | NoRoomForReply => {
                Class::Unsuited
            }
            BadRequest => Class::Caller,
        }
    }

    /// Whether the provider was passed over without a call.
    pub fn is_a_skip(self) -> bool {
        matches!(self, Self::Unsupported | Self::NoRoomForRequest)
    }

    pub fn is_our_memory(self) -> bool {
        matches!(self, Self::NoRoomForRequest | Self::NoRoomForReply)
    }

    /// Whether one particular prompt can bring this about on a provider that works.
    pub(super) fn may_be_the_prompt(self) -> bool {
        self.class() == Class::Transient
            && !matches!(self, Self::ConnectionFailed | Self::Overloaded)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub cause: Cause,
    /// Our own words, such as `HTTP 429 (rate_limit_exceeded)`. Safe to show anywhere.
    pub summary: String,
    /// The provider's words, with keys scrubbed. They can quote a prompt, so those of a real
    /// request go only to its sender.
    pub remote_message: Option<String>,
    pub retry_after: Option<Duration>,
    /// The provider said that trying again is useless.
    pub is_final: bool,
}

impl Failure {
    pub fn new(cause: Cause, summary: impl Into<String>) -> Self {
        let summary = summary.into();
        Self { cause, summary, remote_message: None, retry_after: None, is_final: false }
    }

    pub fn timeout(awaited: &str, limit: Duration) -> Self {
        Self::new(Cause::Timeout, format!("no {awaited} within {}", Span::rounded(limit)))
    }

    pub fn class(&self) -> Class {
        self.cause.class()
    }

    pub fn without_remote_message(&self) -> Self {
        Self { remote_message: None, ..self.clone() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        if let Some(message) = &self.remote_message {
            write!(f, ": {}", message.trim_end_matches('.'))?;
        }
        match self.retry_after {
            Some(wait) => write!(f, " (Retry-After {})", Span::rounded(wait)),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Failure {}
