//! When a provider that is in use gets its next probe.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::{Probe, ProbeMode};

pub(super) const BURST_SPACING: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Default)]
pub(super) struct Schedule {
    pub last_sent: Option<Timestamp>,
    /// When a request last passed.
    pub last_proof: Option<Timestamp>,
    /// No periodic probe goes before this, unless a probe ends first.
    postponed_until: Option<Timestamp>,
    /// Probes that check on a suspicion: how many are left, and the earliest time for the next.
    burst: Option<(u32, Timestamp)>,
    /// Up to a tenth of the interval, by which the next periodic probe comes early.
    jitter: f64,
    /// The provider refused the last probe as malformed, so probes prove only that it is up.
    pub rejected: bool,
}

impl Schedule {
    /// Whether a passing probe shows that the provider can generate.
    pub fn is_conclusive(&self, settings: &Probe) -> bool {
        settings.mode == ProbeMode::Completion && !self.rejected
    }

    pub fn next_of_burst(&self) -> Option<Timestamp> {
        self.burst.map(|(_, at)| at)
    }

    pub fn next_periodic(&self, settings: &Probe) -> Timestamp {
        let interval = settings.interval.mul_f64(1.0 - self.jitter);
        let periodic = self.last_sent.max(self.last_proof).map(|last| last + interval);
        periodic.max(self.postponed_until).unwrap_or(Timestamp::MIN)
    }

    pub fn postpone(&mut self, until: Timestamp) {
        self.postponed_until = self.postponed_until.max(Some(until));
    }

    pub fn start_burst(&mut self, probes: u32, at: Timestamp) {
        let at = self.last_sent.map_or(at, |last| at.max(last + BURST_SPACING));
        self.burst = Some(match self.burst {
            Some((left, planned)) => (left.max(probes), planned.min(at)),
            None => (probes, at),
        });
    }

    pub fn end_burst(&mut self) {
        self.burst = None;
    }

    pub fn sent(&mut self, settings: &Probe, chance: f64, now: Timestamp) {
        self.last_sent = Some(now);
        self.postpone(now + *settings.timeout);
        self.jitter = chance / 10.0;
        self.burst =
            self.burst.filter(|burst| burst.0 > 1).map(|burst| (burst.0 - 1, now + BURST_SPACING));
    }

    /// A probe has ended, perhaps one that another route sent.
    pub fn ended(&mut self, sent: Timestamp) {
        self.postponed_until = None;
        self.last_sent = self.last_sent.max(Some(sent));
        if let Some((_, at)) = &mut self.burst {
            *at = (*at).max(sent + BURST_SPACING);
        }
    }
}
