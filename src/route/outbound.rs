//! A client's request as one provider must get it: passed through, or adapted and translated.

use std::{borrow::Cow, sync::atomic::Ordering::Relaxed};

use super::plan::Link;
use crate::{
    api::{Adapt, ProviderType},
    policy::{Cause, Failure},
    protocol::{
        Api, MAX_VALUES_TO_REWRITE, Request,
        adapt::{self, Changes},
        rewriting_bytes,
        translate::{self, Dialect, Replies, Untranslatable, Upload},
    },
    provider::{Claim, Payload, Share, Upstream},
};

/// Trimmed, translated and tuned.
pub(super) const MOST_COPIES: usize = 3;

pub(super) struct Outbound {
    pub api: Api,
    pub payload: Payload,
    pub uploads: Vec<Upload>,
    /// Present when the request was translated.
    pub replies: Option<Replies>,
    pub changes: Changes,
}

/// The dialect to translate into, unless the provider speaks the client's.
pub(super) fn foreign_dialect(link: &Link, api: Api, lacks_responses: bool) -> Option<Dialect> {
    match (link.settings.spec.kind, api) {
        (_, Api::Embeddings | Api::CountTokens) | (ProviderType::Anthropic, Api::Messages) => None,
        (ProviderType::Anthropic, _) => Some(Dialect::Messages),
        (ProviderType::GigaChat, _) => Some(Dialect::GigaChat),
        (_, Api::Chat) => None,
        (_, Api::Responses) if !lacks_responses => None,
        _ => Some(Dialect::Chat),
    }
}

pub(super) fn unsupported(feature: &str) -> Failure {
    Failure::new(Cause::Unsupported, format!("it cannot honour {feature}"))
}

/// Runs `work` with the memory to take `request` apart, and keeps that of one copy.
pub(super) fn rewriting<T>(
    memory: &mut Claim,
    request: &Request,
    copies: usize,
    work: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Failure> {
    let too_many = || {
        unsupported(&format!(
            "a request of over {MAX_VALUES_TO_REWRITE} JSON values, which would have to be rewritten for it"
        ))
    };
    let no_room = |_| {
        Failure::new(
            Cause::NoRoomForRequest,
            "the gateway has no memory left to rewrite the request for it",
        )
    };
    memory.resize(rewriting_bytes(&request.body, copies).ok_or_else(too_many)?).map_err(no_room)?;
    let outcome = work();
    memory.resize(request.body.len()).map_err(no_room)?;
    outcome
}

/// `memory` comes to stand for the payload, if that is a copy.
pub(super) fn prepare(
    link: &Link,
    upstream: &Upstream,
    request: &Request,
    dialect: Option<Dialect>,
    memory: &mut Claim,
) -> Result<Outbound, Failure> {
    let adapt = link.settings.spec.adapt.as_ref().filter(|_| request.api.generates());
    if dialect.is_none() && adapt.is_none() && !translate::has_translated_turns(request) {
        return Ok(passed_through(link, request, Changes::new()));
    }
    let copies = if dialect.is_some() && adapt.is_none() { 1 } else { MOST_COPIES };
    rewriting(memory, request, copies, || rewritten(link, upstream, request, adapt, dialect))
}

fn passed_through(link: &Link, request: &Request, changes: Changes) -> Outbound {
    let payload = Payload(request.with_model(link.model(request.api).clone()));
    Outbound { api: request.api, payload, uploads: Vec::new(), replies: None, changes }
}

fn rewritten(
    link: &Link,
    upstream: &Upstream,
    request: &Request,
    adapt: Option<&Adapt>,
    dialect: Option<Dialect>,
) -> Result<Outbound, Failure> {
    let mut changes = Changes::new();
    let with_body = |body: Vec<u8>| {
        Request::parse(request.api, body.into())
            .map_err(|error| Failure::new(Cause::BadRequest, error.message))
    };
    let mut request = Cow::Borrowed(request);
    if let Some(adapt) = adapt
        && let Some(body) = adapt::trim(adapt, &request, &mut changes).map_err(unsupported)?
    {
        request = Cow::Owned(with_body(body)?);
    }
    let mut outbound = match dialect {
        None => {
            if let Some(body) = translate::mend_history(&request) {
                request = Cow::Owned(with_body(body)?);
            }
            passed_through(link, &request, changes)
        }
        Some(dialect) => {
            let translated = translate::request(
                &request,
                dialect,
                &link.settings.spec.model,
                upstream.chat_limit_name(),
            )
            .map_err(|error| match error {
                Untranslatable::Unsupported(feature) => unsupported(&feature),
                Untranslatable::Malformed(why) => Failure {
                    remote_message: Some(why),
                    ..Failure::new(Cause::BadRequest, "it is malformed")
                },
            })?;
            changes.extend(translated.dropped.iter().map(|name| format!("dropped={name}")));
            let payload = Payload::whole(translated.body);
            let api = if dialect == Dialect::Messages { Api::Messages } else { Api::Chat };
            Outbound {
                api,
                payload,
                uploads: translated.uploads,
                replies: Some(translated.replies),
                changes,
            }
        }
    };
    if let Some(adapt) = adapt.filter(|adapt| adapt::tunes(adapt))
        && let Some(body) = adapt::tune(
            adapt,
            outbound.api,
            upstream.chat_limit_name(),
            &outbound.payload.joined(),
            &mut outbound.changes,
        )
    {
        outbound.payload = Payload::whole(body);
    }
    Ok(outbound)
}

/// Why the provider could never serve `request`, found out without calling it.
pub(super) fn objection(link: &Link, request: &Request, share: &Share) -> Option<Failure> {
    let shared = link.upstream.as_ref()?;
    let dialect = foreign_dialect(link, request.api, shared.lacks_responses.load(Relaxed));
    prepare(link, &shared.upstream, request, dialect, &mut Claim::for_copies(share))
        .err()
        .filter(|failure| failure.cause == Cause::Unsupported)
}
