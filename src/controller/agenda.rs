//! What is still to be written, and in which order.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;

use crate::{policy::Transition, route::Route};

/// While the API server is away, a route's oldest Events give way to its newest.
const MAX_PENDING_EVENTS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Change,
    /// A refresh or a reminder, which tells nothing new.
    Routine,
}

/// All that is to be written about one route.
pub struct Work {
    pub route: Arc<Route>,
    pub urgency: Urgency,
    /// Each with the time that names its Event.
    pub events: VecDeque<(Timestamp, Box<Transition>)>,
    pub needs_status: bool,
    pub refusals: u32,
}

impl Work {
    pub fn new(route: Arc<Route>, urgency: Urgency) -> Self {
        Self { route, urgency, events: VecDeque::new(), needs_status: false, refusals: 0 }
    }

    fn then(mut self, mut later: Self) -> Self {
        self.events.append(&mut later.events);
        self.events.drain(..self.events.len().saturating_sub(MAX_PENDING_EVENTS));
        self.needs_status |= later.needs_status;
        self.urgency = self.urgency.min(later.urgency);
        self
    }
}

/// Changes go first, and otherwise whatever came first.
type Place = (Urgency, u64);

#[derive(Default)]
pub struct Agenda {
    line: BTreeMap<Place, Work>,
    /// By the route's UID.
    places: HashMap<String, Place>,
    arrivals: u64,
}

impl Agenda {
    pub fn add(&mut self, work: Work) {
        match self.remove(&work.route.uid) {
            Some((place, waiting)) => self.insert(waiting.then(work), Some(place)),
            None => self.insert(work, None),
        }
    }

    /// Takes back what could not be written, ahead of the route's later Events.
    pub fn put_back(&mut self, left: Work) {
        match self.remove(&left.route.uid) {
            Some((place, waiting)) => self.insert(left.then(waiting), Some(place)),
            None => self.insert(left, None),
        }
    }

    /// The first work that is at least as urgent as `least`, for a route that is not busy.
    pub fn next(&mut self, least: Urgency, is_busy: impl Fn(&str) -> bool) -> Option<Work> {
        let mut due = self.line.range(..=(least, u64::MAX)).map(|(_, work)| &work.route.uid);
        let uid = due.find(|uid| !is_busy(uid))?.clone();
        self.remove(&uid).map(|(_, work)| work)
    }

    fn insert(&mut self, work: Work, held: Option<Place>) {
        self.arrivals += 1;
        let place =
            held.filter(|place| place.0 == work.urgency).unwrap_or((work.urgency, self.arrivals));
        self.places.insert(work.route.uid.clone(), place);
        self.line.insert(place, work);
    }

    fn remove(&mut self, uid: &str) -> Option<(Place, Work)> {
        self.line.remove_entry(&self.places.remove(uid)?)
    }
}
