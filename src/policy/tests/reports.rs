use std::{collections::BTreeMap, time::Duration};

use super::prelude::*;
use crate::policy::Turns;

/// Routes that start in the same instant, and probe too seldom to slow the test.
fn started_together(count: usize, turns: &mut Turns) -> Vec<Sim> {
    let settings = json!({"probe": {"interval": "1h"}, "breaker": {"openDuration": "1h"}});
    (0..count).map(|_| Sim::with_turn(settings.clone(), turns.take())).collect()
}

/// Runs routes that have just reported for three periods, in which each must refresh three times
/// and never late. Returns the writes of the busiest second.
fn busiest_second(sims: &mut [Sim], period: Duration) -> usize {
    let mut each_second = BTreeMap::<_, usize>::new();
    for sim in sims {
        sim.reports = vec![sim.published.as_of.unwrap()];
        sim.run(period * 3);
        let gaps = gaps(&sim.reports);
        assert!(gaps[0] <= period, "{gaps:?}");
        assert_eq!(gaps[1..], [period; 2]);
        sim.reports[1..].iter().for_each(|at| *each_second.entry(at.as_second()).or_default() += 1);
    }
    each_second.into_values().max().unwrap()
}

#[test]
fn refreshes_are_spread_evenly_after_a_start_a_shared_outage_and_its_end() {
    let mut sims = started_together(1000, &mut Turns::new(noon()));
    assert_eq!(busiest_second(&mut sims, minutes(5)), 4);
    sims.iter_mut().for_each(|sim| sim.set_secret(A, None));
    assert_eq!(busiest_second(&mut sims, minutes(1)), 18);
    sims.iter_mut().for_each(|sim| sim.set_secret(A, Some(0)));
    assert_eq!(busiest_second(&mut sims, minutes(5)), 4);
}

#[test]
fn refreshes_stay_even_when_routes_are_replaced() {
    let mut turns = Turns::new(noon());
    let mut sims = started_together(250, &mut turns);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..250 {
        turns.give_back(sims.swap_remove(random.usize(..250)).state.turn());
        sims.extend(started_together(1, &mut turns));
    }
    assert_eq!(busiest_second(&mut sims, minutes(5)), 1);
}

#[test]
fn only_a_change_of_state_is_urgent() {
    let mut sim = Sim::with_defaults();
    assert!(sim.state.take_change());
    sim.run(minutes(5));
    sim.state.step_down(sim.published.clone(), sim.now);
    sim.state.take_over(sim.now);
    sim.run(secs(1));
    assert_eq!((sim.reports.len(), sim.state.take_change()), (2, false));
    sim.take_out(A, fails(Cause::Overloaded));
    sim.run(minutes(2));
    assert_eq!([sim.state.take_change(), sim.state.take_change()], [true, false]);
}

#[test]
fn a_new_leader_probes_its_routes_one_after_another() {
    let waits = started_together(3, &mut Turns::new(noon())).into_iter().map(|mut sim| {
        sim.state.step_down(sim.published.clone(), sim.now);
        sim.run(minutes(61));
        sim.state.take_over(sim.now);
        let start = sim.now;
        sim.run(secs(1));
        between(start, sim.probes[A][0])
    });
    assert_eq!(waits.collect::<Vec<_>>(), [0, 1, 2].map(millis));
}

#[test]
fn a_healthy_route_under_traffic_reports_every_five_minutes() {
    let mut sim = Sim::with_defaults();
    let conditions = sim.status().conditions;
    for _ in 0..100 {
        sim.request_passes(A);
        sim.run(secs(10));
    }
    assert_eq!(gaps(&sim.reports), [minutes(5); 2]);
    assert_eq!(sim.status().conditions, conditions);
}

#[test]
fn a_change_of_state_is_reported_at_once_and_then_each_minute() {
    let mut sim = Sim::with_defaults();
    sim.take_out(A, fails(Cause::Overloaded));
    assert_eq!(sim.published.state, Some(Level::Fallback));
    sim.reports = vec![sim.now];
    sim.run(minutes(10));
    let gaps = gaps(&sim.reports);
    assert!(gaps[0] <= minutes(1));
    assert_eq!(gaps[1..], [minutes(1); 9]);
}

#[test]
fn health_that_flips_with_every_request_is_reported_every_five_seconds() {
    let mut sim = Sim::with_defaults();
    for _ in 0..100 {
        sim.requests_fail(A, 1, &failure(Cause::ServerError));
        // Too few failures for an early sign, which would be a change of state.
        (0..20).for_each(|_| sim.request_passes(A));
        sim.run(millis(200));
    }
    assert_eq!(gaps(&sim.reports), [secs(5); 7]);
}

#[test]
fn applying_the_same_settings_again_reports_nothing() {
    let mut sim = Sim::with_defaults();
    sim.set_secret(A, Some(0));
    assert_eq!(sim.reports, []);
}
