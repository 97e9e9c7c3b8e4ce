//! One request to one provider, in that provider's dialect, and its answer back in the client's.

use std::{borrow::Cow, sync::atomic::Ordering::Relaxed};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use memchr::memmem;

use super::{
    Call,
    outbound::{MOST_COPIES, Outbound, foreign_dialect, prepare, rewriting, unsupported},
    plan::Link,
};
use crate::{
    policy::{Cause, Class, Failure},
    protocol::{
        Api,
        adapt::{self, Changes},
        translate::{Dialect, Upload},
    },
    provider::{Answer, AnswerBody, CallError, Claim, Payload, Upstream},
};

pub const ADAPTED: HeaderName = HeaderName::from_static("x-llmroute-adapted");
/// Vendors name one bad parameter at a time.
const MAX_REPAIRS: usize = 4;

/// A primary's refusal of a parameter is the client's to hear; a fallback's is ours to mend.
pub(super) async fn send(
    link: &Link,
    call: &Call,
    is_fallback: bool,
    mut memory: Claim,
) -> Result<Answer, CallError> {
    // The Secret arrived after this request had read the plan.
    let shared = link
        .upstream
        .as_ref()
        .ok_or_else(|| Failure::new(Cause::MissingSecret, "its Secrets did not resolve"))?;
    let (api, upstream) = (call.request.api, &shared.upstream);
    let dialect = foreign_dialect(link, api, shared.lacks_responses.load(Relaxed));
    match exchange(link, upstream, call, dialect, is_fallback, &mut memory).await {
        // Many compatible servers have no /responses.
        Err(error)
            if api == Api::Responses
                && dialect.is_none()
                && error.0.failure.cause == Cause::NotFound =>
        {
            let answer = Box::pin(exchange(
                link,
                upstream,
                call,
                Some(Dialect::Chat),
                is_fallback,
                &mut memory,
            ))
            .await?;
            // The same model answered on the other path, so it was the path that was not found.
            shared.lacks_responses.store(true, Relaxed);
            Ok(answer)
        }
        // That says nothing about its chat model.
        Err(mut error) if !api.generates() && error.0.failure.cause == Cause::NotFound => {
            error.0.failure.cause = Cause::UnknownState;
            Err(error)
        }
        outcome => outcome,
    }
}

async fn exchange(
    link: &Link,
    upstream: &Upstream,
    call: &Call,
    dialect: Option<Dialect>,
    is_fallback: bool,
    memory: &mut Claim,
) -> Result<Answer, CallError> {
    let Outbound { api, mut payload, uploads, replies, mut changes } =
        prepare(link, upstream, &call.request, dialect, memory)?;
    let headers = if dialect.is_some() {
        Cow::Owned(trace_headers(&call.headers))
    } else {
        Cow::Borrowed(&call.headers)
    };
    if !uploads.is_empty() {
        payload = Box::pin(attach(upstream, &payload, uploads)).await?;
    }
    let mut repairs = if is_fallback || dialect.is_some() { MAX_REPAIRS } else { 0 };
    let mut answer = loop {
        let mut error = match upstream.call(api, &payload, call.request.streamed, &headers).await {
            Ok(answer) => break answer,
            Err(error) => error,
        };
        let is_ours_to_mend =
            repairs > 0 && api.generates() && error.0.failure.class() == Class::Caller;
        let mended = match error.0.body.as_ref().filter(|_| is_ours_to_mend) {
            Some(refusal) => rewriting(memory, &call.request, MOST_COPIES, || {
                repair(api, &payload, refusal, &mut changes)
            })?,
            None => None,
        };
        let Some(body) = mended else {
            // The client's SDK cannot read another vendor's error.
            error.0.body.take_if(|_| {
                dialect.is_some_and(|it| it != Dialect::Chat || call.request.api.is_anthropic())
            });
            return Err(error);
        };
        (payload, repairs) = (Payload::whole(body), repairs - 1);
    };
    match (&mut answer.body, replies) {
        (_, None) => {}
        (AnswerBody::Whole(body, _), Some(mut replies)) => *body = replies.whole(body)?.into(),
        (AnswerBody::Streamed(stream), Some(replies)) => stream.translate(replies)?,
    }
    if !changes.is_empty() {
        let list: String =
            changes.join(", ").chars().filter(|c| *c == ' ' || c.is_ascii_graphic()).collect();
        answer.headers.extend(HeaderValue::try_from(list).ok().map(|list| (ADAPTED, list)));
    }
    Ok(answer)
}

/// The body to send in place of one that was refused, if a parameter was the trouble.
fn repair(
    api: Api,
    payload: &Payload,
    refusal: &[u8],
    changes: &mut Changes,
) -> Result<Option<Vec<u8>>, Failure> {
    let (body, refusal) = (payload.joined(), String::from_utf8_lossy(refusal));
    if let Some(mended) = adapt::repair(&body, &refusal, api == Api::Chat, changes) {
        return Ok(Some(mended));
    }
    adapt::unsupported_field(&body, &refusal)
        .map_or(Ok(None), |field| Err(unsupported(&format!("`{field}`"))))
}

/// The client's version and beta headers mean nothing in another dialect.
fn trace_headers(headers: &HeaderMap) -> HeaderMap {
    let traces = headers.iter().filter(|(name, _)| name.as_str().starts_with("trace"));
    traces.map(|(name, value)| (name.clone(), value.clone())).collect()
}

async fn attach(
    upstream: &Upstream,
    payload: &Payload,
    uploads: Vec<Upload>,
) -> Result<Payload, CallError> {
    let (mut rest, mut body) = (payload.joined(), Vec::new());
    // They are in the order of their placeholders.
    for Upload { placeholder, media_type, bytes } in uploads {
        let id = upstream.upload(&media_type, bytes.into()).await?;
        let at = memmem::find(&rest, placeholder.as_bytes()).expect("an upload has its place");
        body.extend_from_slice(&rest[..at]);
        body.extend_from_slice(id.as_bytes());
        rest = rest.slice(at + placeholder.len()..);
    }
    Ok(Payload([body.into(), rest, Bytes::new()]))
}
