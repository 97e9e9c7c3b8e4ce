//! Runs regression checks: on a schedule for a live route, and once for `llmroute check`.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use http::HeaderMap;
use jiff::Timestamp;
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::{
    Call, Plan, Route, Vault, clock, exchange,
    plan::{self, Link},
    probes::Upstreams,
};
use crate::{
    api::{Case, Checks, ChecksStatus, FailedCase, LlmRouteSpec, ProbeMode, RouteKey},
    policy::{Cause, Failure, ProviderId, Usage, between},
    protocol::case::{self, Judged},
    provider::{AnswerBody, Claim, Share},
};

const MAX_CASE_TIME: Duration = Duration::from_secs(120);
const ADMISSION_RETRY: Duration = Duration::from_secs(1);
/// An outage says nothing about quality, so the case is tried again, ever less often.
const OUTAGE_RETRY: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(600)];

async fn run_case(link: &Link, case: &Case) -> Result<(Judged, Usage), Failure> {
    let call = Call {
        request: case::request(case),
        headers: HeaderMap::new(),
        deadline: None,
        is_background: true,
    };
    let timeouts = &link.settings.timeouts;
    let limit = timeouts.response.map_or(timeouts.deadline.0.min(MAX_CASE_TIME), |limit| limit.0);
    let answer = tokio::time::timeout(
        limit,
        exchange::send(link, &call, true, Claim::for_copies(&Share::default())),
    )
    .await;
    match answer
        .map_err(|_| Failure::timeout("answer", limit))?
        .map_err(|error| error.0.failure)?
        .body
    {
        AnswerBody::Whole(reply, usage) => Ok((case::judge(&case.expect, &reply), usage)),
        AnswerBody::Streamed(_) => {
            Err(Failure::new(Cause::BadReply, "a stream that nobody asked for"))
        }
    }
}

/// Gives a check's slot back, also when an edit ends the run.
struct Slot<'a> {
    route: &'a Arc<Route>,
    provider: ProviderId,
    usage: Option<Usage>,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.route.release_probe(self.provider, self.usage);
    }
}

impl Route {
    pub(super) async fn keep_checking(self: Arc<Self>, plan: Arc<Plan>) {
        let Some(checks) = &plan.spec.checks else { return };
        let links = plan
            .links
            .iter()
            .filter(|link| link.upstream.is_some() && !link.settings.spec.disabled);
        join_all(links.map(|link| self.keep_checking_one(link, checks))).await;
    }

    async fn keep_checking_one(self: &Arc<Self>, link: &Link, checks: &Checks) {
        while let Some(due) =
            self.read(|state, _| Some(state.provider(link.id)?.checks_due_at(checks)))
        {
            tokio::time::sleep_until(clock::instant(due)).await;
            let mut failed = Vec::new();
            for case in &checks.cases {
                let fault = self.settle_case(link, case).await;
                failed.extend(fault.map(|message| FailedCase { name: case.name.clone(), message }));
            }
            let (passed, digest) =
                ((checks.cases.len() - failed.len()) as u32, link.settings.checks_digest.clone());
            self.with(|state, now| {
                state.set_checks(link.id, ChecksStatus { time: now, passed, failed, digest }, now)
            });
        }
    }

    /// Returns the case's fault, once the provider is well enough to be judged.
    async fn settle_case(self: &Arc<Self>, link: &Link, case: &Case) -> Option<String> {
        let [mut pause, longest_pause] = OUTAGE_RETRY;
        loop {
            if self.with_provider(link.id, |provider, now| provider.admit_check(now)) != Some(true)
            {
                tokio::time::sleep(ADMISSION_RETRY).await;
                continue;
            }
            let mut slot = Slot { route: self, provider: link.id, usage: None };
            match run_case(link, case).await {
                Ok((judged, usage)) => {
                    slot.usage = Some(usage);
                    return judged.fault;
                }
                Err(failure) if failure.cause.is_our_memory() => drop(slot),
                Err(failure) if failure.class().health().is_none() => return Some(failure.summary),
                // A provider that keeps passing its probes and failing this case has failed it.
                Err(failure)
                    if pause >= longest_pause
                        && link.settings.probe.mode == ProbeMode::Completion =>
                {
                    return Some(failure.summary);
                }
                Err(_) => drop(slot),
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 4).min(longest_pause);
        }
    }
}

/// One probe or one case on one provider.
#[skip_serializing_none]
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub route: String,
    pub provider: String,
    /// Absent for the probe.
    pub case: Option<String>,
    pub passed: bool,
    pub latency_millis: u64,
    pub tokens: u64,
    pub cost: Option<f64>,
    pub currency: Option<String>,
    pub message: Option<String>,
    pub answer: Option<String>,
}

/// Probes every enabled provider and runs the cases on it, without a live route.
#[derive(Default)]
pub struct Examiner(Upstreams);

impl Examiner {
    pub async fn examine(
        &self,
        key: &RouteKey,
        spec: &LlmRouteSpec,
        vault: &Vault,
    ) -> Vec<Finding> {
        let providers = spec.providers.iter().filter(|provider| !provider.disabled);
        let links = providers.map(|provider| {
            let (settings, upstream) =
                plan::resolve(spec, provider, vault, &key.namespace, &self.0);
            Link::new(ProviderId::default(), settings, upstream, Arc::default())
        });
        let cases = spec.checks.as_ref().map_or(&[][..], |checks| &checks.cases);
        join_all(links.map(|link| examine_one(key, link, cases)))
            .await
            .into_iter()
            .flatten()
            .collect()
    }
}

async fn examine_one(route: &RouteKey, link: Link, cases: &[Case]) -> Vec<Finding> {
    let settings = &link.settings;
    let finding =
        |case: Option<&Case>, began: Timestamp, usage: Usage, message: Option<String>| Finding {
            route: route.to_string(),
            provider: settings.spec.name.clone(),
            case: case.map(|case| case.name.clone()),
            passed: message.is_none(),
            latency_millis: between(began, clock::now()).as_millis() as u64,
            tokens: usage.tokens(),
            cost: settings.spec.price.as_ref().map(|price| usage.cost(price)),
            currency: settings.spec.price.as_ref().map(|price| price.currency.clone()),
            message,
            answer: None,
        };
    let (began, none) = (clock::now(), Usage::default());
    let Some(shared) = &link.upstream else {
        return vec![finding(
            None,
            began,
            none,
            settings.unresolved.as_ref().map(Failure::to_string),
        )];
    };
    let mode = if settings.probe.mode == ProbeMode::Models {
        ProbeMode::Models
    } else {
        ProbeMode::Completion
    };
    let mut findings = match shared.upstream.probe(mode, *settings.probe.timeout).await {
        Ok(usage) => vec![finding(None, began, usage, None)],
        Err(failure) => return vec![finding(None, began, none, Some(failure.to_string()))],
    };
    for case in cases {
        let began = clock::now();
        findings.push(match run_case(&link, case).await {
            Ok((judged, usage)) => Finding {
                answer: Some(judged.answer),
                ..finding(Some(case), began, usage, judged.fault)
            },
            Err(failure) => finding(Some(case), began, none, Some(failure.to_string())),
        });
    }
    findings
}
