//! Sends one request to one provider and judges what comes back.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, header};
use jiff::Timestamp;
use reqwest::{Client, Response};
use serde_json::Value;
use url::Url;

use super::{
    Endpoint, Payload, ReadError, TokenStream, Transports, max_body_bytes, network_failure,
    oauth::OAuth, payload::file_form, read_body, transport::was_turned_away,
};
use crate::{
    api::{ProbeMode, ProviderType},
    policy::{Cause, Failure, Usage},
    protocol::{Api, Classified, Scrubber, check_reply, classify, probe},
};

const MAX_RESENDS: u32 = 3;
const MAX_ERROR_BYTES: usize = 64 << 10;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct CallError(pub Box<Rejection>);

#[derive(Debug)]
pub struct Rejection {
    pub failure: Failure,
    pub status: StatusCode,
    /// The provider's own error body with keys scrubbed, where it may be repeated.
    pub body: Option<Bytes>,
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self(Box::new(Rejection { failure, status: StatusCode::BAD_GATEWAY, body: None }))
    }
}

impl From<ReadError> for CallError {
    fn from(error: ReadError) -> Self {
        let (cause, summary) = match error {
            ReadError::TooLarge => {
                (Cause::TooLarge, format!("a reply of over {} MiB", max_body_bytes() >> 20))
            }
            ReadError::OutOfMemory => {
                (Cause::NoRoomForReply, "the gateway has no memory left for the reply".into())
            }
            ReadError::Stalled => (Cause::Timeout, "the reply stopped coming".into()),
            ReadError::Broken(error) => (Cause::BrokenStream, network_failure(&*error).summary),
        };
        Failure::new(cause, summary).into()
    }
}

impl From<Classified> for CallError {
    fn from(classified: Classified) -> Self {
        let status = StatusCode::from_u16(classified.status).unwrap_or(StatusCode::BAD_GATEWAY);
        Self(Box::new(Rejection { failure: classified.failure, status, body: None }))
    }
}

impl CallError {
    fn with_body(classified: Classified, body: &[u8], scrubber: &Scrubber) -> Self {
        let is_repeatable = classified.is_repeatable && body.len() <= MAX_ERROR_BYTES;
        let mut error = Self::from(classified);
        error.0.body = is_repeatable.then(|| scrubber.scrub(&String::from_utf8_lossy(body)).into());
        error
    }
}

/// An answer that has really begun.
pub struct Answer {
    pub headers: HeaderMap,
    pub body: AnswerBody,
}

pub enum AnswerBody {
    /// Usage is zero where the provider gave none.
    Whole(Bytes, Usage),
    Streamed(Box<TokenStream>),
}

pub struct Upstream {
    endpoint: Endpoint,
    client: Arc<Client>,
    urls: [Url; Api::ALL.len()],
    headers: HeaderMap,
    scrubber: Arc<Scrubber>,
    oauth: Option<OAuth>,
    /// Whether probes call their limit `max_completion_tokens`.
    newer_limit_name: AtomicBool,
}

impl Upstream {
    pub fn new(endpoint: Endpoint, transports: &Transports) -> Result<Self, Failure> {
        let key = endpoint.api_key.as_deref().unwrap_or_default();
        let is_openai =
            endpoint.base_url.host_str().is_some_and(|host| host.ends_with("api.openai.com"));
        Ok(Self {
            client: transports.client(&endpoint.transport)?,
            urls: Api::ALL.map(|api| endpoint.url(api.path())),
            headers: endpoint.call_headers(),
            scrubber: Arc::new(endpoint.scrubber()),
            oauth: endpoint.oauth.clone().map(|(url, scope)| OAuth::new(url, scope, key)),
            newer_limit_name: (is_openai || endpoint.kind == ProviderType::AzureOpenAI).into(),
            endpoint,
        })
    }

    /// Returns once a whole reply has been checked, or a stream has brought its first real token.
    pub async fn call(
        &self,
        api: Api,
        payload: &Payload,
        streamed: bool,
        client_headers: &HeaderMap,
    ) -> Result<Answer, CallError> {
        let (response, scrubber) =
            self.send(&self.urls[api as usize], Some(payload), client_headers).await?;
        let (head, mut body) = http::Response::from(response).into_parts();
        let is_json = || {
            head.headers
                .get(header::CONTENT_TYPE)
                .is_some_and(|it| it.as_bytes().starts_with(b"application/json"))
        };
        if streamed && !is_json() {
            let stream = TokenStream::start(api, body, scrubber).await?;
            return Ok(Answer { headers: head.headers, body: AnswerBody::Streamed(stream) });
        }
        let body = read_body(&mut body, max_body_bytes()).await?;
        let usage = check_reply(api, &body, &scrubber)
            .map_err(|classified| CallError::with_body(classified, &body, &scrubber))?;
        if streamed {
            return Err(
                Failure::new(Cause::BadReply, "a whole reply to a request for a stream").into()
            );
        }
        Ok(Answer { headers: head.headers, body: AnswerBody::Whole(body, usage) })
    }

    /// What this provider calls the output limit of a chat request, as far as probes have shown.
    /// A server that does not take the older name says so, whereas some ignore the newer one.
    pub fn chat_limit_name(&self) -> &'static str {
        if self.newer_limit_name.load(Relaxed) { "max_completion_tokens" } else { "max_tokens" }
    }

    /// Stores an image with GigaChat, which takes none inline. Returns its id.
    pub async fn upload(&self, media_type: &str, image: Bytes) -> Result<String, CallError> {
        let (content_type, form) = file_form(media_type, image);
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, content_type)]);
        let (response, _) = self.send(&self.endpoint.url("files"), Some(&form), &headers).await?;
        let reply: Value = serde_json::from_slice(&read_error_body(&mut response.into()).await)
            .unwrap_or_default();
        // The id goes into a JSON body as it is.
        let id = reply["id"]
            .as_str()
            .filter(|id| id.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it)));
        Ok(id.ok_or_else(|| Failure::new(Cause::BadReply, "an upload got no file id"))?.into())
    }

    pub async fn probe(&self, mode: ProbeMode, timeout: Duration) -> Result<Usage, Failure> {
        let probed = tokio::time::timeout(timeout, self.probe_patiently(mode)).await;
        probed.unwrap_or_else(|_| Err(Failure::timeout("answer to a probe", timeout)))
    }

    async fn probe_patiently(&self, mode: ProbeMode) -> Result<Usage, Failure> {
        if mode != ProbeMode::Completion {
            let listed = self.send(&self.endpoint.url("models"), None, &HeaderMap::new()).await;
            return listed.map(|_| Usage::default()).map_err(|error| error.0.failure);
        }
        let newer = self.newer_limit_name.load(Relaxed);
        match self.complete(newer).await {
            Err(refusal) if refusal.cause == Cause::BadRequest && self.speaks_openai() => {
                let second_try = self.complete(!newer).await;
                if second_try.as_ref().is_err_and(|failure| failure.cause == Cause::BadRequest) {
                    return Err(refusal);
                }
                self.newer_limit_name.store(newer != second_try.is_ok(), Relaxed);
                second_try
            }
            outcome => outcome,
        }
    }

    fn speaks_openai(&self) -> bool {
        matches!(self.endpoint.kind, ProviderType::OpenAI | ProviderType::AzureOpenAI)
    }

    async fn complete(&self, newer_limit_name: bool) -> Result<Usage, Failure> {
        let api =
            if self.endpoint.kind == ProviderType::Anthropic { Api::Messages } else { Api::Chat };
        let payload = Payload::whole(probe::body(&self.endpoint.model, newer_limit_name));
        match self.call(api, &payload, false, &HeaderMap::new()).await {
            Ok(Answer { body: AnswerBody::Whole(_, usage), .. }) => Ok(usage),
            Err(error) if !probe::ran_out_of_tokens(&error.0.failure) => Err(error.0.failure),
            _ => Ok(Usage::default()),
        }
    }

    /// Returns a 2xx response, and the scrubber that knows the credentials it was asked with.
    async fn send(
        &self,
        url: &Url,
        payload: Option<&Payload>,
        client_headers: &HeaderMap,
    ) -> Result<(Response, Arc<Scrubber>), CallError> {
        let (mut refused_token, mut resends) = (None, 0);
        loop {
            let method = if payload.is_some() { Method::POST } else { Method::GET };
            let mut request = reqwest::Request::new(method, url.clone());
            *request.body_mut() = payload.map(Payload::to_body);
            *request.headers_mut() = self.headers.clone();
            for (name, value) in client_headers {
                // Betas add up; otherwise the route's own headers outrank a client's.
                if name.as_str().ends_with("-beta") {
                    request.headers_mut().append(name, value.clone());
                } else if !self.endpoint.headers.iter().any(|(own, _)| own == name) {
                    request.headers_mut().insert(name, value.clone());
                }
            }
            let token = match &self.oauth {
                // Boxed, so that every other provider's future stays small.
                Some(oauth) => Some(
                    Box::pin(oauth.token(&self.client, &self.scrubber, refused_token.as_ref()))
                        .await?,
                ),
                None => None,
            };
            if let Some(token) = &token {
                request.headers_mut().insert(header::AUTHORIZATION, token.header.clone());
            }
            let scrubber = token.as_ref().map_or(&self.scrubber, |token| &token.scrubber).clone();
            let response = match self.client.execute(request).await {
                Err(error) if resends < MAX_RESENDS && was_turned_away(&error) => {
                    resends += 1;
                    continue;
                }
                sent => sent.map_err(|error| self.endpoint.transport.failure(&error))?,
            };
            match response.status() {
                status if status.is_success() => return Ok((response, scrubber)),
                StatusCode::UNAUTHORIZED if token.is_some() && refused_token.is_none() => {
                    refused_token = token
                }
                _ => return Err(Box::pin(rejection(response, &scrubber)).await),
            }
        }
    }
}

/// Empty when the body is too long, slow or broken: the status must then speak for itself.
pub(super) async fn read_error_body(body: &mut reqwest::Body) -> Bytes {
    let read = tokio::time::timeout(ERROR_BODY_TIMEOUT, read_body(body, MAX_ERROR_BYTES)).await;
    read.ok().and_then(Result::ok).unwrap_or_default()
}

pub(super) async fn rejection(response: Response, scrubber: &Scrubber) -> CallError {
    let (head, mut body) = http::Response::from(response).into_parts();
    let body = read_error_body(&mut body).await;
    let classified =
        classify(head.status.as_u16(), &head.headers, &body, scrubber, Timestamp::now());
    CallError::with_body(classified, &body, scrubber)
}
