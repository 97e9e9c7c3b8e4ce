//! Checks on what a route watches besides its providers: dependencies and an external queue.

use std::{sync::Arc, time::Duration};

use reqwest::Client;
use serde_json::Value;
use url::Url;

use super::{Route, Vault};
use crate::{
    api::{Header, HttpUrl, LlmRouteSpec},
    policy::{Cause, Failure},
    provider::{
        SecretHeaders, Transport, Transports, check_url, connect_tcp, network_failure, read_body,
    },
};

/// One lost packet must not stop a route.
const FAILURES_TO_CONFIRM: u32 = 3;
const CONFIRM_SPACING: Duration = Duration::from_millis(500);
/// A route that is stopped should not stay so for a whole interval.
const RECHECK_WHILE_DOWN: Duration = Duration::from_secs(5);
const MAX_DEPTH_REPLY_BYTES: usize = 1 << 20;

#[derive(Clone)]
struct Get {
    client: Arc<Client>,
    url: Url,
    headers: SecretHeaders,
}

impl PartialEq for Get {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.client, &other.client)
            && self.url == other.url
            && self.headers == other.headers
    }
}

impl Get {
    async fn send(&self) -> Result<reqwest::Response, Failure> {
        let request =
            self.client.get(self.url.clone()).headers(self.headers.iter().cloned().collect());
        let response = request.send().await.map_err(|error| network_failure(&error))?;
        match response.status().as_u16() {
            ..400 => Ok(response),
            status => Err(Failure::new(Cause::ServerError, format!("HTTP {status}"))),
        }
    }
}

#[derive(Clone, PartialEq)]
enum Target {
    Http(Get),
    Tcp(String),
}

#[derive(Clone, PartialEq)]
pub(super) struct Monitors {
    dependencies: Vec<(String, Result<Target, Failure>)>,
    /// With the pointer to the number.
    depth: Option<(Result<Get, Failure>, String)>,
    interval: Duration,
    timeout: Duration,
}

impl Monitors {
    pub fn resolve(
        spec: &LlmRouteSpec,
        vault: &Vault,
        namespace: &str,
        transports: &Transports,
    ) -> Self {
        let get = |url: &HttpUrl, headers: &[Header]| {
            let transport = Transport::direct(*spec.timeouts.connect);
            let (url, headers) =
                (check_url("url", &url.0)?, vault.reader(namespace).headers(headers)?);
            Ok(Get { client: transports.client(&transport)?, url, headers })
        };
        let dependencies = spec.dependencies.iter().map(|dependency| {
            let target = match &dependency.url {
                Some(url) => get(url, &dependency.headers).map(Target::Http),
                None => Ok(Target::Tcp(dependency.tcp.clone().unwrap_or_default())),
            };
            (dependency.name.clone(), target)
        });
        let depth = spec.queue.external_depth.as_ref();
        Self {
            dependencies: dependencies.collect(),
            depth: depth.map(|depth| (get(&depth.url, &depth.headers), depth.json_pointer.clone())),
            interval: *spec.probe.interval,
            timeout: *spec.probe.timeout,
        }
    }

    /// Why the dependency of this name cannot be checked.
    pub fn obstacle(&self, name: &str) -> Option<&Failure> {
        self.dependencies.iter().find(|it| it.0 == name)?.1.as_ref().err()
    }

    pub fn is_empty(&self) -> bool {
        self.dependencies.is_empty() && self.depth.is_none()
    }

    pub async fn run(self, route: Arc<Route>) {
        let dependencies = self
            .dependencies
            .iter()
            .map(|(name, target)| self.watch_dependency(&route, name, target));
        futures::join!(futures::future::join_all(dependencies), self.watch_depth(&route));
    }

    async fn in_time<T>(
        &self,
        check: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, String> {
        let result = tokio::time::timeout(self.timeout, check).await;
        result
            .unwrap_or_else(|_| Err(Failure::timeout("answer", self.timeout)))
            .map_err(|it| it.to_string())
    }

    async fn watch_dependency(
        &self,
        route: &Arc<Route>,
        name: &str,
        target: &Result<Target, Failure>,
    ) {
        let report = |down| route.with(|state, now| state.set_dependency(name, down, now));
        let Ok(target) = target else { return };
        let mut failures = 0;
        loop {
            let down = match target {
                Target::Http(get) => self.in_time(get.send()).await.err(),
                Target::Tcp(address) => self.in_time(connect_tcp(address)).await.err(),
            };
            failures = if down.is_some() { (failures + 1).min(FAILURES_TO_CONFIRM) } else { 0 };
            let pause = match failures {
                0 => self.interval,
                FAILURES_TO_CONFIRM => RECHECK_WHILE_DOWN,
                _ => CONFIRM_SPACING,
            };
            if matches!(failures, 0 | FAILURES_TO_CONFIRM) {
                report(down);
            }
            tokio::time::sleep(pause.min(self.interval)).await;
        }
    }

    async fn watch_depth(&self, route: &Arc<Route>) {
        let Some((get, pointer)) = &self.depth else { return };
        loop {
            let reading = self.in_time(read_depth(get, pointer)).await;
            route.with(|state, now| state.set_external_depth(reading, now));
            tokio::time::sleep(self.interval).await;
        }
    }
}

async fn read_depth(get: &Result<Get, Failure>, pointer: &str) -> Result<u64, Failure> {
    let unreadable = |why: String| Failure::new(Cause::BadReply, why);
    let mut body = reqwest::Body::from(get.as_ref().map_err(Clone::clone)?.send().await?);
    let body = read_body(&mut body, MAX_DEPTH_REPLY_BYTES).await;
    let body = body.map_err(|_| unreadable("the reply broke off or is over 1 MiB".into()))?;
    let json: Value =
        serde_json::from_slice(&body).map_err(|_| unreadable("the reply is not JSON".into()))?;
    // Prometheus and SQS give their numbers as strings.
    let number = json
        .pointer(pointer)
        .and_then(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()));
    let depth = number.filter(|depth| (0.0..1e15).contains(depth));
    depth
        .map(|depth| depth as u64)
        .ok_or_else(|| unreadable(format!("the reply has no count at jsonPointer {pointer:?}")))
}
