//! What people ask for: one provider of the chain.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Adapt, BreakerOverride, Header, Holder, HttpUrl, KeyRef, ProbeOverride, Span, TimeoutsOverride,
    spec::NAME_PATTERN,
};

/// One model at one endpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.baseUrl) || has(self.apiKeySecretRef)",
        "message": "set apiKeySecretRef to use the vendor's API, or baseUrl for a server that needs no key",
    },
    {
        "rule": "self.type != 'AzureOpenAI' || has(self.baseUrl)",
        "message": "AzureOpenAI needs baseUrl, such as https://RESOURCE.openai.azure.com/openai/v1",
    },
    {
        "rule": "self.type != 'GigaChat' || has(self.apiKeySecretRef)",
        "message": "GigaChat needs apiKeySecretRef, holding the authorization key",
    },
    {
        "rule": "self.type == 'GigaChat' || !has(self.gigachat)",
        "message": "gigachat applies only to type GigaChat: remove it or change the type",
    },
    {
        "rule": "self.type != 'Anthropic' || !has(self.embeddingModel)",
        "message": "Anthropic serves no embeddings: remove embeddingModel",
    },
    {
        "rule": "!has(self.limits) || !has(self.limits.costPerDay) || has(self.price)",
        "message": "limits.costPerDay needs price",
    },
]))]
pub struct Provider {
    /// Its name in status, Events and reply headers.
    #[schemars(length(min = 1, max = 63), pattern(NAME_PATTERN))]
    pub name: String,
    /// The API that it speaks. OpenAI also covers compatible servers such as vLLM and Ollama.
    #[serde(default, rename = "type")]
    pub kind: ProviderType,
    /// The model to call, in place of the one that the client names. On Azure, the deployment.
    #[schemars(length(min = 1, max = 256))]
    pub model: String,
    /// The API's root, including /v1. The vendor's own by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<HttpUrl>,
    /// The Secret that holds the API key. It must have the label llmroute.dev/secret=true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key_secret_ref: Option<KeyRef>,
    /// Serve only requests that name one of these models. Empty serves any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(min = 1, max = 256)))]
    pub for_models: Vec<String>,
    /// Leaves the provider out of the chain, and stops probing it.
    #[serde(default)]
    pub disabled: bool,
    /// The model for embeddings. They fail over only between providers with the same one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub embedding_model: Option<String>,
    /// Extra headers for every call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub headers: Vec<Header>,
    /// PEM certificates to trust besides the system's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<Ca>,
    /// An HTTP proxy for every call. Proxy environment variables are ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy_url: Option<HttpUrl>,
    /// Speaks HTTP/2, so that all calls share one connection. Keep limits.maxConcurrent within the
    /// server's limit on streams.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub http2: bool,
    /// How a GigaChat provider gets its tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gigachat: Option<GigaChat>,
    /// What tokens cost, for reporting spend and for limits.costPerDay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    /// The provider's own slots, waiting line and budgets. A request that finds them spent moves on.
    #[serde(default)]
    pub limits: Limits,
    /// How requests are cut down to suit this provider. Replies list the changes in x-llmroute-adapted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapt: Option<Adapt>,
    /// Overrides the route's breaker, field by field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breaker: Option<BreakerOverride>,
    /// Overrides the route's probe, field by field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<ProbeOverride>,
    /// Overrides the route's timeouts, field by field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeouts: Option<TimeoutsOverride>,
}

impl Provider {
    pub fn base_url(&self) -> &str {
        match (&self.base_url, self.kind) {
            (Some(url), _) => &url.0,
            (None, ProviderType::OpenAI) => "https://api.openai.com/v1",
            (None, ProviderType::Anthropic) => "https://api.anthropic.com/v1",
            (None, ProviderType::GigaChat) => "https://api.giga.chat/v1",
            // Azure has no default, and its key must not go to another vendor.
            (None, ProviderType::AzureOpenAI) => "",
        }
    }

    pub fn max_concurrent(&self) -> u32 {
        let scope = self.gigachat.as_ref().map(|settings| settings.scope).unwrap_or_default();
        self.limits.max_concurrent.unwrap_or(match (self.kind, scope) {
            (ProviderType::GigaChat, GigaChatScope::Personal) => 1,
            (ProviderType::GigaChat, _) => 10,
            _ => 1000,
        })
    }

    pub fn serves_model(&self, model: &str) -> bool {
        self.for_models.is_empty() || self.for_models.iter().any(|served| served == model)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ProviderType {
    #[default]
    OpenAI,
    AzureOpenAI,
    Anthropic,
    GigaChat,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.secretRef) != has(self.configMapRef)",
    "message": "set exactly one of secretRef and configMapRef",
}]))]
pub struct Ca {
    /// A Secret that holds them, with the label llmroute.dev/secret=true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<KeyRef>,
    /// A ConfigMap that holds them, with the label llmroute.dev/secret=true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_ref: Option<KeyRef>,
}

impl Ca {
    pub fn reference(&self) -> Option<(Holder, &KeyRef)> {
        let secret = self.secret_ref.as_ref().map(|reference| (Holder::Secret, reference));
        secret.or(self.config_map_ref.as_ref().map(|reference| (Holder::ConfigMap, reference)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct GigaChat {
    /// The kind of account: personal, prepaid (B2B) or postpaid (CORP).
    pub scope: GigaChatScope,
    /// The OAuth endpoint.
    pub auth_url: HttpUrl,
}

impl Default for GigaChat {
    fn default() -> Self {
        let auth_url = HttpUrl("https://ngw.devices.sberbank.ru:9443/api/v2/oauth".into());
        Self { scope: GigaChatScope::default(), auth_url }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum GigaChatScope {
    #[default]
    #[serde(rename = "GIGACHAT_API_PERS")]
    Personal,
    #[serde(rename = "GIGACHAT_API_B2B")]
    Prepaid,
    #[serde(rename = "GIGACHAT_API_CORP")]
    Postpaid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    /// The price of a million input tokens.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub input_per_million: f64,
    /// The price of a million output tokens.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub output_per_million: f64,
    /// A three-letter code, shown beside costs.
    #[serde(default = "dollars")]
    #[schemars(length(max = 3), pattern("^[A-Z]{3}$"))]
    pub currency: String,
}

fn dollars() -> String {
    "USD".into()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Limits {
    /// Calls in flight at once. 1000 by default; on GigaChat, 1 for personal scope and else 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_concurrent: Option<u32>,
    /// Requests that may wait for a slot.
    #[schemars(range(max = 1_000_000))]
    pub max_waiting: u32,
    /// How long one waits before it moves on. On the last usable provider it waits to its deadline.
    #[schemars(schema_with = "super::duration::zero_allowed")]
    pub max_wait: Span,
    /// Input and output tokens a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub tokens_per_minute: Option<u64>,
    /// Input and output tokens a UTC day.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub tokens_per_day: Option<u64>,
    /// Spend a UTC day, in the currency of price.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub cost_per_day: Option<f64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_concurrent: None,
            max_waiting: 1000,
            max_wait: Span::secs(1),
            tokens_per_minute: None,
            tokens_per_day: None,
            cost_per_day: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn provider(kind: &str) -> Provider {
        serde_json::from_value(json!({"name": "p", "type": kind, "model": "m"})).unwrap()
    }

    #[test]
    fn each_vendor_has_its_own_default_url() {
        assert_eq!(provider("OpenAI").base_url(), "https://api.openai.com/v1");
        assert_eq!(provider("Anthropic").base_url(), "https://api.anthropic.com/v1");
        assert_eq!(provider("GigaChat").base_url(), "https://api.giga.chat/v1");
        assert_eq!(provider("AzureOpenAI").base_url(), "");
    }

    #[test]
    fn gigachat_slots_follow_the_scope() {
        let mut gigachat = provider("GigaChat");
        assert_eq!(gigachat.max_concurrent(), 1);
        gigachat.gigachat =
            Some(GigaChat { scope: GigaChatScope::Postpaid, ..GigaChat::default() });
        assert_eq!(gigachat.max_concurrent(), 10);
        assert_eq!(provider("OpenAI").max_concurrent(), 1000);
    }
}
