//! A job, as the API shows it and as an export holds it.

use std::{fmt, str::FromStr, time::Duration};

use aws_lc_rs::digest::{Context, SHA256};
use base64::{Engine, engine::general_purpose::STANDARD};
use http::HeaderMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_with::skip_serializing_none;
use uuid::Uuid;

use super::{Error, store::FORMAT};
use crate::protocol::Request;

const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Queued,
    Running,
    Claimed,
    Succeeded,
    Failed,
    Cancelled,
}

impl Status {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Status {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// Only in an export.
    pub format: Option<i64>,
    /// Ids sort in the order of arrival.
    pub id: String,
    pub route: String,
    pub endpoint: String,
    pub status: Status,
    pub created_at: Timestamp,
    pub due_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    pub attempts: u32,
    pub manual: bool,
    pub by: Option<String>,
    pub provider: Option<String>,
    pub error: Option<String>,
    pub idempotency_key: Option<String>,
    /// Of the request that came with `idempotency_key`. Only in an export.
    pub fingerprint: Option<String>,
    pub callback: Option<Delivery>,
    /// The client's headers that a provider may see. Only in an export.
    pub headers: Option<Vec<(String, String)>>,
    pub request: Option<Box<RawValue>>,
    pub response_status: Option<u16>,
    pub response: Option<Box<RawValue>>,
}

#[skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub delivered: bool,
    pub attempts: u32,
    pub next_at: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    pub jobs: Vec<Job>,
    pub next: Option<String>,
}

/// Which of a route's jobs a page holds.
#[derive(Clone, Debug)]
pub struct Filter {
    pub status: Option<Status>,
    pub after: String,
    pub limit: u32,
}

impl Filter {
    pub const MAX_LIMIT: u32 = 1000;
}

impl Default for Filter {
    fn default() -> Self {
        Self { status: None, after: String::new(), limit: 100 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Imported {
    pub imported: u64,
    pub skipped: u64,
}

/// How a job ends.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub status: Status,
    pub provider: Option<String>,
    pub by: Option<String>,
    pub error: Option<&'static str>,
    pub response: Option<(u16, String)>,
    pub uses_attempt: bool,
}

impl Outcome {
    /// Why it failed, in words that quote neither the job nor a provider.
    pub(super) fn summary(&self) -> String {
        let (error, status) =
            (self.error.unwrap_or_default(), self.response.as_ref().map_or(0, |it| it.0));
        match &self.provider {
            Some(provider) => format!("{error} (HTTP {status} from {provider})"),
            None => error.into(),
        }
    }
}

/// What its route says is to become of a finished job.
#[derive(Clone, Copy, Debug)]
pub struct Aftercare {
    pub retention: Duration,
    pub has_callback: bool,
}

impl Job {
    pub fn new(
        route: String,
        request: &Request,
        headers: &HeaderMap,
        idempotency_key: Option<&str>,
        now: Timestamp,
    ) -> Self {
        let headers = headers
            .iter()
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())));
        Self {
            id: format!("job_{}", Uuid::now_v7().simple()),
            route,
            endpoint: request.api.path().into(),
            created_at: Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now),
            idempotency_key: idempotency_key.map(Into::into),
            fingerprint: idempotency_key.map(|_| fingerprint(request)),
            headers: Some(headers.collect()),
            request: Some(json_or_text(&String::from_utf8_lossy(&request.body))),
            ..Self::default()
        }
    }

    pub fn is_id(text: &str) -> bool {
        text.strip_prefix("job_")
            .is_some_and(|rest| rest.bytes().all(|c| c.is_ascii_alphanumeric()))
    }

    pub fn belongs_to(&self, route: &str) -> Result<(), Error> {
        let why = || format!("{} belongs to {}, not to {route}", self.id, self.route);
        if self.route == route { Ok(()) } else { Err(Error::Invalid("invalid_job", why())) }
    }

    pub(super) fn size(&self) -> usize {
        self.request.iter().chain(&self.response).map(|body| body.get().len()).sum()
    }

    pub fn to_line(&self) -> String {
        let json = serde_json::to_string(self).expect("a job has only string keys");
        // Bodies keep their senders' layout, in which a line break can only be white space.
        json.replace(['\n', '\r'], " ") + "\n"
    }

    /// Reads a line of an export. Its worker did not come along, so a running job is queued again.
    pub fn from_line(line: &str) -> Result<Self, String> {
        let mut job: Self = serde_json::from_str(line).map_err(|error| error.to_string())?;
        let format = job.format.ok_or("it has no `format`, so it is not from an export")?;
        if format > FORMAT {
            return Err(format!("its format is {format}, and this llmroute reads up to {FORMAT}"));
        }
        if !Self::is_id(&job.id) {
            return Err("its `id` is not a job's".into());
        }
        let optional = [&job.by, &job.provider, &job.error, &job.idempotency_key, &job.fingerprint];
        let names = optional.into_iter().flatten().chain([&job.id, &job.endpoint]);
        if !names.map(String::as_str).all(is_name) || !job.route.split('/').all(is_name) {
            return Err("a field is empty, too long or has a control character".into());
        }
        if [job.finished_at, job.expires_at].map(|it| it.is_some()) != [job.status.is_final(); 2] {
            return Err("`finishedAt` and `expiresAt` go with a final `status`".into());
        }
        if job.status != Status::Claimed || job.due_at.is_none() {
            job.due_at = None;
            job.status = if job.status.is_final() { job.status } else { Status::Queued };
        }
        Ok(job)
    }

    /// Refuses when the job is not among the `allowed`.
    pub(super) fn expect(&self, allowed: &[Status]) -> Result<(), Error> {
        match self.status {
            status if allowed.contains(&status) => Ok(()),
            Status::Running => Err(Error::Held("a worker".into())),
            Status::Claimed => Err(Error::Held(self.by.clone().unwrap_or("a person".into()))),
            status => Err(Error::Finished(status)),
        }
    }
}

pub(super) fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

pub(super) fn fingerprint(request: &Request) -> String {
    let mut hash = Context::new(&SHA256);
    hash.update(request.api.path().as_bytes());
    hash.update(request.body.trim_ascii());
    STANDARD.encode(hash.finish())
}

/// A damaged body is shown as a string, so that what is left of it can be read.
pub(super) fn json_or_text(text: &str) -> Box<RawValue> {
    serde_json::from_str(text)
        .or_else(|_| serde_json::value::to_raw_value(text))
        .expect("a string is JSON")
}
