//! Calls a dead man's switch, so that somebody hears when llmroute itself has died.

use std::{sync::Arc, time::Duration};

use url::Url;

use super::call::call;
use crate::route::Routes;

const TIMEOUT: Duration = Duration::from_secs(10);
/// After a miss, so that one lost packet does not trip the switch.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Beats only while this process is the one that watches the routes and sends their alerts.
pub async fn beat(routes: Arc<Routes>, client: Arc<reqwest::Client>, url: Url, interval: Duration) {
    loop {
        if !routes.is_synced() || !routes.is_leader() {
            tokio::time::sleep(interval.min(Duration::from_millis(250))).await;
            continue;
        }
        let pause = match call(client.get(url.clone()).timeout(TIMEOUT)).await {
            Ok(_) => interval,
            Err(error) => {
                tracing::warn!(%error, "the heartbeat did not get through");
                interval.min(RETRY_AFTER)
            }
        };
        tokio::time::sleep(pause).await;
    }
}
