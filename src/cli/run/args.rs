//! The flags of `llmroute run`.

use std::{net::SocketAddr, path::PathBuf};

use url::Url;

use crate::{api::Span, cli::logging};

#[derive(clap::Args)]
pub struct Args {
    /// Take routes and Secrets from this YAML file instead of a cluster; edits apply as it is saved. May be repeated
    #[arg(short, long, value_name = "FILE")]
    pub(super) file: Vec<PathBuf>,
    /// Watch this namespace alone
    #[arg(short, long, conflicts_with = "file")]
    pub(super) namespace: Option<String>,
    /// Where the gateway listens
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDR")]
    pub(super) gateway_addr: SocketAddr,
    /// Where clients reach the gateway, for the generated Secrets [default: the listening address]
    #[arg(long, value_name = "URL")]
    pub(super) gateway_url: Option<Url>,
    /// A PEM certificate chain with which the gateway serves HTTPS; reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(super) tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(super) tls_key: Option<PathBuf>,
    /// Only probe and report
    #[arg(long)]
    pub(super) no_gateway: bool,
    /// Where /metrics, /healthz, /readyz and other replicas' reports are served
    #[arg(long, default_value = "127.0.0.1:9090", value_name = "ADDR")]
    pub(super) admin_addr: SocketAddr,
    /// Where jobs are stored, and with --file, status and generated keys [default with --file: llmroute-data]
    #[arg(long, value_name = "DIR")]
    pub(super) data_dir: Option<PathBuf>,
    /// Store jobs in PostgreSQL instead: postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, env = "LLMROUTE_QUEUE_URL", hide_env_values = true, value_name = "URL")]
    pub(super) queue_url: Option<String>,
    /// How long requests in flight may run on after SIGTERM
    #[arg(long, default_value = "2m", value_name = "DURATION")]
    pub(super) drain_timeout: Span,
    /// Memory for request and reply bodies together; their translated copies may take as much again
    #[arg(long, default_value_t = 256, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) max_buffered_mib: u32,
    /// A dead man's switch to GET while llmroute is at work, such as a Healthchecks ping URL
    #[arg(long, env = "LLMROUTE_HEARTBEAT_URL", hide_env_values = true, value_name = "URL")]
    pub(super) heartbeat_url: Option<String>,
    /// The time between heartbeats
    #[arg(long, default_value = "1m", value_name = "DURATION")]
    pub(super) heartbeat_interval: Span,
    /// An OpenTelemetry collector's OTLP/HTTP address, which gets a span for each attempt
    #[arg(long, env = "LLMROUTE_OTLP_ENDPOINT", hide_env_values = true, value_name = "URL")]
    pub(super) otlp_endpoint: Option<String>,
    #[command(flatten)]
    pub(super) logging: logging::Args,
}
