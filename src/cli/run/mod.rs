//! `llmroute run`

mod address;
mod args;

use std::sync::Arc;

use address::{listen, local_url, url_for_peers};
use anyhow::ensure;
pub use args::Args;
use futures::{FutureExt, future::OptionFuture};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::logging;
use crate::{
    admin::{Admin, fleet::Fleet, heartbeat, traces},
    alert,
    api::Span,
    controller, gateway, provider,
    queue::{Location, Queue},
    route::{Inboxes, Routes},
    server::{self, Tls},
    standalone::Standalone,
};

pub async fn run(args: Args, draining: CancellationToken) -> anyhow::Result<()> {
    logging::start(&args.logging);
    provider::set_memory_limit((args.max_buffered_mib as usize) << 20);
    let (routes, Inboxes { source: updates, alerts }) = Routes::new();
    // The source outlives the drain, so that the last requests are served and counted.
    let drained = CancellationToken::new();
    let data_dir = args.data_dir.or((!args.file.is_empty()).then(|| "llmroute-data".into()));
    let store = match &args.queue_url {
        Some(url) => Some(Location::postgres(url).map_err(anyhow::Error::msg)?),
        None => data_dir.as_deref().map(Location::sqlite),
    };
    // In a cluster, a volume that cannot be written should show before an outage needs it.
    let queue = Queue::new(store.filter(|_| !args.no_gateway), !args.file.is_empty());

    let client_for =
        |flag, url: &str| anyhow::Ok((routes.http_client()?, provider::check_url(flag, url)?));
    if let Some((client, url)) =
        args.heartbeat_url.as_deref().map(|url| client_for("--heartbeat-url", url)).transpose()?
    {
        ensure!(!args.heartbeat_interval.is_zero(), "--heartbeat-interval must be above zero");
        tokio::spawn(heartbeat::beat(routes.clone(), client, url, *args.heartbeat_interval));
    }
    let collector =
        args.otlp_endpoint.as_deref().map(|url| client_for("--otlp-endpoint", url)).transpose()?;
    let tracing = OptionFuture::from(
        collector.map(|(client, url)| traces::export(client, url, drained.clone())),
    );
    let alerting = alert::run(routes.clone(), alerts, drained.clone());

    let tls =
        OptionFuture::from(args.tls_cert.zip(args.tls_key).map(|pair| Tls::watch(pair.into())))
            .await
            .transpose()?;
    let (admin_listener, admin_addr) = listen("admin", args.admin_addr)?;
    let fleet = Fleet::new(routes.clone());
    let gateway = (!args.no_gateway).then(|| listen("gateway", args.gateway_addr)).transpose()?;
    let gateway_url = gateway.as_ref().map(|(_, addr)| {
        args.gateway_url.map_or_else(|| local_url(*addr, tls.is_some()), Into::into)
    });
    let source = match data_dir.filter(|_| !args.file.is_empty()) {
        Some(data_dir) => Standalone::start(args.file, data_dir, gateway_url, routes.clone())?
            .run(updates, drained.clone())
            .boxed(),
        None => {
            let instance = std::env::var("POD_NAME")
                .unwrap_or_else(|_| format!("llmroute-{:.8}", fleet.identity.boot_id));
            let options = controller::Options {
                namespace: args.namespace,
                gateway_url,
                instance,
                admin_url: url_for_peers(admin_addr),
            };
            let stages = [draining.clone(), drained.clone()];
            controller::start(options, routes.clone(), fleet.clone(), updates, stages)
                .await?
                .boxed()
        }
    };
    let admin = Admin { routes: routes.clone(), fleet, draining: draining.clone() };

    tokio::spawn(server::serve(admin_listener, None, CancellationToken::new(), move |request| {
        admin.clone().handle(request)
    }));

    let serving = async {
        let listener = gateway.map(|(listener, _)| listener);
        tokio::join!(
            serve_gateway(
                listener,
                tls,
                routes.clone(),
                queue.clone(),
                &draining,
                args.drain_timeout
            ),
            queue.run(routes, draining.clone()),
        );
        drained.cancel();
    };
    tokio::join!(serving, source, alerting, tracing);
    Ok(())
}

async fn serve_gateway(
    listener: Option<TcpListener>,
    tls: Option<Tls>,
    routes: Arc<Routes>,
    queue: Arc<Queue>,
    draining: &CancellationToken,
    limit: Span,
) {
    let serving = listener.map(|listener| {
        tokio::spawn(server::serve(listener, tls, draining.clone(), move |request| {
            gateway::handle(routes.clone(), queue.clone(), request)
        }))
    });
    draining.cancelled().await;
    tracing::info!("draining");
    if let Some(serving) = serving
        && tokio::time::timeout(*limit, serving).await.is_err()
    {
        tracing::warn!("requests still in flight after {limit} are cut");
    }
}
