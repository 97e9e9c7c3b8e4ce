//! What llmroute tells its own operators: health, metrics, traces and a heartbeat; and what
//! replicas tell each other.

pub mod call;
pub mod fleet;
pub mod heartbeat;
mod metrics;
pub mod traces;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;

use self::fleet::{Fleet, REPLICA_HEADER, REPORTS_PATH, Receipt, SIGNATURE_HEADER};
use crate::{
    provider::{Share, read_request},
    route::Routes,
    server::respond,
};

const REPORT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Admin {
    pub routes: Arc<Routes>,
    pub fleet: Arc<Fleet>,
    pub draining: CancellationToken,
}

impl Admin {
    /// Readiness ignores the API server and the providers: serving on is better than serving nothing.
    pub async fn handle(self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (status, text) = match request.uri().path() {
            "/metrics" => {
                // A thousand routes take long enough to delay requests.
                let page = tokio::task::spawn_blocking(move || metrics::render(&self.routes)).await;
                return respond(
                    StatusCode::OK,
                    metrics::CONTENT_TYPE,
                    page.expect("rendering does not panic"),
                );
            }
            REPORTS_PATH => match self.take_report(request).await {
                Ok(receipt) => {
                    return respond(
                        StatusCode::OK,
                        "application/json",
                        serde_json::json!(receipt).to_string(),
                    );
                }
                Err(status) => (status, "the report was not taken\n"),
            },
            "/healthz" => (StatusCode::OK, "ok\n"),
            "/readyz" if self.draining.is_cancelled() => {
                (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
            }
            "/readyz" if !self.routes.is_synced() => {
                (StatusCode::SERVICE_UNAVAILABLE, "loading routes\n")
            }
            "/readyz" => (StatusCode::OK, "ok\n"),
            _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n"),
        };
        respond(status, "text/plain", text)
    }

    async fn take_report(&self, request: Request<Incoming>) -> Result<Receipt, StatusCode> {
        let (head, mut body) = request.into_parts();
        let header =
            |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        // A stranger's body is not even read.
        if !self.fleet.knows(header(REPLICA_HEADER)) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let body = read_request(&mut body, &Share::default(), REPORT_PATIENCE)
            .await
            .map_err(|_| StatusCode::BAD_REQUEST)?;
        self.fleet.accept(header(REPLICA_HEADER), header(SIGNATURE_HEADER), &body)
    }
}
