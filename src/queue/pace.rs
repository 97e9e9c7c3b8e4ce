//! How fast the drain goes, and how long things wait before another try. Time is an argument.

use std::time::Duration;

use jiff::Timestamp;

const DOUBLE_EVERY: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(300);
/// Ample for finding that a job must wait.
const LOOK_AT_A_JOB: Duration = Duration::from_millis(1);

/// 1 s, doubled for each of the `tries` so far.
pub(super) fn backoff(tries: u32) -> Duration {
    Duration::from_secs(2_u64.saturating_pow(tries)).min(MAX_BACKOFF)
}

/// The wait of a job whose model is out. It lasts until the `depth` others have had their turn, or
/// the oldest would come round again and again before the newest.
pub(super) fn step_aside(delays: u32, depth: u64) -> Duration {
    let round = LOOK_AT_A_JOB * depth.try_into().unwrap_or(u32::MAX);
    backoff(delays + 1).max(round.min(MAX_BACKOFF))
}

/// Spares a provider that has just returned the whole backlog at once.
pub(super) struct Ramp {
    width: usize,
    changed_at: Timestamp,
}

impl Ramp {
    pub fn new(now: Timestamp) -> Self {
        Self { width: 1, changed_at: now }
    }

    /// How many jobs may run now, while more are waiting.
    pub fn width(&mut self, concurrency: usize, now: Timestamp) -> usize {
        if now >= self.changed_at + DOUBLE_EVERY {
            (self.width, self.changed_at) = (self.width * 2, now);
        }
        self.width = self.width.min(concurrency);
        self.width
    }

    pub fn slow_down(&mut self) {
        self.width = (self.width / 2).max(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millisecond(millis).unwrap()
    }

    #[test]
    fn the_ramp_doubles_each_second_up_to_the_concurrency_and_halves_on_a_failure() {
        let mut ramp = Ramp::new(at(0));
        let widths = [0, 999, 1000, 1500, 2000, 3000, 4000].map(|time| ramp.width(6, at(time)));
        assert_eq!(widths, [1, 1, 2, 2, 4, 6, 6]);
        ramp.slow_down();
        assert_eq!(ramp.width(6, at(4100)), 3);
    }

    #[test]
    fn a_long_pause_earns_one_doubling() {
        assert_eq!(Ramp::new(at(0)).width(100, at(60_000)), 2);
    }

    #[test]
    fn a_job_steps_aside_for_longer_in_a_long_line() {
        let waits = [(0, 10), (3, 10), (0, 100_000), (7, 100_000), (0, u64::MAX)];
        assert_eq!(waits.map(|(n, depth)| step_aside(n, depth).as_secs()), [2, 16, 100, 256, 300]);
    }

    #[test]
    fn backoff_doubles_up_to_five_minutes() {
        assert_eq!([0, 1, 4, 9, u32::MAX].map(|it| backoff(it).as_secs()), [1, 2, 16, 300, 300]);
    }
}
