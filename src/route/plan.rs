//! A spec with its Secrets resolved: everything that a request needs, and nothing that changes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use http::HeaderValue;
use serde_json::json;
use tokio::sync::Notify;

use super::{
    ClientKeys, GeneratedKeys, Vault,
    probes::{SharedUpstream, Upstreams},
    vault::Reader,
};
use crate::{
    api::{
        self, DRILL_ANNOTATION, Drill, EventReason, KeyRef, LlmRouteSpec, MODE_ANNOTATION,
        OVERLAP_ANNOTATION, Problem, ProviderType, ROTATE_ANNOTATION, Span,
    },
    policy::{Cause, Failure, ProviderId, ProviderSettings, RouteSettings, RouteState},
    protocol::Api,
    provider::{Endpoint, Transport, check_url},
};

const DEFAULT_OVERLAP: Duration = Duration::from_secs(24 * 3600);

pub(super) type Notices = BTreeMap<String, (EventReason, String)>;

/// A route as its source, a cluster or a file, has it.
#[derive(Clone)]
pub struct Definition {
    pub uid: String,
    pub generation: i64,
    pub spec: Result<Arc<LlmRouteSpec>, Problem>,
    pub annotations: BTreeMap<String, String>,
    pub generated_keys: Option<GeneratedKeys>,
    /// Someone else's Secret has the name that the generated one needs.
    pub has_secret_conflict: bool,
}

impl Definition {
    fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn drill(&self) -> Option<Result<Drill, String>> {
        let drill = self.annotation(DRILL_ANNOTATION)?.parse::<Drill>().map_err(String::from);
        let is_known = |name: &String| {
            self.spec.iter().all(|spec| spec.providers.iter().any(|it| it.name == *name))
        };
        Some(drill.and_then(|drill| match drill.providers.iter().find(|name| !is_known(name)) {
            Some(name) => Err(format!("the route has no provider {:?}", format!("{name:.63}"))),
            None => Ok(drill),
        }))
    }

    pub fn wants_generated_keys(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.client_key_secret_ref.is_none())
    }

    /// The generated keys as they should be, given those that exist.
    pub fn wanted_keys(&self, now: jiff::Timestamp) -> GeneratedKeys {
        let rotation = self.annotation(ROTATE_ANNOTATION).unwrap_or_default();
        let overlap =
            self.annotation(OVERLAP_ANNOTATION).and_then(|text| text.parse::<Span>().ok());
        match self.generated_keys.clone() {
            Some(keys) => {
                keys.rotated(rotation, overlap.map_or(DEFAULT_OVERLAP, |span| span.0), now)
            }
            None => GeneratedKeys::new(rotation),
        }
    }

    pub(super) fn notices(&self, route: &str) -> Notices {
        let mut notices = Notices::new();
        if let Err(problem) = &self.spec {
            notices
                .insert(RouteState::SPEC.into(), (EventReason::InvalidSpec, problem.to_string()));
        }
        let mode =
            self.annotation(MODE_ANNOTATION).and_then(|text| text.parse::<api::Mode>().err());
        let overlap =
            self.annotation(OVERLAP_ANNOTATION).and_then(|text| text.parse::<Span>().err());
        let drill = self.drill().and_then(Result::err);
        for (name, why) in [
            (DRILL_ANNOTATION, drill),
            (MODE_ANNOTATION, mode),
            (OVERLAP_ANNOTATION, overlap.map(|it| it.to_string())),
        ] {
            if let Some(why) = why {
                notices.insert(
                    name.into(),
                    (EventReason::InvalidSpec, format!("Annotation {name} is ignored: {why}.")),
                );
            }
        }
        if self.has_secret_conflict {
            let name = GeneratedKeys::secret_name(route);
            let message = format!(
                "Secret {name} is not this route's, so no client key was generated. Delete it, or set clientKeySecretRef."
            );
            notices.insert(name, (EventReason::SecretConflict, message));
        }
        notices
    }

    pub(super) fn settings(&self, spec: &LlmRouteSpec) -> RouteSettings {
        let by_annotation = self.annotation(MODE_ANNOTATION).and_then(|text| text.parse().ok());
        RouteSettings {
            mode: by_annotation.unwrap_or(spec.mode),
            mode_source: if by_annotation.is_some() {
                "the llmroute.dev/mode annotation"
            } else {
                "spec.mode"
            },
            manual_threshold: spec.queue.manual_threshold.into(),
            has_external_depth: spec.queue.external_depth.is_some(),
            loop_guard: spec.loop_guard,
            sla: spec.sla,
            drill: self.drill().and_then(Result::ok),
            on_check_failure: spec.checks.as_ref().map(|checks| checks.on_failure),
            ..RouteSettings::default()
        }
    }

    pub(super) fn client_keys(
        &self,
        spec: &LlmRouteSpec,
        secrets: &mut Reader<'_>,
    ) -> Result<ClientKeys, Failure> {
        match &spec.client_key_secret_ref {
            Some(reference) => secrets.text(reference).map(ClientKeys::from_lines),
            None => Ok(self.generated_keys.clone().map(Into::into).unwrap_or_default()),
        }
    }
}

pub struct Plan {
    pub spec: Arc<LlmRouteSpec>,
    pub client_keys: ClientKeys,
    /// The values of the spec's late references.
    pub(super) secrets: Vec<(KeyRef, Result<String, Failure>)>,
    pub(super) links: Vec<Link>,
}

impl Plan {
    pub fn secret(&self, reference: &KeyRef) -> Result<&str, Failure> {
        match self.secrets.iter().find(|(known, _)| known == reference) {
            Some((_, value)) => value.as_deref().map_err(Clone::clone),
            None => Err(Failure::new(
                Cause::MissingSecret,
                format!("the route no longer uses Secret {}", reference.name),
            )),
        }
    }

    pub(super) fn link(&self, id: ProviderId) -> Option<&Link> {
        self.links.iter().find(|link| link.id == id)
    }
}

/// One provider of the chain.
pub(super) struct Link {
    pub id: ProviderId,
    pub settings: Arc<ProviderSettings>,
    /// Absent while its Secrets do not resolve.
    pub upstream: Option<Arc<SharedUpstream>>,
    /// Wakes the next request that waits for a slot.
    pub line: Arc<Notify>,
    pub name: HeaderValue,
    /// The two models as JSON strings.
    model: Bytes,
    embedding_model: Option<Bytes>,
}

impl Link {
    pub fn new(
        id: ProviderId,
        settings: Arc<ProviderSettings>,
        upstream: Option<Arc<SharedUpstream>>,
        line: Arc<Notify>,
    ) -> Self {
        let quoted =
            |text: &String| Bytes::from(serde_json::Value::from(text.as_str()).to_string());
        let spec = &settings.spec;
        Self {
            name: HeaderValue::from_str(&spec.name).unwrap_or(HeaderValue::from_static("unnamed")),
            model: quoted(&spec.model),
            embedding_model: spec.embedding_model.as_ref().map(quoted),
            id,
            settings,
            upstream,
            line,
        }
    }

    pub fn model(&self, api: Api) -> &Bytes {
        self.embedding_model.as_ref().filter(|_| api == Api::Embeddings).unwrap_or(&self.model)
    }

    pub fn speaks(&self, api: Api) -> bool {
        match api {
            Api::Embeddings => self.embedding_model.is_some(),
            Api::CountTokens => self.settings.spec.kind == ProviderType::Anthropic,
            Api::Chat | Api::Responses | Api::Messages => true,
        }
    }
}

/// A provider's merged settings, and where its calls go unless its Secrets do not resolve.
pub(super) fn resolve(
    route: &LlmRouteSpec,
    spec: &api::Provider,
    vault: &Vault,
    namespace: &str,
    upstreams: &Upstreams,
) -> (Arc<ProviderSettings>, Option<Arc<SharedUpstream>>) {
    let (mut settings, mut secrets) = (ProviderSettings::new(route, spec), vault.reader(namespace));
    let upstream = endpoint(&settings, namespace, &mut secrets)
        .and_then(|it| upstreams.get(namespace, it, &settings.probe));
    settings.unresolved = upstream.as_ref().err().cloned();
    settings.endpoint_digest = short_digest(&json!([spec.kind, spec.base_url(), spec.model]));
    // Versions, not values: a digest of a weak key could be reversed.
    settings.secrets_digest =
        short_digest(&json!([secrets.versions, spec.headers, spec.proxy_url, spec.gigachat]));
    if let Some(checks) = &route.checks {
        settings.checks_digest = short_digest(&json!([checks.cases, spec.adapt]));
    }
    (Arc::new(settings), upstream.ok())
}

fn endpoint(
    settings: &ProviderSettings,
    namespace: &str,
    secrets: &mut Reader<'_>,
) -> Result<Endpoint, Failure> {
    let spec = &settings.spec;
    let gigachat =
        (spec.kind == ProviderType::GigaChat).then(|| spec.gigachat.clone().unwrap_or_default());
    let ca = spec.ca.as_ref().and_then(api::Ca::reference);
    Ok(Endpoint {
        kind: spec.kind,
        base_url: check_url("baseUrl", spec.base_url())?,
        model: spec.model.clone(),
        api_key: spec
            .api_key_secret_ref
            .as_ref()
            .map(|it| secrets.line(it))
            .transpose()?
            .map(Into::into),
        headers: secrets.headers(&spec.headers)?,
        oauth: gigachat
            .map(|it| check_url("gigachat.authUrl", &it.auth_url.0).map(|url| (url, it.scope)))
            .transpose()?,
        transport: Transport {
            ca: ca
                .map(|(holder, reference)| secrets.bytes(holder, reference))
                .transpose()?
                .cloned(),
            proxy: spec.proxy_url.as_ref().map(|url| check_url("proxyUrl", &url.0)).transpose()?,
            connect_timeout: *settings.timeouts.connect,
            http2_for: spec.http2.then(|| namespace.into()),
        },
    })
}

fn short_digest(value: &serde_json::Value) -> String {
    let hash = digest(&SHA256, value.to_string().as_bytes());
    hash.as_ref()[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}
