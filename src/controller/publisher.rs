//! Writes Events and status: in order for each route, in parallel across routes, and again after
//! the API server has been away.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::api::events::v1::Event;
use kube::Resource;
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};
use tokio_util::sync::CancellationToken;

use super::{
    WriteError,
    agenda::{Agenda, Urgency, Work},
    event,
    pen::Pen,
};
use crate::{
    api::LlmRoute,
    policy::Transition,
    route::{Routes, Update},
};

const PARALLEL_WRITES: usize = 16;
/// The other writers stay free for changes of state.
const PARALLEL_ROUTINE_WRITES: usize = 12;
const RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_REFUSALS: u32 = 10;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Publisher {
    pen: Pen,
    instance: Arc<str>,
    agenda: Agenda,
    /// The task that writes about each route, by the route's UID.
    busy: HashMap<String, AbortHandle>,
    writing: JoinSet<Option<Work>>,
    last_event_time: Timestamp,
    /// The routes that changed after alerts had ended. With their status left unwritten, the next
    /// leader announces the change in full.
    left_to_successor: HashSet<String>,
}

impl Publisher {
    pub fn new(pen: Pen, instance: String) -> Self {
        let (agenda, busy, writing, last_event_time, left_to_successor) = Default::default();
        Self {
            pen,
            instance: instance.into(),
            agenda,
            busy,
            writing,
            last_event_time,
            left_to_successor,
        }
    }

    /// After `stop`, saves the totals and returns. Alerts end with `drained`.
    pub async fn run(
        mut self,
        mut updates: mpsc::UnboundedReceiver<Update>,
        routes: &Routes,
        stop: &CancellationToken,
        drained: &CancellationToken,
    ) {
        while stop.run_until_cancelled(self.step(&mut updates, || false)).await.is_some() {}
        while let Ok(update) = updates.try_recv() {
            self.add(update);
        }
        // Totals are otherwise saved only now and then, and a successor has nothing but status.
        for route in routes.all() {
            if route.read(|state, _| state.is_leader() && state.keeps_totals()) {
                self.add(Update::Status(route));
            }
        }
        let flush = async {
            self.start_writes();
            while !(self.writing.is_empty() && updates.is_empty()) {
                self.step(&mut updates, || drained.is_cancelled()).await;
            }
        };
        if tokio::time::timeout(FLUSH_TIMEOUT, flush).await.is_err() {
            tracing::warn!("stopping with status or Events unwritten");
        }
    }

    async fn step(
        &mut self,
        updates: &mut mpsc::UnboundedReceiver<Update>,
        alerts_have_ended: impl Fn() -> bool,
    ) {
        tokio::select! {
            biased;
            Some(update) = updates.recv() => match update {
                Update::Transition(route, transition) if alerts_have_ended() => {
                    if !transition.is_repeat {
                        self.leave_to_successor(&route.uid);
                    }
                }
                update => self.add(update),
            },
            Some(finished) = self.writing.join_next_with_id() => {
                let (task, left) = finished.unwrap_or_else(|error| (error.id(), None));
                self.busy.retain(|_, busy| busy.id() != task);
                if let Some(left) = left {
                    self.agenda.put_back(left);
                }
            }
        }
        if updates.is_empty() {
            self.start_writes();
        }
    }

    fn leave_to_successor(&mut self, uid: &str) {
        self.left_to_successor.insert(uid.into());
        // It would go on to write the status as it is now.
        if let Some(task) = self.busy.get(uid) {
            task.abort();
        }
    }

    fn add(&mut self, update: Update) {
        match update {
            Update::Status(route) => {
                let urgency = if route.take_change() { Urgency::Change } else { Urgency::Routine };
                self.agenda.add(Work { needs_status: true, ..Work::new(route, urgency) });
            }
            Update::Transition(route, transition) => {
                let urgency = if transition.is_repeat { Urgency::Routine } else { Urgency::Change };
                self.last_event_time =
                    transition.time.max(self.last_event_time + Duration::from_micros(1));
                let events = [(self.last_event_time, transition)].into();
                self.agenda.add(Work { events, ..Work::new(route, urgency) });
            }
            Update::Cleared(..) | Update::Replanned { .. } => {}
        }
    }

    fn start_writes(&mut self) {
        while let Some(work) = self.next_work() {
            let uid = work.route.uid.clone();
            if self.left_to_successor.contains(&uid) {
                continue;
            }
            let task = self.writing.spawn(work.attempt(self.pen.clone(), self.instance.clone()));
            self.busy.insert(uid, task);
        }
    }

    fn next_work(&mut self) -> Option<Work> {
        let least = match self.writing.len() {
            ..PARALLEL_ROUTINE_WRITES => Urgency::Routine,
            PARALLEL_WRITES.. => return None,
            _ => Urgency::Change,
        };
        self.agenda.next(least, |uid| self.busy.contains_key(uid))
    }
}

impl Work {
    /// Returns what is left to write.
    async fn attempt(mut self, mut pen: Pen, instance: Arc<str>) -> Option<Self> {
        let error = self.write_all(&mut pen, &instance).await.err()?;
        tracing::warn!(route = %self.route.key, %error, "cannot write status or Events; retrying");
        // Holding the turn meanwhile limits the whole publisher's rate while the API server is unwell.
        tokio::time::sleep(RETRY_AFTER).await;
        Some(self)
    }

    /// Events go first: should we die in between, a repeated alert is better than a lost one.
    async fn write_all(&mut self, pen: &mut Pen, instance: &str) -> Result<(), WriteError> {
        let route = self.route.clone();
        let namespace = Some(route.key.namespace.as_str());
        if route.is_stopped() {
            return Ok(());
        }
        while let Some((time, transition)) = self.events.front() {
            let event = event::object(&route, Transition::clone(transition), *time, instance);
            let path = Event::url_path(&(), namespace);
            self.settle(pen.send(http::Method::POST, path, "application/json", &event).await)?;
            self.events.pop_front();
        }
        if self.needs_status {
            // The test keeps this from landing on a later route of the same name.
            let patch = serde_json::json!([
                {"op": "test", "path": "/metadata/uid", "value": route.uid},
                {"op": "add", "path": "/status", "value": route.status()},
            ]);
            let path = format!(
                "{}/{}/status?fieldManager=llmroute",
                LlmRoute::url_path(&(), namespace),
                route.key.name
            );
            self.settle(
                pen.send(http::Method::PATCH, path, "application/json-patch+json", &patch).await,
            )?;
        }
        Ok(())
    }

    /// Gives up on a write that no retry can mend.
    fn settle(&mut self, result: Result<(), WriteError>) -> Result<(), WriteError> {
        let Err(error) = result else { return Ok(()) };
        match error.code() {
            // An earlier try got through.
            Some(409) => {}
            // An API server that has just started says this until its caches have filled.
            Some(403 | 404) if self.refusals < MAX_REFUSALS => {
                self.refusals += 1;
                return Err(error);
            }
            Some(400 | 403 | 404 | 413 | 422) => {
                tracing::warn!(route = %self.route.key, %error, "a write was refused")
            }
            _ => return Err(error),
        }
        Ok(())
    }
}
