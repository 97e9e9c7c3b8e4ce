//! Delivers to one destination, in order, and tries again while that may help.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use reqwest::Client;
use tokio::{sync::mpsc, time::Instant};

use super::{
    channel::{Destination, Post},
    notice::Notice,
    outbox::{FLAP_MEMORY, Outbox},
};
use crate::{
    api::{EventReason, RouteKey},
    policy::{Class, Failure},
    protocol::{Scrubber, classify},
    provider::{network_failure, read_body},
    route::{Route, clock},
};

const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(3600);
/// One failed try is nobody's news.
const TRIES_BEFORE_REPORT: u32 = 3;
const PARALLEL_POSTS: usize = 4;
const MAX_REPLY_BYTES: usize = 16 << 10;

pub struct Letter {
    pub notice: Notice,
    pub route: Arc<Route>,
    /// The route's name for the destination.
    pub receiver: String,
}

/// Who is told when a delivery fails.
type Senders = HashMap<RouteKey, (Arc<Route>, String)>;

pub fn report(route: &Arc<Route>, receiver: &str, failure: &Failure) {
    route.mention(
        EventReason::AlertUndelivered,
        format!("An alert has not reached {receiver}: {failure}."),
    );
}

/// Ends when `inbox` closes, or has long been quiet, and everything has gone out.
pub async fn run(
    destination: Destination,
    client: Arc<Client>,
    mut inbox: mpsc::UnboundedReceiver<Letter>,
) {
    let (mut outbox, mut senders) = (Outbox::default(), Senders::new());
    let file = |letter: Letter, outbox: &mut Outbox, senders: &mut Senders| {
        // Reporting that a report of a failure has failed would never end.
        if letter.notice.reason != EventReason::AlertUndelivered.to_string() {
            senders.insert(letter.route.key.clone(), (letter.route, letter.receiver));
        }
        outbox.add(letter.notice, clock::now());
    };
    loop {
        let wake_at = outbox.due().map_or(Instant::now() + FLAP_MEMORY, clock::instant);
        match tokio::time::timeout_at(wake_at, inbox.recv()).await {
            Ok(Some(letter)) if Instant::now() < wake_at => {
                file(letter, &mut outbox, &mut senders);
                continue;
            }
            Ok(Some(letter)) => file(letter, &mut outbox, &mut senders),
            Ok(None) if outbox.due().is_none() => return,
            Err(_) if outbox.due().is_none() => {
                inbox.close();
                continue;
            }
            Ok(None) | Err(_) => {}
        }
        let (posts, told) =
            (destination.posts(&outbox.take(clock::now())), std::mem::take(&mut senders));
        let mut delivery = pin!(
            stream::iter(posts)
                .for_each_concurrent(PARALLEL_POSTS, |post| deliver(&client, post, &told))
        );
        loop {
            tokio::select! {
                () = &mut delivery => break,
                Some(letter) = inbox.recv() => file(letter, &mut outbox, &mut senders),
            }
        }
    }
}

async fn deliver(client: &Client, post: Post, senders: &Senders) {
    let (began, mut pause) = (Instant::now(), FIRST_RETRY);
    for tries in 1.. {
        let Err(failure) = attempt(client, &post).await else { return };
        let is_hopeless = !matches!(failure.class(), Class::Transient | Class::RateLimit)
            || began.elapsed() > GIVE_UP_AFTER;
        let tell = |(route, receiver): &(Arc<Route>, String)| report(route, receiver, &failure);
        if is_hopeless {
            return match &post.route {
                Some(route) => senders.get(route).into_iter().for_each(tell),
                None => senders.values().for_each(tell),
            };
        }
        // The other routes' posts may be waiting behind this one.
        if tries == TRIES_BEFORE_REPORT {
            senders.values().for_each(tell);
        }
        tokio::time::sleep(
            failure.retry_after.unwrap_or(pause).clamp(FIRST_RETRY, LONGEST_RETRY * 5),
        )
        .await;
        pause = (pause * 2).min(LONGEST_RETRY);
    }
}

/// A failure holds the status alone, since a reply may echo the secret URL.
pub async fn attempt(client: &Client, post: &Post) -> Result<(), Failure> {
    let exchange = async {
        let mut request = client
            .post(post.url.clone())
            .header("content-type", post.content_type)
            .body(post.body.clone());
        if let Some(authorization) = &post.authorization {
            request = request.header("authorization", authorization);
        }
        let response = request.send().await.map_err(|error| network_failure(&error))?;
        if response.status().is_success() {
            return Ok(());
        }
        let (head, mut body) = http::Response::from(response).into_parts();
        let (status, body) =
            (head.status.as_u16(), read_body(&mut body, MAX_REPLY_BYTES).await.unwrap_or_default());
        let Failure { cause, retry_after, .. } =
            classify(status, &head.headers, b"", &Scrubber::default(), clock::now()).failure;
        let in_body = serde_json::from_slice::<serde_json::Value>(&body)
            .ok()
            .and_then(|it| it["parameters"]["retry_after"].as_u64());
        Err(Failure {
            retry_after: retry_after.or(in_body.map(Duration::from_secs)),
            ..Failure::new(cause, format!("HTTP {status}"))
        })
    };
    tokio::time::timeout(TIMEOUT, exchange)
        .await
        .unwrap_or_else(|_| Err(Failure::timeout("answer", TIMEOUT)))
}
