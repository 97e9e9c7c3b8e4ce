//! The way to a route's `jobs` endpoints: straight, or through the API server's service proxy.

use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use http::{HeaderValue, Method, Request, StatusCode};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Args;
use crate::{
    api::{RouteKey, Span},
    cli::{
        cluster::{Target, explain},
        terminal::plain,
    },
    provider::{Transport, Transports, check_url, network_failure},
    route::GeneratedKeys,
};

const KEY_VARIABLE: &str = "LLMROUTE_API_KEY";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Gateway {
    /// Present when `base` is a path on the API server.
    proxy: Option<kube::Client>,
    direct: std::sync::Arc<reqwest::Client>,
    base: String,
    key: HeaderValue,
}

/// For when there is no kubeconfig to name a namespace.
pub fn full_name(args: &Args, route: &Target) -> anyhow::Result<String> {
    Ok(route.in_namespace_or(args.cluster.namespace.as_deref().unwrap_or("default"))?.to_string())
}

pub fn parse<T: DeserializeOwned>(reply: &[u8]) -> anyhow::Result<T> {
    serde_json::from_slice(reply).ok().context("the reply is not that of llmroute's gateway")
}

impl Gateway {
    pub async fn find(args: &Args, route: &Target) -> anyhow::Result<Self> {
        if let Some(url) = &args.url {
            let key = std::env::var(KEY_VARIABLE).ok();
            let key =
                key.with_context(|| format!("with --url, put the route's key in {KEY_VARIABLE}"))?;
            let base = format!(
                "{}/routes/{}/v1",
                url.as_str().trim_end_matches('/'),
                full_name(args, route)?
            );
            return Self::new(None, base, &key);
        }
        let client = args.cluster.client().await?;
        let RouteKey { namespace, name } = route.in_namespace_or(client.default_namespace())?;
        let secret_name = GeneratedKeys::secret_name(&name);
        let secret =
            Api::<Secret>::namespaced(client.clone(), &namespace).get_opt(&secret_name).await;
        let data = secret.map_err(explain)?.and_then(|secret| secret.data).unwrap_or_default();
        let value = |field| str::from_utf8(&data.get(field)?.0).ok();
        let Some((base, key)) = value("OPENAI_BASE_URL").zip(value("OPENAI_API_KEY")) else {
            bail!(
                "there is no generated Secret {namespace}/{secret_name}: check the route's name, or if it has clientKeySecretRef, use --url and {KEY_VARIABLE}"
            );
        };
        match proxy_path(
            &check_url("the Secret's OPENAI_BASE_URL", base).map_err(anyhow::Error::msg)?,
        ) {
            Some(path) => Self::new(Some(client), path, key),
            None => Self::new(None, base.into(), key),
        }
    }

    fn new(proxy: Option<kube::Client>, base: String, key: &str) -> anyhow::Result<Self> {
        let transport = Transport::direct(CONNECT_TIMEOUT);
        let direct = Transports::default().client(&transport).map_err(anyhow::Error::msg)?;
        let mut key =
            HeaderValue::from_str(key.trim()).context("the route's key cannot go in a header")?;
        key.set_sensitive(true);
        Ok(Self { proxy, direct, base, key })
    }

    /// POSTs `body` to `jobs` and `path`, or without one GETs.
    pub async fn call(&self, path: &str, body: Option<String>) -> anyhow::Result<Bytes> {
        let request = Request::builder()
            .method(if body.is_some() { Method::POST } else { Method::GET })
            .uri(format!("{}/jobs{path}", self.base))
            // The API server keeps `Authorization` for itself.
            .header("x-api-key", &self.key)
            .body(body.unwrap_or_default().into_bytes())?;
        let (status, reply) = tokio::time::timeout(PATIENCE, self.send(request))
            .await
            .with_context(|| format!("the gateway did not answer within {}", Span(PATIENCE)))?
            .with_context(|| format!("cannot reach {}", plain(&self.base)))?;
        if status.is_success() {
            return Ok(reply);
        }
        // The gateway's shape, or the API server's.
        let error: Value = serde_json::from_slice(&reply).unwrap_or_default();
        match error["error"]["message"].as_str().or(error["message"].as_str()) {
            Some(message) => bail!("{}", plain(message)),
            None => bail!("{} answered HTTP {status}", plain(&self.base)),
        }
    }

    async fn send(&self, request: Request<Vec<u8>>) -> anyhow::Result<(StatusCode, Bytes)> {
        if let Some(proxy) = &self.proxy {
            let response = proxy.send(request.map(Into::into)).await?;
            return Ok((response.status(), response.into_body().collect().await?.to_bytes()));
        }
        let broke = |error: reqwest::Error| anyhow::Error::msg(network_failure(&error));
        let response = self.direct.execute(request.try_into()?).await.map_err(broke)?;
        Ok((response.status(), response.bytes().await.map_err(broke)?))
    }
}

/// Where the API server offers `url`, if that names a Service.
fn proxy_path(url: &Url) -> Option<String> {
    let [service, namespace, "svc", ..] = url.domain()?.split('.').collect::<Vec<_>>()[..] else {
        return None;
    };
    let scheme = if url.scheme() == "https" { "https:" } else { "" };
    let (port, path) = (url.port_or_known_default()?, url.path());
    Some(format!("/api/v1/namespaces/{namespace}/services/{scheme}{service}:{port}/proxy{path}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_services_url_goes_through_the_api_server() {
        for (url, path) in [
            ("http://gw.ops.svc:8080/v1", Some("/api/v1/namespaces/ops/services/gw:8080/proxy/v1")),
            (
                "https://gw.ops.svc.cluster.local/v1",
                Some("/api/v1/namespaces/ops/services/https:gw:443/proxy/v1"),
            ),
            ("https://llm.example.com/v1", None),
            ("http://127.0.0.1:8080/v1", None),
        ] {
            assert_eq!(proxy_path(&url.parse().unwrap()).as_deref(), path);
        }
    }
}
