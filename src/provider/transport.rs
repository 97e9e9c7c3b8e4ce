//! HTTP clients that follow no redirect and reach no cloud metadata address.

use std::{
    collections::HashMap,
    error::Error,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use h2::Reason;
use parking_lot::Mutex;
use reqwest::{
    Certificate, Client, Proxy,
    dns::{Name, Resolve, Resolving},
};
use tokio::net::TcpStream;
use url::{Host, Url};

use crate::policy::{Cause, Failure};

/// Shorter than the minute after which load balancers drop an idle connection.
const POOL_IDLE: Duration = Duration::from_secs(50);
/// A dead HTTP/2 connection would swallow every call, and every probe.
const PING_AFTER: Duration = Duration::from_secs(10);
/// What a provider may send ahead of a slow client.
const STREAM_WINDOW_BYTES: u32 = 256 << 10;
/// The metadata services that live outside the link-local ranges: Alibaba's, and AWS's on IPv6.
const METADATA: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
];

#[derive(Debug, thiserror::Error)]
#[error("the address is link-local or a metadata service, which llmroute does not call")]
struct ForbiddenAddress;

fn check_address(address: IpAddr) -> Result<(), ForbiddenAddress> {
    let address = address.to_canonical();
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    if is_link_local || METADATA.contains(&address) { Err(ForbiddenAddress) } else { Ok(()) }
}

/// Parses a URL from a spec. An address written into it never passes the resolver, so it is checked here.
pub fn check_url(field: &str, text: &str) -> Result<Url, Failure> {
    let invalid = |why: &dyn std::fmt::Display| {
        Failure::new(Cause::InvalidSettings, format!("{field}: {why}"))
    };
    let url = Url::parse(text).map_err(|error| invalid(&error))?;
    match url.host() {
        _ if !matches!(url.scheme(), "http" | "https") => {
            return Err(invalid(&"it must start with http:// or https://"));
        }
        Some(Host::Ipv4(address)) => check_address(address.into()),
        Some(Host::Ipv6(address)) => check_address(address.into()),
        _ => Ok(()),
    }
    .map_err(|error| invalid(&error))?;
    Ok(url)
}

async fn resolve(
    host: impl tokio::net::ToSocketAddrs,
) -> Result<Vec<SocketAddr>, Box<dyn Error + Send + Sync>> {
    Ok(allowed(tokio::net::lookup_host(host).await?)?)
}

fn allowed(found: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>, ForbiddenAddress> {
    let allowed: Vec<_> = found.filter(|address| check_address(address.ip()).is_ok()).collect();
    if allowed.is_empty() { Err(ForbiddenAddress) } else { Ok(allowed) }
}

struct GuardedResolver;

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(resolve((name.as_str(), 0)).await?.into_iter()) as _) })
    }
}

pub async fn connect_tcp(host_and_port: &str) -> Result<(), Failure> {
    let addresses = resolve(host_and_port).await.map_err(|error| network_failure(&*error))?;
    TcpStream::connect(&addresses[..]).await.map(drop).map_err(|error| network_failure(&error))
}

fn innermost<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error)
}

/// Whether an HTTP/2 server has said that it did nothing with the call, as when it retires a connection.
pub(super) fn was_turned_away(error: &reqwest::Error) -> bool {
    innermost(error).downcast_ref::<h2::Error>().is_some_and(|error| {
        let harmless = if error.is_go_away() { Reason::NO_ERROR } else { Reason::REFUSED_STREAM };
        error.is_remote() && error.reason() == Some(harmless)
    })
}

/// Names the innermost cause, which is the useful one and never quotes the URL.
pub fn network_failure(error: &(dyn Error + 'static)) -> Failure {
    let root = innermost(error);
    match error.downcast_ref::<reqwest::Error>() {
        _ if root.is::<ForbiddenAddress>() => {
            Failure::new(Cause::InvalidSettings, root.to_string())
        }
        Some(error) if error.is_timeout() && error.is_connect() => {
            Failure::new(Cause::Timeout, "timed out connecting")
        }
        Some(error) if error.is_timeout() => Failure::new(Cause::Timeout, "the server went silent"),
        // The text of these can hold the URL, or the server's own words.
        _ if root.is::<reqwest::Error>() || root.is::<h2::Error>() => {
            Failure::new(Cause::ConnectionFailed, "the connection failed")
        }
        Some(error) if !error.is_connect() => {
            Failure::new(Cause::ConnectionFailed, format!("the connection broke: {root}"))
        }
        _ => Failure::new(Cause::ConnectionFailed, format!("cannot connect: {root}")),
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Transport {
    /// PEM certificates to trust besides the system's.
    pub ca: Option<Bytes>,
    pub proxy: Option<Url>,
    pub connect_timeout: Duration,
    /// The namespace whose calls share one HTTP/2 connection, and so its limit on streams.
    pub http2_for: Option<String>,
}

impl Transport {
    pub fn direct(connect_timeout: Duration) -> Self {
        Self { ca: None, proxy: None, connect_timeout, http2_for: None }
    }

    /// A server that lacks HTTP/2 says so in many ways, none of them plain.
    pub(super) fn failure(&self, error: &reqwest::Error) -> Failure {
        let mut failure = network_failure(error);
        if self.http2_for.is_some() {
            failure.summary += " (over HTTP/2)";
        }
        failure
    }

    fn build(&self) -> Result<Client, Failure> {
        let invalid = |what: &str| Failure::new(Cause::InvalidSettings, what);
        let mut builder = Client::builder()
            // A redirect would carry the key to a host that nobody chose.
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .no_proxy()
            .dns_resolver(GuardedResolver)
            .connect_timeout(self.connect_timeout)
            .pool_idle_timeout(POOL_IDLE);
        builder = match self.http2_for {
            None => builder.http1_only(),
            Some(_) => builder
                .http2_prior_knowledge()
                .http2_keep_alive_interval(PING_AFTER)
                .http2_keep_alive_timeout(self.connect_timeout)
                .http2_initial_stream_window_size(STREAM_WINDOW_BYTES)
                // As large as can be, so that clients who stop reading cannot block the others.
                .http2_initial_connection_window_size(i32::MAX.unsigned_abs()),
        };
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(
                Proxy::all(proxy.clone()).map_err(|_| invalid("proxyUrl is not a proxy's URL"))?,
            );
        }
        if let Some(pem) = &self.ca {
            let roots = Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
            builder = builder
                .tls_certs_merge(roots.ok_or_else(|| invalid("ca holds no PEM certificate"))?);
        }
        builder.build().map_err(|error| {
            invalid(&format!("cannot set up TLS: {}", error.source().unwrap_or(&error)))
        })
    }
}

/// Loading trust roots is slow and large, so equal transports share a client and its connections.
#[derive(Default)]
pub struct Transports(Mutex<HashMap<Transport, Weak<Client>>>);

impl Transports {
    pub fn client(&self, transport: &Transport) -> Result<Arc<Client>, Failure> {
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(transport).and_then(Weak::upgrade) {
            return Ok(client);
        }
        let client = Arc::new(transport.build()?);
        clients.retain(|_, client| client.strong_count() > 0);
        clients.insert(transport.clone(), Arc::downgrade(&client));
        Ok(client)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_addresses_are_refused_however_they_are_spelled() {
        for host in [
            "169.254.169.254",
            "2852039166",
            "0xa9.254.0.1",
            "[::ffff:169.254.169.254]",
            "[fe80::1]",
            "[fd00:ec2::254]",
            "100.100.100.200",
        ] {
            let failure = check_url("baseUrl", &format!("http://{host}/v1")).unwrap_err();
            assert!(failure.summary.contains("link-local"), "{host}: {failure}");
        }
        for host in ["127.0.0.1:8000", "10.0.0.7", "[::1]", "vllm.models.svc"] {
            assert!(check_url("baseUrl", &format!("http://{host}/v1")).is_ok(), "{host}");
        }
    }

    #[test]
    fn a_name_keeps_only_its_allowed_addresses() {
        let [bad, good] =
            ["169.254.169.254:0", "10.0.0.7:0"].map(|text| text.parse::<SocketAddr>().unwrap());
        assert_eq!(allowed([bad, good].into_iter()).unwrap(), [good]);
        assert!(allowed([bad].into_iter()).is_err());
    }
}
