//! A provider's stream, from its first real token to its end.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::poll_fn};
use http_body::Body;
use http_body_util::BodyExt;
use tokio::time::{Instant, Sleep};

use super::{Buffer, CallError, Claim, ReadError};
use crate::{
    policy::{Failure, Usage},
    protocol::{Api, Scrubber, StreamWatch, translate::Replies},
};

/// How long a finished stream's connection gets to end its body and be reused.
const LINGER: Duration = Duration::from_secs(1);

pub struct TokenStream {
    body: reqwest::Body,
    watch: StreamWatch,
    partial_event: Claim,
    scrubber: Arc<Scrubber>,
    /// The preamble and the first token.
    head: Bytes,
    translator: Option<Replies>,
    /// Comes out after the good events before it.
    failure: Option<CallError>,
    /// The timer, and how many events had come when it was set.
    idle: Option<(Pin<Box<Sleep>>, u32)>,
}

impl TokenStream {
    pub(super) async fn start(
        api: Api,
        body: reqwest::Body,
        scrubber: Arc<Scrubber>,
    ) -> Result<Box<Self>, CallError> {
        let watch = StreamWatch::new(api);
        let mut stream = Box::new(Self {
            body,
            watch,
            partial_event: Claim::default(),
            scrubber,
            head: Bytes::new(),
            translator: None,
            failure: None,
            idle: None,
        });
        let mut preamble = Buffer::default();
        loop {
            let events = poll_fn(|context| stream.poll_events(context)).await;
            // Nothing has reached the client, so even a failure after a token can still fail over.
            if let Some(failure) = stream.failure.take() {
                return Err(failure);
            }
            if stream.watch.has_started() && preamble.is_empty() {
                stream.head = events;
                return Ok(stream);
            }
            preamble.push(&events)?;
            if stream.watch.has_started() {
                stream.head = preamble.freeze();
                return Ok(stream);
            }
        }
    }

    /// From here on, the events come out in the client's dialect.
    pub fn translate(&mut self, replies: Replies) -> Result<(), Failure> {
        self.translator = Some(replies);
        let head = std::mem::take(&mut self.head);
        self.head = self.translated(head)?;
        Ok(())
    }

    fn translated(&mut self, events: Bytes) -> Result<Bytes, Failure> {
        let Some(translator) = &mut self.translator else { return Ok(events) };
        let mut events = translator.events(&events)?;
        if self.watch.is_over() {
            events.extend(translator.finish());
        }
        Ok(events.into())
    }

    pub fn usage(&self) -> Usage {
        self.watch.usage()
    }

    /// Whether the answer is complete and everything has been handed out.
    pub fn is_over(&self) -> bool {
        self.watch.is_over() && self.head.is_empty()
    }

    /// The next events; call it until [`Self::is_over`] or an error. Keep-alives do not reset `idle`.
    pub fn poll_next(
        &mut self,
        context: &mut Context<'_>,
        idle: Duration,
    ) -> Poll<Result<Bytes, CallError>> {
        if !self.head.is_empty() {
            return Poll::Ready(Ok(std::mem::take(&mut self.head)));
        }
        if let Some(failure) = self.failure.take() {
            return Poll::Ready(Err(failure));
        }
        if let Poll::Ready(events) = self.poll_events(context) {
            return Poll::Ready(Ok(self.translated(events)?));
        }
        let events = self.watch.events();
        let (timer, set_at) =
            self.idle.get_or_insert_with(|| (Box::pin(tokio::time::sleep(idle)), events));
        if std::mem::replace(set_at, events) != events {
            timer.as_mut().reset(Instant::now() + idle);
        }
        timer.as_mut().poll(context).map(|()| Err(Failure::timeout("further token", idle).into()))
    }

    fn poll_events(&mut self, context: &mut Context<'_>) -> Poll<Bytes> {
        let (events, failure) = match ready!(Pin::new(&mut self.body).poll_frame(context)) {
            Some(Ok(frame)) => {
                self.watch.feed(frame.into_data().unwrap_or_default(), &self.scrubber)
            }
            None => self.watch.close(&self.scrubber),
            Some(Err(error)) => {
                // A reset after the finish reason has cost nothing but the terminator.
                let (events, failure) = self.watch.close(&self.scrubber);
                self.failure = failure.map(|_| ReadError::Broken(error.into()).into());
                return Poll::Ready(events);
            }
        };
        let room = self.partial_event.resize(self.watch.partial_bytes()).map_err(ReadError::from);
        self.failure = failure.map(Into::into).or(room.err().map(Into::into));
        if self.watch.is_over() && !self.body.is_end_stream() {
            let mut body = std::mem::take(&mut self.body);
            if !matches!(body.frame().now_or_never(), Some(None)) {
                tokio::spawn(tokio::time::timeout(LINGER, async move {
                    while let Some(Ok(_)) = body.frame().await {}
                }));
            }
        }
        Poll::Ready(events)
    }
}
