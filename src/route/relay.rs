//! A stream that is committed to one provider, on its way to the client.

use std::{
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::StatusCode;
use tokio::time::Instant;

use super::{batch::Batch, ticket::Ticket};
use crate::{
    protocol::{Api, ApiError},
    provider::TokenStream,
};

pub struct Relay {
    pub(super) api: Api,
    /// Dropped at the end, which closes a connection that is still open.
    pub(super) stream: Option<Box<TokenStream>>,
    pub(super) ticket: Ticket,
    pub(super) idle: Duration,
    pub(super) fingerprint: u64,
    pub(super) batch: Batch,
}

impl Relay {
    pub fn is_over(&self) -> bool {
        self.stream.is_none()
    }

    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        while let Poll::Ready(events) = self.poll_events(context) {
            let Some(events) = events else { return Poll::Ready(None) };
            if let Some(due) = self.batch.add(events, self.is_over(), Instant::now()) {
                return Poll::Ready(Some(due));
            }
        }
        self.batch.poll_overdue(context).map(Some)
    }

    /// A break becomes a last event that makes the client's SDK raise.
    fn poll_events(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        while let Some(stream) = &mut self.stream {
            let next = ready!(stream.poll_next(context, self.idle));
            let usage = stream.usage();
            self.ticket.estimate.output = usage.output;
            let events = match next {
                Ok(events) if stream.is_over() => {
                    self.ticket.succeed(usage);
                    events
                }
                Ok(events) if events.is_empty() => continue,
                Ok(events) => return Poll::Ready(Some(events)),
                Err(error) => {
                    self.ticket.fail_request(&error.0.failure, self.fingerprint);
                    let message = format!(
                        "The provider's stream broke after it had started: {}.",
                        error.0.failure
                    );
                    ApiError::new(StatusCode::BAD_GATEWAY, "stream_interrupted", message)
                        .stream_event(self.api)
                }
            };
            self.stream = None;
            return Poll::Ready(Some(events));
        }
        Poll::Ready(None)
    }
}
