//! Every case runs on both stores. `scripts/postgres` provides `LLMROUTE_TEST_POSTGRES`.

mod scratch;

use std::{collections::HashSet, time::Duration};

use futures::future::join_all;
use http::HeaderMap;
use jiff::Timestamp;
use scratch::Scratch;

use super::{work::Handover, *};
use crate::{
    protocol::{Api, Request},
    queue::{Aftercare, Imported, Outcome, Status},
};

const ROUTE: &str = "team/a";
const OPEN: Door = Door { max_depth: 1000, is_open: true };
const AFTERCARE: Aftercare = Aftercare { retention: Duration::from_secs(100), has_callback: true };

macro_rules! on_both_stores {
    ($($case:ident),+ $(,)?) => {
        mod sqlite {
            $(#[tokio::test] async fn $case() { super::$case(&super::Scratch::sqlite()).await })+
        }
        mod postgres {
            $(#[tokio::test] async fn $case() { super::$case(&super::Scratch::postgres().await).await })+
        }
    };
}

on_both_stores!(
    a_crowd_on_two_processes_fills_the_queue_exactly,
    a_key_gives_one_job_even_when_the_door_is_shut,
    one_commit_tells_new_keys_from_old_on_each_route,
    the_survey_leaves_out_routes_with_nothing_to_do,
    workers_take_the_oldest_and_never_the_same,
    a_search_can_go_on_where_it_left_off,
    a_lease_lasts_while_it_is_renewed,
    the_first_final_result_stands,
    a_postponed_job_steps_aside_and_keeps_its_place,
    a_recovery_ends_only_the_waits_for_a_provider,
    a_claim_keeps_others_off_until_it_runs_out,
    only_finished_jobs_expire,
    pages_hold_each_job_of_their_own_route_once,
    a_callback_is_owed_until_it_is_delivered,
    an_export_arrives_whole_and_only_once,
    a_damaged_record_spoils_no_other,
    a_newer_store_is_refused_untouched,
);

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

fn job(route: &str, prompt: &str, key: Option<&str>) -> Job {
    let body = format!("{{\"model\": \"m\",\n\"prompt\": \"{prompt}\"}}");
    Job::new(
        route.into(),
        &Request::parse(Api::Chat, body.into()).unwrap(),
        &HeaderMap::new(),
        key,
        at(0),
    )
}

async fn add<const N: usize>(store: &Store) -> [String; N] {
    let added = join_all((0..N).map(|it| store.add(job(ROUTE, &it.to_string(), None), OPEN))).await;
    added.into_iter().map(|job| job.unwrap().id).collect::<Vec<_>>().try_into().unwrap()
}

fn shift(worker: &str) -> Shift<'_> {
    let since = Timestamp::MIN;
    Shift { route: ROUTE, worker, aftercare: AFTERCARE, ended: &[], renew: &[], take: 0, since }
}

async fn take(store: &Store, worker: &str, take: usize, time: i64) -> Vec<String> {
    let handover = store.work(Shift { take, ..shift(worker) }, at(time)).await.unwrap();
    handover.taken.into_iter().map(|lease| lease.id).collect()
}

async fn end(store: &Store, worker: &str, id: &str, ending: Ending, time: i64) -> Handover {
    store.work(Shift { ended: &[(id.into(), ending)], ..shift(worker) }, at(time)).await.unwrap()
}

fn result(status: Status, response: &str) -> Ending {
    let (provider, response) = (Some("p".into()), Some((200, response.into())));
    Ending::Finished(Outcome { status, provider, response, ..Outcome::default() })
}

/// Also lets time pass in the store.
async fn survey(store: &Store, time: i64) -> RouteSurvey {
    let mut survey = Survey::default();
    store.survey(&mut survey, at(time)).await.unwrap();
    survey.routes[ROUTE]
}

async fn get(store: &Store, id: &str) -> Job {
    store.get(ROUTE, id, true).await.unwrap()
}

async fn a_crowd_on_two_processes_fills_the_queue_exactly(scratch: &Scratch) {
    let (stores, door) =
        ([scratch.store(), scratch.store()], Door { max_depth: 333, is_open: true });
    let crowd = (0..600).map(|it| stores[it % 2].add(job(ROUTE, &it.to_string(), None), door));
    let verdicts = join_all(crowd).await;
    assert_eq!(verdicts.iter().filter(|it| matches!(it, Err(Error::Full(333)))).count(), 600 - 333);
    assert_eq!(survey(&scratch.store(), 0).await.depth, 333);
    for (number, accepted) in
        verdicts.iter().enumerate().filter_map(|(n, it)| Some((n, it.as_ref().ok()?)))
    {
        assert!(
            get(&stores[0], &accepted.id)
                .await
                .request
                .unwrap()
                .get()
                .contains(&format!("\"{number}\""))
        );
    }
    assert!(stores[0].add(job("team/b", "x", None), door).await.is_ok());
}

async fn a_key_gives_one_job_even_when_the_door_is_shut(scratch: &Scratch) {
    let stores = [scratch.store(), scratch.store()];
    let repeats =
        join_all((0..20).map(|it| stores[it % 2].add(job(ROUTE, "x", Some("k")), OPEN))).await;
    let ids: HashSet<_> = repeats.into_iter().map(|job| job.unwrap().id).collect();
    let [id] = Vec::from_iter(ids).try_into().unwrap();
    let (store, shut) = (&stores[0], Door { is_open: false, ..OPEN });
    assert_eq!(store.add(job(ROUTE, "x", Some("k")), shut).await.unwrap().id, id);
    assert_eq!(store.add(job(ROUTE, "x", Some("new")), shut).await.unwrap_err(), Error::Stopped);
    assert_eq!(
        store.add(job(ROUTE, "y", Some("k")), OPEN).await.unwrap_err(),
        Error::KeyReused(id.clone())
    );
    assert_ne!(store.add(job("team/b", "x", Some("k")), OPEN).await.unwrap().id, id);
    assert_eq!(survey(store, 0).await.depth, 1);
}

async fn one_commit_tells_new_keys_from_old_on_each_route(scratch: &Scratch) {
    let store = scratch.store();
    let add_keyed = async |count: usize| -> Vec<_> {
        let jobs =
            (0..count).map(|it| job([ROUTE, "team/b"][it % 2], "x", Some(&(it / 2).to_string())));
        let added = join_all(jobs.map(|job| store.add(job, OPEN))).await;
        added.into_iter().map(|job| job.unwrap().id).collect()
    };
    let (few, many) = (add_keyed(10).await, add_keyed(600).await);
    assert_eq!(few, many[..10]);
    assert_eq!(HashSet::<&String>::from_iter(&many).len(), 600);
    assert_eq!(survey(&store, 0).await.depth, 300);
}

async fn the_survey_leaves_out_routes_with_nothing_to_do(scratch: &Scratch) {
    let (store, mut survey) = (scratch.store(), Survey::default());
    for (route, has_callback) in [("team/idle", false), ("team/owing", true)] {
        let id = store.add(job(route, "x", None), OPEN).await.unwrap().id;
        store.cancel(route, &id, Aftercare { has_callback, ..AFTERCARE }, at(0)).await.unwrap();
    }
    store.survey(&mut survey, at(0)).await.unwrap();
    assert_eq!(Vec::from_iter(survey.routes.keys()), ["team/owing"]);
}

async fn workers_take_the_oldest_and_never_the_same(scratch: &Scratch) {
    let stores = [scratch.store(), scratch.store()];
    let ids = add::<30>(&stores[0]).await;
    let shares = join_all((0..10).map(|it| take(&stores[it % 2], ["a", "b"][it % 2], 2, 0))).await;
    let mut taken = shares.concat();
    taken.sort();
    assert_eq!(taken, ids[..20]);
}

async fn a_search_can_go_on_where_it_left_off(scratch: &Scratch) {
    let store = scratch.store();
    for second in [1, 2, 2, 3] {
        store.add(Job { created_at: at(second), ..job(ROUTE, "x", None) }, OPEN).await.unwrap();
    }
    let take_since = async |since, take| -> Vec<_> {
        let handover = store.work(Shift { since, take, ..shift("a") }, at(5)).await.unwrap();
        handover.taken.iter().map(|lease| lease.created_at).collect()
    };
    assert_eq!(take_since(at(2), 1).await, [at(2)]);
    assert_eq!(take_since(at(2), 9).await, [at(2), at(3)]);
    assert_eq!(take_since(Timestamp::MIN, 9).await, [at(1)]);
}

async fn a_lease_lasts_while_it_is_renewed(scratch: &Scratch) {
    let store = scratch.store();
    let ids = add::<1>(&store).await;
    let renew =
        async |time| store.work(Shift { renew: &ids, ..shift("a") }, at(time)).await.unwrap().lost;
    assert_eq!(take(&store, "a", 1, 0).await, ids);
    assert!(renew(10).await.is_empty());
    assert!(!survey(&store, 24).await.has_free_job);
    assert!(survey(&store, 25).await.has_free_job);
    assert_eq!(take(&store, "b", 1, 25).await, ids);
    assert_eq!(renew(26).await, ids);
    end(&store, "a", &ids[0], Ending::HandedBack, 26).await;
    assert_eq!(get(&store, &ids[0]).await.status, Status::Running);
    end(&store, "b", &ids[0], Ending::HandedBack, 26).await;
    assert!(survey(&store, 26).await.has_free_job);
}

async fn the_first_final_result_stands(scratch: &Scratch) {
    let store = scratch.store();
    let [id, _] = add(&store).await;
    take(&store, "a", 1, 0).await;
    survey(&store, 20).await;
    take(&store, "b", 1, 20).await;
    assert!(end(&store, "a", &id, result(Status::Failed, "0"), 21).await.failed.is_empty());
    end(&store, "a", &id, result(Status::Succeeded, "1"), 22).await;
    end(&store, "b", &id, result(Status::Succeeded, "2"), 23).await;
    let finished = Error::Finished(Status::Succeeded);
    assert_eq!(
        store.answer(ROUTE, &id, "3".into(), None, AFTERCARE, at(24)).await.unwrap_err(),
        finished
    );
    assert_eq!(store.cancel(ROUTE, &id, AFTERCARE, at(24)).await.unwrap_err(), finished);
    assert_eq!(store.requeue(ROUTE, &id).await.unwrap_err(), finished);
    let job = get(&store, &id).await;
    assert_eq!((job.response.unwrap().get(), job.manual), ("1", false));
    assert_eq!(survey(&store, 24).await.depth, 1);
}

async fn a_postponed_job_steps_aside_and_keeps_its_place(scratch: &Scratch) {
    let store = scratch.store();
    let [first, second, _] = add(&store).await;
    take(&store, "a", 1, 0).await;
    let postponed =
        Ending::Postponed { wait: Duration::from_secs(4), error: "e", uses_attempt: true };
    end(&store, "a", &first, postponed, 0).await;
    assert_eq!(take(&store, "a", 1, 1).await, [second]);
    survey(&store, 4).await;
    let again = store.work(Shift { take: 1, ..shift("a") }, at(4)).await.unwrap().taken.remove(0);
    assert_eq!((&again.id, again.attempts, again.delays), (&first, 1, 0));

    assert_eq!(end(&store, "a", &first, result(Status::Failed, "{}"), 5).await.failed, [&*first]);
    assert_eq!(survey(&store, 5).await.depth, 2);
    let requeued = store.requeue(ROUTE, &first).await.unwrap();
    assert_eq!(
        (requeued.status, requeued.attempts, requeued.response.is_none()),
        (Status::Queued, 0, true)
    );
    assert_eq!(survey(&store, 5).await.depth, 3);
}

async fn a_recovery_ends_only_the_waits_for_a_provider(scratch: &Scratch) {
    let store = scratch.store();
    let [blamed, blameless] = add(&store).await;
    take(&store, "a", 2, 0).await;
    for (id, uses_attempt) in [(&blamed, true), (&blameless, false)] {
        let postponed =
            Ending::Postponed { wait: Duration::from_secs(60), error: "e", uses_attempt };
        end(&store, "a", id, postponed, 0).await;
    }
    store.hurry(ROUTE).await.unwrap();
    assert_eq!(take(&store, "a", 2, 1).await, [blameless]);
}

async fn a_claim_keeps_others_off_until_it_runs_out(scratch: &Scratch) {
    let store = scratch.store();
    let [first, second] = add(&store).await;
    let claim = async |id, by, until| store.claim(ROUTE, id, Some(by), at(until)).await;
    let answer =
        async |id, by| store.answer(ROUTE, id, "{}".into(), Some(by), AFTERCARE, at(1)).await;
    assert_eq!(claim(None, "ann", 5).await.unwrap().id, first);
    assert_eq!(claim(Some(&first), "bob", 5).await.unwrap_err(), Error::Held("ann".into()));
    assert_eq!(answer(&first, "bob").await.unwrap_err(), Error::Held("ann".into()));
    assert_eq!(claim(Some(&first), "ann", 9).await.unwrap().due_at, Some(at(9)));
    assert_eq!(take(&store, "a", 2, 0).await, [&*second]);
    assert_eq!(claim(None, "bob", 5).await.unwrap_err(), Error::Empty);
    assert_eq!(claim(Some(&second), "bob", 5).await.unwrap_err(), Error::Held("a worker".into()));
    survey(&store, 9).await;
    let answered = answer(&first, "bob").await.unwrap();
    assert_eq!((answered.manual, answered.by.as_deref()), (true, Some("bob")));
}

async fn only_finished_jobs_expire(scratch: &Scratch) {
    let store = scratch.store();
    let [cancelled, waiting] = add(&store).await;
    store.cancel(ROUTE, &cancelled, AFTERCARE, at(0)).await.unwrap();
    survey(&store, 99).await;
    assert_eq!(get(&store, &cancelled).await.status, Status::Cancelled);
    assert_eq!(survey(&store, 1_000_000_000).await.depth, 1);
    assert_eq!(store.get(ROUTE, &cancelled, false).await.unwrap_err(), Error::NotFound(cancelled));
    assert_eq!(scratch.sql("SELECT id FROM llmroute_requests").await, [waiting]);
}

async fn pages_hold_each_job_of_their_own_route_once(scratch: &Scratch) {
    let store = scratch.store();
    let ids = add::<6>(&store).await;
    let other = store.add(job("team/b", "x", None), OPEN).await.unwrap();
    assert_eq!(
        store.get(ROUTE, &other.id, true).await.unwrap_err(),
        Error::NotFound(other.id.clone())
    );
    assert_eq!(
        store.cancel(ROUTE, &other.id, AFTERCARE, at(0)).await.unwrap_err(),
        Error::NotFound(other.id.clone())
    );
    take(&store, "a", 1, 0).await;
    let page = async |status, after: &str| {
        let page =
            store.list(ROUTE, &Filter { status, after: after.into(), limit: 3 }).await.unwrap();
        (page.jobs.into_iter().map(|job| job.id).collect::<Vec<_>>(), page.next)
    };
    assert_eq!(page(None, "").await, (ids[..3].to_vec(), Some(ids[2].clone())));
    assert_eq!(page(None, &ids[2]).await, (ids[3..].to_vec(), None));
    assert_eq!(page(Some(Status::Running), "").await, (ids[..1].to_vec(), None));
}

async fn a_callback_is_owed_until_it_is_delivered(scratch: &Scratch) {
    let store = scratch.store();
    let [id] = add(&store).await;
    let due = async |time| store.take_callbacks(ROUTE, 10, at(time)).await.unwrap();
    assert!(due(0).await.is_empty());
    end(&store, "a", &id, result(Status::Succeeded, "{}"), 0).await;
    assert_eq!([due(0).await.len(), due(14).await.len()], [1, 0]);
    store.settle_callbacks(&[(due(15).await.remove(0), Some(at(17)))]).await.unwrap();
    assert_eq!(survey(&store, 16).await.next_callback, Some(at(17)));
    store.settle_callbacks(&[(due(17).await.remove(0), None)]).await.unwrap();
    let delivery = get(&store, &id).await.callback.unwrap();
    assert_eq!((delivery.delivered, delivery.attempts, due(99).await.len()), (true, 3, 0));
}

async fn an_export_arrives_whole_and_only_once(scratch: &Scratch) {
    let origin = Scratch::sqlite();
    let (from, to) = (origin.store(), scratch.store());
    let [done, claimed, _] = add(&from).await;
    let keyed = from.add(job(ROUTE, "x", Some("k")), OPEN).await.unwrap();
    end(&from, "a", &done, result(Status::Succeeded, "{\"a\":\n1}"), 0).await;
    from.claim(ROUTE, Some(&claimed), Some("ann"), at(50)).await.unwrap();
    let lines = async |store: &Store| {
        store
            .export(ROUTE, &Filter::default())
            .await
            .unwrap()
            .iter()
            .map(Job::to_line)
            .collect::<String>()
    };
    let before = lines(&from).await;
    take(&from, "a", 1, 0).await;
    let jobs: Vec<_> =
        lines(&from).await.lines().map(|line| Job::from_line(line).unwrap()).collect();

    assert_eq!(to.import(jobs.clone(), Some(2)).await, Err(Error::Full(2)));
    assert_eq!(to.import(jobs.clone(), None).await, Ok(Imported { imported: 4, skipped: 0 }));
    assert_eq!(to.import(jobs, None).await, Ok(Imported { imported: 0, skipped: 4 }));
    assert_eq!(lines(&to).await, before);
    assert_eq!(survey(&to, 0).await.depth, 3);
    assert_eq!(to.add(job(ROUTE, "x", Some("k")), OPEN).await.unwrap().id, keyed.id);
    assert_eq!(to.import(vec![job(ROUTE, "y", Some("k"))], None).await.unwrap().imported, 1);
}

async fn a_damaged_record_spoils_no_other(scratch: &Scratch) {
    let store = scratch.store();
    let ids = add::<3>(&store).await;
    scratch
        .sql(&format!("UPDATE llmroute_requests SET headers = '[' WHERE id = '{}'", ids[0]))
        .await;
    scratch
        .sql(&format!(
            "UPDATE llmroute_jobs SET status = '?', attempts = -1 WHERE id = '{}'",
            ids[1]
        ))
        .await;
    assert_eq!(store.export(ROUTE, &Filter::default()).await.unwrap().len(), 3);
    assert_eq!(take(&store, "a", 3, 0).await, ids);
    assert!(store.request(ROUTE, &ids[0]).await.unwrap().is_none());
    assert!(store.request(ROUTE, &ids[2]).await.unwrap().is_some());
}

async fn a_newer_store_is_refused_untouched(scratch: &Scratch) {
    let running = scratch.store();
    add::<1>(&running).await;
    scratch.sql("UPDATE llmroute_store SET version = version + 1, revision = 77").await;
    for store in [running, scratch.store()] {
        let refusal = store.add(job(ROUTE, "x", None), OPEN).await.unwrap_err().to_string();
        assert!(refusal.contains("newer llmroute (format 2"), "{refusal}");
        assert!(store.survey(&mut Survey::default(), at(0)).await.is_err());
    }
    assert_eq!(scratch.sql("SELECT CAST(revision AS TEXT) FROM llmroute_store").await, ["77"]);
}

#[tokio::test]
async fn a_newer_sqlite_file_keeps_every_byte() {
    let scratch = Scratch::sqlite();
    scratch
        .sql("CREATE TABLE llmroute_store (version BIGINT); INSERT INTO llmroute_store VALUES (2)")
        .await;
    let Location::Sqlite(path) = &scratch.location else { unreachable!() };
    let before = std::fs::read(path).unwrap();
    assert!(scratch.store().add(job(ROUTE, "x", None), OPEN).await.is_err());
    assert_eq!(std::fs::read(path).unwrap(), before);
}

#[tokio::test]
async fn text_that_is_not_utf8_makes_one_request_unreadable() {
    let scratch = Scratch::sqlite();
    let store = scratch.store();
    let [id] = add(&store).await;
    scratch.sql("UPDATE llmroute_requests SET body = CAST(x'ff' AS TEXT)").await;
    assert!(store.request(ROUTE, &id).await.unwrap().is_none());
}

#[tokio::test]
async fn a_dropped_postgres_connection_costs_no_job() {
    let scratch = Scratch::postgres().await;
    let store = scratch.store();
    add::<1>(&store).await;
    let ended = scratch
        .sql("SELECT CAST(pg_terminate_backend(pid, 5000) AS TEXT) FROM pg_stat_activity
            WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()")
        .await;
    assert_eq!(ended, ["true"]);
    add::<1>(&store).await;
    assert_eq!(survey(&store, 0).await.depth, 2);
}
