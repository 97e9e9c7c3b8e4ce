//! Sends attempt spans to an OpenTelemetry collector, as OTLP over HTTP with JSON.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::call::call;
use crate::{
    api::ProviderType,
    protocol::Api,
    route::{AttemptSpan, collect_spans},
};

const BATCH: usize = 512;
const GATHER: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);
const KIND_CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;

/// Collects from this call on. Spans that the collector does not take are dropped.
pub fn export(
    client: Arc<reqwest::Client>,
    mut endpoint: Url,
    stop: CancellationToken,
) -> impl Future<Output = ()> {
    let mut spans = collect_spans();
    endpoint.set_path(&format!("{}/v1/traces", endpoint.path().trim_end_matches('/')));
    async move {
        let (mut batch, mut was_failing) = (Vec::new(), false);
        while !(stop.is_cancelled() && (spans.is_empty() || was_failing)) {
            if spans.len() < BATCH {
                stop.run_until_cancelled(tokio::time::sleep(GATHER)).await;
            }
            if spans.is_empty() {
                continue;
            }
            spans.recv_many(&mut batch, BATCH).await;
            let body = request(batch.drain(..).map(|span| encode(&span)).collect());
            let post = client.post(endpoint.clone()).header("content-type", "application/json");
            let sent = call(post.body(body).timeout(TIMEOUT)).await;
            if !was_failing && let Err(error) = &sent {
                tracing::warn!(%error, "the collector takes no spans; dropping them");
            }
            was_failing = sent.is_err();
        }
    }
}

fn request(spans: Vec<Value>) -> String {
    let resource = json!({"attributes": [text("service.name", "llmroute"), text("service.version", env!("CARGO_PKG_VERSION"))]});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "llmroute"}, "spans": spans}]}]}).to_string()
}

fn text(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

fn number(key: &str, value: u32) -> Value {
    json!({"key": key, "value": {"intValue": value.to_string()}})
}

/// Follows the GenAI semantic conventions, and holds no prompt or answer.
fn encode(span: &AttemptSpan) -> Value {
    let spec = &span.provider.spec;
    let (operation, model) = match span.api {
        Api::Embeddings => ("embeddings", spec.embedding_model.as_ref().unwrap_or(&spec.model)),
        Api::CountTokens => ("count_tokens", &spec.model),
        Api::Chat | Api::Responses | Api::Messages => ("chat", &spec.model),
    };
    let vendor = match spec.kind {
        ProviderType::OpenAI => "openai",
        ProviderType::AzureOpenAI => "azure.ai.openai",
        ProviderType::Anthropic => "anthropic",
        ProviderType::GigaChat => "gigachat",
    };
    let mut attributes = vec![
        text("gen_ai.operation.name", operation),
        text("gen_ai.provider.name", vendor),
        text("gen_ai.request.model", model),
        text("llmroute.route", &span.route.to_string()),
        text("llmroute.provider", &spec.name),
        number("llmroute.attempt", span.attempt),
    ];
    attributes.extend(
        Url::parse(spec.base_url())
            .ok()
            .and_then(|url| Some(text("server.address", url.host_str()?))),
    );
    match span.outcome {
        Some(Ok(())) => attributes.extend([
            number("gen_ai.usage.input_tokens", span.usage.input),
            number("gen_ai.usage.output_tokens", span.usage.output),
        ]),
        Some(Err(cause)) => attributes.push(text("error.type", &format!("{cause:?}"))),
        None => attributes.push(json!({"key": "llmroute.cancelled", "value": {"boolValue": true}})),
    }
    json!({
        "traceId": format!("{:032x}", span.parent.trace),
        "spanId": format!("{:016x}", fastrand::u64(1..)),
        "parentSpanId": span.parent.span.map(|id| format!("{id:016x}")).unwrap_or_default(),
        "name": format!("{operation} {model}"),
        "kind": KIND_CLIENT,
        "startTimeUnixNano": span.start.as_nanosecond().to_string(),
        "endTimeUnixNano": span.end.as_nanosecond().to_string(),
        "attributes": attributes,
        "status": {"code": if matches!(span.outcome, Some(Err(_))) { STATUS_ERROR } else { 0 }},
    })
}
