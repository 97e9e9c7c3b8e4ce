//! Tells receivers what their routes announce. Each destination has a task of its own, so one that
//! fails delays nothing else.

mod channel;
mod courier;
mod notice;
mod outbox;

use std::{collections::HashMap, sync::Arc, time::Duration};

use channel::Destination;
use courier::Letter;
use notice::Notice;
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    api::{Receiver, RouteKey},
    policy::Failure,
    route::{Plan, Route, Routes, Update, clock},
};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

struct Dispatcher {
    routes: Arc<Routes>,
    couriers: HashMap<Destination, mpsc::UnboundedSender<Letter>>,
    tasks: TaskTracker,
}

/// Runs until `stop`, then sends what is still waiting.
pub async fn run(
    routes: Arc<Routes>,
    mut updates: mpsc::UnboundedReceiver<Update>,
    stop: CancellationToken,
) {
    let mut dispatcher = Dispatcher { routes, couriers: HashMap::new(), tasks: TaskTracker::new() };
    while let Some(Some(update)) = stop.run_until_cancelled(updates.recv()).await {
        dispatcher.dispatch(&update);
    }
    while let Ok(update) = updates.try_recv() {
        dispatcher.dispatch(&update);
    }
    dispatcher.couriers.clear();
    dispatcher.tasks.close();
    if tokio::time::timeout(FLUSH_TIMEOUT, dispatcher.tasks.wait()).await.is_err() {
        tracing::warn!("stopping with alerts undelivered");
    }
}

impl Dispatcher {
    fn dispatch(&mut self, update: &Update) {
        match update {
            Update::Transition(route, transition) => {
                self.tell(route, |it| Notice::of_transition(it, &route.key, transition))
            }
            Update::Cleared(route, problem) => self.tell(route, |it| {
                Notice::of_cleared(it, &route.key, problem, route.level(), clock::now())
            }),
            Update::Replanned { route, before, after } => {
                self.catch_up(route, before, after.as_deref())
            }
            Update::Status(_) => {}
        }
    }

    fn tell(&mut self, route: &Arc<Route>, notice_for: impl Fn(&Receiver) -> Option<Notice>) {
        for (destination, letter) in
            route.plan().map(|plan| letters(route, &plan, notice_for)).unwrap_or_default()
        {
            self.send(destination, letter);
        }
    }

    /// A receiver that joins during an outage hears of it, and one that leaves keeps no open incident.
    fn catch_up(&mut self, route: &Arc<Route>, before: &Plan, after: Option<&Plan>) {
        let standing = route.read(|state, now| {
            Notice::of_level(
                &route.key,
                state.level(),
                state.headline(now).unwrap_or_default(),
                now,
            )
        });
        let notice_for = |receiver: &Receiver| {
            (u32::from(standing.level.number()) >= receiver.min_level).then(|| standing.clone())
        };
        let mut gone = letters(route, before, notice_for);
        for (destination, letter) in
            after.map(|plan| letters(route, plan, notice_for)).unwrap_or_default()
        {
            if gone.remove(&destination).is_none() {
                self.send(destination, letter);
            }
        }
        for (destination, letter) in
            gone.into_iter().filter(|(it, _)| after.is_none() || it.keeps_incidents())
        {
            let why = if after.is_none() {
                "The route was deleted."
            } else {
                "It no longer alerts this receiver."
            };
            self.send(destination, Letter { notice: letter.notice.withdrawn(why), ..letter });
        }
    }

    fn send(&mut self, destination: Destination, mut letter: Letter) {
        if let Some(courier) = self.couriers.get(&destination) {
            let Err(returned) = courier.send(letter) else { return };
            letter = returned.0;
        }
        let client = match self.routes.http_client() {
            Ok(client) => client,
            Err(failure) => return courier::report(&letter.route, &letter.receiver, &failure),
        };
        let (courier, inbox) = mpsc::unbounded_channel();
        courier.send(letter).ok();
        self.tasks.spawn(courier::run(destination.clone(), client, inbox));
        // Only before the map would grow, since thousands of destinations may be new at once.
        if self.couriers.len() == self.couriers.capacity() {
            self.couriers.retain(|_, courier| !courier.is_closed());
        }
        self.couriers.insert(destination, courier);
    }
}

/// One letter for each destination. Where two receivers share one, the trouble outranks its end.
fn letters(
    route: &Arc<Route>,
    plan: &Plan,
    notice_for: impl Fn(&Receiver) -> Option<Notice>,
) -> HashMap<Destination, Letter> {
    let mut letters = HashMap::<_, Letter>::new();
    for receiver in &plan.spec.alerts {
        // A receiver that cannot be addressed is already among the route's problems.
        let address = || Destination::new(receiver, plan.secret(receiver.credential()?).ok()?).ok();
        if let Some((notice, destination)) =
            notice_for(receiver).and_then(|notice| Some((notice, address()?)))
            && letters.get(&destination).is_none_or(|earlier| earlier.notice.is_resolved)
        {
            letters.insert(
                destination,
                Letter { notice, route: route.clone(), receiver: receiver.name.clone() },
            );
        }
    }
    letters
}

/// Sends `receiver` one alert that says it is a test, with no retry.
pub async fn send_test(
    client: &reqwest::Client,
    route: &RouteKey,
    receiver: &Receiver,
    credential: &str,
) -> Result<(), Failure> {
    let destination = Destination::new(receiver, credential)?;
    let notice = Notice::test(route, clock::now());
    let mut posts = destination.posts(std::slice::from_ref(&notice));
    if destination.keeps_incidents() {
        posts.extend(destination.posts(&[Notice { is_resolved: true, ..notice }]));
    }
    for post in posts {
        courier::attempt(client, &post).await?;
    }
    Ok(())
}
