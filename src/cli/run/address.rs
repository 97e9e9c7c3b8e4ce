//! Where the servers listen, and the URLs by which others reach them.

use std::net::SocketAddr;

use anyhow::Context;
use tokio::net::TcpListener;

use crate::server;

pub fn listen(server: &str, addr: SocketAddr) -> anyhow::Result<(TcpListener, SocketAddr)> {
    let listener =
        server::bind(addr).with_context(|| format!("cannot listen on {addr} (--{server}-addr)"))?;
    let addr = listener.local_addr()?;
    tracing::info!(server, %addr, "listening");
    Ok((listener, addr))
}

pub fn local_url(addr: SocketAddr, has_tls: bool) -> String {
    let scheme = if has_tls { "https" } else { "http" };
    if addr.ip().is_unspecified() {
        format!("{scheme}://localhost:{}", addr.port())
    } else {
        format!("{scheme}://{addr}")
    }
}

pub fn url_for_peers(admin: SocketAddr) -> String {
    let pod_ip = std::env::var("POD_IP")
        .ok()
        .and_then(|text| text.parse().ok())
        .filter(|_| admin.ip().is_unspecified());
    local_url(SocketAddr::new(pod_ip.unwrap_or(admin.ip()), admin.port()), false)
}
