//! The memory that bodies may take: a limit for each, one for all together, and as much again for
//! their translated copies.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

const MAX_BODY_BYTES: usize = 64 << 20;
/// A body this small costs no more than its connection does, and is always let in.
pub(super) const UNCOUNTED_BYTES: usize = 64 << 10;
/// Bodies above this size leave a quarter of the memory to those below it.
const LARGE_BYTES: usize = 1 << 20;

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static HELD: Held = Held { bodies: AtomicUsize::new(0), copies: AtomicUsize::new(0) };

#[derive(Debug, Default)]
pub struct Held {
    bodies: AtomicUsize,
    /// Counted apart, or bodies that had filled the memory could none of them be translated.
    copies: AtomicUsize,
}

pub fn set_memory_limit(bytes: usize) {
    LIMIT.store(bytes, Relaxed);
}

/// The largest body that is taken, which a low memory limit lowers.
pub fn max_body_bytes() -> usize {
    MAX_BODY_BYTES.min(LIMIT.load(Relaxed) / 4 * 3)
}

#[derive(Debug)]
pub struct OutOfMemory;

/// The bytes that one route's clients hold. They may hold no more than they leave free, so a flood
/// on one route leaves room for the others.
pub type Share = Arc<Held>;

/// Bytes that count against the limit until this is dropped.
#[derive(Debug, Default)]
pub struct Claim {
    bytes: usize,
    is_for_copies: bool,
    share: Option<Share>,
}

impl Claim {
    pub(super) fn within(share: Option<Share>) -> Self {
        Self { bytes: 0, is_for_copies: false, share }
    }

    pub fn for_copies(share: &Share) -> Self {
        Self { bytes: 0, is_for_copies: true, share: Some(share.clone()) }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    fn count_in<'a>(&self, held: &'a Held) -> &'a AtomicUsize {
        if self.is_for_copies { &held.copies } else { &held.bodies }
    }

    /// Shrinking never fails.
    pub fn resize(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        let limit = LIMIT.load(Relaxed);
        let (pool, share) = (self.count_in(&HELD), self.share.as_ref().map(|it| self.count_in(it)));
        let bytes = match bytes {
            ..=UNCOUNTED_BYTES => 0,
            // Half keeps out a second one of its size, yet is free often enough on a busy gateway.
            _ if self.is_for_copies => bytes.min(limit / 2),
            _ => bytes,
        };
        if bytes > self.bytes {
            let limit = if bytes > LARGE_BYTES { limit / 4 * 3 } else { limit };
            let more = bytes - self.bytes;
            let others = share.map_or(0, |share| share.load(Relaxed) - self.bytes);
            let fits = |held: usize| Some(held + more).filter(|held| held + others <= limit);
            pool.fetch_update(Relaxed, Relaxed, fits).map_err(|_| OutOfMemory)?;
            share.map(|share| share.fetch_add(more, Relaxed));
        } else if bytes < self.bytes {
            pool.fetch_sub(self.bytes - bytes, Relaxed);
            share.map(|share| share.fetch_sub(self.bytes - bytes, Relaxed));
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.resize(0).ok();
    }
}
