//! One try at one job, and what its ending means for the job.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, future::FusedFuture};
use http::{HeaderValue, StatusCode};
use tokio::time::timeout;

use super::{
    Status, Store,
    blame::{needs_absent_provider, outage},
    job::Outcome,
    pace::{backoff, step_aside},
    store::{Ending, Lease, StoredRequest},
};
use crate::{
    protocol::{Api, ApiError, Request},
    provider::{Buffer, ReadError},
    route::{Call, Route, Served, ServedBody, Unserved},
};

const MAX_ATTEMPTS: u32 = 5;
/// The job was not tried, because the level of its model says that it should wait.
pub(super) const MODEL_DEFERRED: &str = "model_deferred";
/// Long enough for the probes that a failure sets off to open the breaker of a provider that is down.
const VERDICT_AFTER: Duration = Duration::from_secs(3);

pub(super) async fn run(store: Arc<Store>, route: Arc<Route>, lease: Lease) -> Ending {
    let postponed = |error| {
        let wait = match error {
            MODEL_DEFERRED => step_aside(lease.delays, route.read(|state, _| state.waiting_jobs())),
            _ => backoff(lease.delays + 1),
        };
        Ending::Postponed { wait, error, uses_attempt: false }
    };
    let Ok(stored) = store.request(&route.key.to_string(), &lease.id).await else {
        return postponed("store_unavailable");
    };
    let call = match stored.map(revive) {
        Some(Ok(Some(call))) => call,
        Some(Err(ReadError::OutOfMemory)) => return postponed("gateway_busy"),
        Some(Err(_)) => return unusable("request_too_large", "is over --max-buffered-mib"),
        Some(Ok(None)) | None => return unusable("unreadable_job", "cannot be read"),
    };
    // While no job can run, there is none to step aside for.
    let waiting =
        |error| if route.takes_jobs(None) { postponed(error) } else { Ending::HandedBack };
    let model = call.request.model();
    let may_run = route.takes_jobs(Some(&model));
    let Some(plan) = route.plan().filter(|_| may_run) else { return waiting(MODEL_DEFERRED) };
    let mut outage = pin!(outage(&route, &model).fuse());
    let mut serving = pin!(route.serve(plan, &call));
    let served = tokio::select! {
        biased;
        () = &mut outage => serving.await,
        served = &mut serving => served,
    };
    let unserved = match served {
        Ok(served) => return succeeded(served),
        Err(unserved) if unserved.retry_after.is_none() => {
            return failed(call.request.api, *unserved);
        }
        Err(unserved) => unserved,
    };
    let is_to_blame = !outage.is_terminated()
        && unserved.attempts > 0
        && !unserved.lacked_room
        && unserved.error.status != StatusCode::TOO_MANY_REQUESTS
        && !needs_absent_provider(&route, &model, &unserved)
        && timeout(VERDICT_AFTER, outage).await.is_err();
    match lease.attempts.saturating_add(1) {
        _ if !is_to_blame => waiting(unserved.error.code),
        MAX_ATTEMPTS.. => failed(call.request.api, *unserved),
        used => Ending::Postponed {
            wait: backoff(used),
            error: unserved.error.code,
            uses_attempt: true,
        },
    }
}

/// `None` when the record makes no sense.
fn revive(stored: StoredRequest) -> Result<Option<Call>, ReadError> {
    let mut body = Buffer::default();
    body.push(stored.body.as_bytes())?;
    let call = || {
        let request = Request::parse(Api::from_path(&stored.endpoint)?, body.freeze()).ok()?;
        let headers = stored
            .headers
            .iter()
            .map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
        Some(Call {
            request: request.unstreamed()?,
            headers: headers.collect::<Option<_>>()?,
            deadline: None,
            is_background: true,
        })
    };
    Ok(call())
}

fn text(bytes: &[u8]) -> String {
    // PostgreSQL stores no NUL, and JSON holds none.
    String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}")
}

fn name(provider: &HeaderValue) -> String {
    text(provider.as_bytes())
}

fn succeeded(served: Served) -> Ending {
    let ServedBody::Whole(body) = served.body else { unreachable!("a job asks for no stream") };
    Ending::Finished(Outcome {
        status: Status::Succeeded,
        provider: Some(name(&served.provider)),
        response: Some((200, text(&body))),
        ..Outcome::default()
    })
}

fn failed(api: Api, unserved: Unserved) -> Ending {
    let Unserved { error, verbatim, provider, .. } = unserved;
    let body: Bytes = verbatim.unwrap_or_else(|| error.body(api));
    Ending::Finished(Outcome {
        status: Status::Failed,
        provider: provider.as_ref().map(name),
        error: Some(error.code),
        response: Some((error.status.as_u16(), text(&body))),
        uses_attempt: true,
        by: None,
    })
}

/// The endpoint may be what was lost. Anthropic's shape has `error.message` just as OpenAI's does.
fn unusable(code: &'static str, why: &str) -> Ending {
    let message = format!("The stored request {why}.");
    let error = ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, code, message);
    failed(Api::Messages, *Box::<Unserved>::from(error))
}
