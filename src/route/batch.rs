//! Gathers the events of a burst into one write, which costs more than all else that is done to one.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::{Instant, Sleep};

/// Events that come later than this after a write are not held at all.
const BETWEEN_WRITES: Duration = Duration::from_millis(1);
const FULL_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Batch {
    held: Vec<u8>,
    next_write: Option<Instant>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Batch {
    /// Returns what to write now, if anything.
    pub fn add(&mut self, events: Bytes, is_last: bool, now: Instant) -> Option<Bytes> {
        let is_due = is_last
            || self.held.len() + events.len() >= FULL_BYTES
            || self.next_write.is_none_or(|at| at <= now);
        if is_due && self.held.is_empty() {
            self.next_write = Some(now + BETWEEN_WRITES);
            return Some(events);
        }
        self.held.extend_from_slice(&events);
        is_due.then(|| self.release(now))
    }

    /// What is held, once it has waited in vain for more.
    pub fn poll_overdue(&mut self, context: &mut Context<'_>) -> Poll<Bytes> {
        let Some(at) = self.next_write.filter(|_| !self.held.is_empty()) else {
            return Poll::Pending;
        };
        let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(at)));
        ready!(timer.as_mut().poll(context));
        Poll::Ready(self.release(Instant::now()))
    }

    fn release(&mut self, now: Instant) -> Bytes {
        (self.next_write, self.timer) = (Some(now + BETWEEN_WRITES), None);
        std::mem::take(&mut self.held).into()
    }
}

#[cfg(test)]
mod tests {
    use futures::future::poll_fn;

    use super::*;

    fn add(batch: &mut Batch, events: &'static str, now: Instant) -> Option<Bytes> {
        batch.add(events.into(), events == "end", now)
    }

    #[test]
    fn paced_tokens_are_never_held() {
        let (mut batch, start) = (Batch::default(), Instant::now());
        for step in 0..5 {
            assert_eq!(add(&mut batch, "a", start + BETWEEN_WRITES * step).unwrap(), "a");
        }
    }

    #[test]
    fn a_burst_goes_out_in_order_when_it_is_full_or_ends() {
        let (mut batch, now) = (Batch::default(), Instant::now());
        assert_eq!(add(&mut batch, "a", now).unwrap(), "a");
        assert_eq!([add(&mut batch, "b", now), add(&mut batch, "c", now)], [None, None]);
        let full = batch.add(vec![b'd'; FULL_BYTES].into(), false, now).unwrap();
        assert_eq!((&full[..3], full.len()), (&b"bcd"[..], FULL_BYTES + 2));
        assert_eq!(add(&mut batch, "e", now), None);
        assert_eq!(add(&mut batch, "end", now).unwrap(), "eend");
    }

    #[tokio::test(start_paused = true)]
    async fn the_tail_of_a_burst_does_not_wait_for_the_next_token() {
        let mut batch = Batch::default();
        add(&mut batch, "a", Instant::now());
        for tail in ["b", "c"] {
            let began = Instant::now();
            assert_eq!(add(&mut batch, tail, began), None);
            assert_eq!(poll_fn(|context| batch.poll_overdue(context)).await, tail);
            assert_eq!(began.elapsed(), BETWEEN_WRITES);
        }
    }
}
