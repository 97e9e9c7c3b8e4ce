//! Plays the owner of a [`RouteState`]: jumps from tick to tick, and answers the probes.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    api::{BreakerState, EventReason, Level, LlmRouteSpec, LlmRouteStatus, ProviderStatus},
    policy::{
        Cause, Ending, Failure, Permit, ProviderId, ProviderSettings, ProviderState, Refusal,
        RouteSettings, RouteState, Transition, Turn, Turns, Usage, Verdict, between,
    },
};

/// The places of the providers `a` and `b` in the chain.
pub const A: usize = 0;
pub const B: usize = 1;
/// How long a provider takes to answer or to fail.
pub const LATENCY: Duration = millis(10);
/// What a passing probe uses.
pub const PROBE_USAGE: Usage = Usage { input: 8, output: 2 };

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn minutes(count: u64) -> Duration {
    secs(count * 60)
}

pub fn noon() -> Timestamp {
    "2030-01-01T12:00:00Z".parse().unwrap()
}

pub fn failure(cause: Cause) -> Failure {
    Failure::new(cause, format!("{cause:?}"))
}

pub fn retry_after(wait: Duration) -> Failure {
    Failure { retry_after: Some(wait), ..failure(Cause::RateLimited) }
}

/// What a provider does with the probes sent from now on.
#[derive(Clone, Debug)]
pub enum Behaviour {
    Answers,
    Fails(Failure),
    Hangs,
}

pub fn fails(cause: Cause) -> Behaviour {
    Behaviour::Fails(failure(cause))
}

struct Probe {
    provider: ProviderId,
    sent: Timestamp,
    ends: Timestamp,
    outcome: Result<Duration, Failure>,
}

pub struct Sim {
    pub state: RouteState,
    pub now: Timestamp,
    pub behaviour: [Behaviour; 2],
    /// When each provider was sent a probe.
    pub probes: [Vec<Timestamp>; 2],
    pub transitions: Vec<Transition>,
    /// When status was published.
    pub reports: Vec<Timestamp>,
    /// The status last published, which is all that a crash leaves behind.
    pub published: LlmRouteStatus,
    spec: Value,
    generation: i64,
    /// The version of each provider's Secret, or `None` while it is missing.
    secrets: [Option<u32>; 2],
    in_flight: Vec<Probe>,
    bodies: u64,
}

impl Sim {
    /// A route of `a` and `b`, at noon UTC, once both have passed their first probe.
    ///
    /// `settings` is a spec without `providers`; the keys `a` and `b` hold the providers' fields.
    pub fn new(settings: Value) -> Self {
        Self::with_turn(settings, Turns::new(noon()).take())
    }

    pub fn with_turn(settings: Value, turn: Turn) -> Self {
        let now = noon();
        let mut sim = Self {
            state: RouteState::resume(LlmRouteStatus::default(), turn, 1, now),
            now,
            behaviour: [Behaviour::Answers, Behaviour::Answers],
            probes: Default::default(),
            transitions: Vec::new(),
            reports: Vec::new(),
            published: LlmRouteStatus::default(),
            spec: Value::Null,
            generation: 0,
            secrets: [Some(0); 2],
            in_flight: Vec::new(),
            bodies: 0,
        };
        sim.edit(settings);
        sim.run(secs(1));
        sim.probes = Default::default();
        sim.reports.clear();
        sim
    }

    /// A request that takes the given time, or fails at once.
    pub fn timed_call(&mut self, provider: usize, outcome: Result<Duration, Cause>) {
        let (id, sent) = (self.state.providers()[provider].id, self.now);
        let permit = self.state.update(id, sent, |it| it.admit(0, false, sent)).unwrap().unwrap();
        self.run(outcome.unwrap_or_default());
        let (now, failure) = (self.now, outcome.map_err(failure));
        self.state.update(id, now, |it| {
            let verdict = match &failure {
                Ok(_) => Verdict::Answered(it.answer_started(&permit, false, now)),
                Err(failure) => Verdict::Failed(failure),
            };
            it.finish(
                permit,
                Ending { verdict, usage: Usage::default(), is_retry: false, fingerprint: None },
                now,
            )
        });
    }

    pub fn with_defaults() -> Self {
        Self::new(json!({}))
    }

    /// Replaces the spec.
    pub fn edit(&mut self, mut settings: Value) {
        let providers = ["a", "b"].map(|name| {
            let mut provider = json!({"name": name, "model": "m"});
            if let Some(Value::Object(fields)) = settings.as_object_mut().unwrap().remove(name) {
                provider.as_object_mut().unwrap().extend(fields);
            }
            provider
        });
        settings["providers"] = json!(providers);
        (self.spec, self.generation) = (settings, self.generation + 1);
        self.configure();
    }

    pub fn set_secret(&mut self, provider: usize, version: Option<u32>) {
        self.secrets[provider] = version;
        self.configure();
    }

    fn configure(&mut self) {
        let spec = LlmRouteSpec::decode(&self.spec).unwrap();
        let providers = spec.providers.iter().zip(self.secrets).map(|(provider, secret)| {
            Arc::new(ProviderSettings {
                endpoint_digest: provider.model.clone(),
                secrets_digest: format!("{secret:?}"),
                unresolved: secret.is_none().then(|| failure(Cause::MissingSecret)),
                ..ProviderSettings::new(&spec, provider)
            })
        });
        let dependencies = spec.dependencies.iter().map(|it| (it.name.clone(), it.critical));
        let settings = RouteSettings {
            providers: providers.collect(),
            mode: spec.mode,
            manual_threshold: spec.queue.manual_threshold.into(),
            has_external_depth: spec.queue.external_depth.is_some(),
            dependencies: dependencies.collect(),
            loop_guard: spec.loop_guard,
            sla: spec.sla,
            ..Default::default()
        };
        self.state.configure(self.generation, Some(settings), Default::default(), self.now);
        self.run(Duration::ZERO);
    }

    /// Starts a new process from the published status, as the API server would return it.
    pub fn restart(&mut self) {
        let status = serde_json::from_value(json!(self.published)).unwrap();
        self.state = RouteState::resume(status, self.state.turn(), 2, self.now);
        self.in_flight.clear();
        self.configure();
    }

    pub fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.step(end) {}
    }

    /// Returns how long it took for `holds` to become true.
    pub fn run_until(&mut self, holds: impl Fn(&Self) -> bool) -> Duration {
        let (start, limit) = (self.now, self.now + minutes(60));
        self.run(Duration::ZERO);
        while !holds(self) {
            assert!(self.step(limit), "it never happened: {:#?}", self.status());
        }
        between(start, self.now)
    }

    /// Jumps to the next thing that happens. Returns false, at `end`, if nothing does until then.
    fn step(&mut self, end: Timestamp) -> bool {
        let tick = self.tick();
        let next = self.in_flight.iter().map(|probe| probe.ends).fold(tick, Timestamp::min);
        let now = next.min(end);
        self.now = now;
        let landed: Vec<_> = self.in_flight.extract_if(.., |probe| probe.ends <= now).collect();
        for Probe { provider, sent, outcome, .. } in landed {
            let usage = if outcome.is_ok() { PROBE_USAGE } else { Usage::default() };
            self.state.update(provider, now, |it| it.release_probe(Some(usage), now));
            let outcome = outcome.as_ref().copied();
            self.state.update(provider, now, |it| it.observe_probe(sent, outcome, now));
        }
        self.tick();
        next <= end
    }

    /// Does what is due now, and returns the time of the next tick.
    fn tick(&mut self) -> Timestamp {
        // One provider's tick can make an earlier one's due, which takes a second round.
        for _ in 0..2 {
            for id in self.state.tick(self.now) {
                self.send_probe(id);
            }
            let effects = self.state.take_effects();
            self.transitions.extend(effects.transitions);
            if effects.report {
                self.reports.push(self.now);
                self.published = self.status();
            }
            let next = self.state.next_tick(self.now);
            if next > self.now {
                return next;
            }
        }
        panic!("a busy loop at {}: {:#?}", self.now, self.state);
    }

    fn send_probe(&mut self, provider: ProviderId) {
        let index = self.state.providers().iter().position(|it| it.id == provider).unwrap();
        let timeout = *self.state.providers()[index].settings.probe.timeout;
        let (delay, outcome) = match &self.behaviour[index] {
            Behaviour::Answers => (LATENCY, Ok(LATENCY)),
            Behaviour::Fails(failure) => (LATENCY, Err(failure.clone())),
            Behaviour::Hangs => (timeout, Err(failure(Cause::Timeout))),
        };
        self.probes[index].push(self.now);
        self.in_flight.push(Probe { provider, sent: self.now, ends: self.now + delay, outcome });
    }

    pub fn is_probing(&self) -> bool {
        !self.in_flight.is_empty()
    }

    pub fn with<T>(
        &mut self,
        provider: usize,
        change: impl FnOnce(&mut ProviderState, Timestamp) -> T,
    ) -> T {
        let (id, now) = (self.state.providers()[provider].id, self.now);
        self.state.update(id, now, |it| change(it, now)).unwrap()
    }

    pub fn admit(&mut self, provider: usize) -> Result<Permit, Refusal> {
        self.with(provider, |it, now| it.admit(0, false, now))
    }

    /// The ending of a first attempt whose body has not been seen before.
    pub fn ending<'a>(&mut self, verdict: Verdict<'a>) -> Ending<'a> {
        self.bodies += 1;
        Ending { verdict, usage: Usage::default(), is_retry: false, fingerprint: Some(self.bodies) }
    }

    pub fn finish_as(&mut self, permit: Permit, ending: Ending<'_>) {
        let now = self.now;
        self.state.update(permit.provider, now, |it| it.finish(permit, ending, now));
        self.run(Duration::ZERO);
    }

    pub fn finish(&mut self, permit: Permit, verdict: Verdict<'_>) {
        let ending = self.ending(verdict);
        self.finish_as(permit, ending);
    }

    /// A whole request, which must be let in.
    pub fn call(&mut self, provider: usize, ending: Ending<'_>) {
        let permit = self.admit(provider).unwrap();
        self.run(LATENCY);
        if let Verdict::Answered(_) = ending.verdict {
            self.with(provider, |it, now| it.answer_started(&permit, false, now));
        }
        self.finish_as(permit, ending);
    }

    pub fn request_passes(&mut self, provider: usize) {
        let ending = self.ending(Verdict::Answered(LATENCY));
        self.call(provider, ending);
    }

    pub fn requests_fail(&mut self, provider: usize, count: usize, failure: &Failure) {
        for _ in 0..count {
            let ending = self.ending(Verdict::Failed(failure));
            self.call(provider, ending);
        }
    }

    /// Runs until the probes have taken the provider out.
    pub fn take_out(&mut self, provider: usize, behaviour: Behaviour) {
        self.behaviour[provider] = behaviour;
        self.run_until(|sim| !sim.is_usable(provider));
    }

    /// Returns how long the provider took to become usable.
    pub fn heal(&mut self, provider: usize) -> Duration {
        self.behaviour[provider] = Behaviour::Answers;
        self.run_until(|sim| sim.is_usable(provider))
    }

    /// Returns the time until the provider is next probed.
    pub fn next_probe(&mut self, provider: usize) -> Duration {
        let before = self.probes[provider].len();
        self.run_until(|sim| sim.probes[provider].len() > before)
    }

    pub fn status(&self) -> LlmRouteStatus {
        self.state.status(self.now)
    }

    pub fn provider(&self, provider: usize) -> ProviderStatus {
        self.state.providers()[provider].status(self.now)
    }

    pub fn is_usable(&self, provider: usize) -> bool {
        self.state.providers()[provider].is_usable()
    }

    pub fn breaker(&self, provider: usize) -> BreakerState {
        self.provider(provider).breaker
    }

    pub fn level(&self) -> Level {
        self.state.level()
    }

    pub fn condition(&self, kind: &str) -> bool {
        self.status().conditions.iter().find(|it| it.type_ == kind).unwrap().status == "True"
    }

    /// The reasons announced since the last look.
    pub fn news(&mut self) -> Vec<EventReason> {
        self.run(Duration::ZERO);
        self.transitions.drain(..).map(|transition| transition.reason).collect()
    }
}

/// To the nearest second, which hides the latency of probes.
pub fn rounded(duration: Duration) -> u64 {
    (duration + millis(500)).as_secs()
}

pub fn gaps(times: &[Timestamp]) -> Vec<Duration> {
    times.windows(2).map(|pair| between(pair[0], pair[1])).collect()
}
