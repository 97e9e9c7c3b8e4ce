//! Durable intake with and without group commit, and the cost of a long backlog.
//!
//! `scripts/postgres "$(mktemp -d)" cargo bench --bench queue`. `TMPDIR` must be on a real disk.

#[path = "../src/queue/store/tests/scratch.rs"]
mod scratch;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use http::HeaderMap;
use jiff::Timestamp;
use llmroute::{
    protocol::{Api, Request},
    queue::{Aftercare, Door, Ending, Job, Location, Outcome, Shift, Status, Store, Survey},
};
use scratch::Scratch;
use serde_json::json;

const ROUTE: &str = "bench/queue";
const CLIENTS: usize = 64;
const SAMPLES: usize = 200;

#[tokio::main]
async fn main() {
    measure("SQLite", async || Scratch::sqlite()).await;
    measure("PostgreSQL", Scratch::postgres).await;
}

async fn measure(name: &str, scratch: impl AsyncFn() -> Scratch) {
    let [alone, short, long] = [scratch().await, scratch().await, scratch().await];
    let [alone, short, long] = [&alone, &short, &long].map(|it| Arc::new(it.store()));
    // A lone client's next job arrives only after its last commit, so each has a commit of its own.
    let single = intake(&alone, 1, 2000).await;
    intake(&short, 1, 100).await;
    let memory = resident_mib();
    let grouped = intake(&long, CLIENTS, 100_032).await;
    println!("{name}");
    println!("  one commit a job   {single:>8.0} jobs/s");
    println!(
        "  {CLIENTS} clients         {grouped:>8.0} jobs/s, {:.1} times that",
        grouped / single
    );
    for (waiting, store, memory) in [(100, short, memory), (100_000, long, resident_mib())] {
        let (next, depth) = costs(&store).await;
        println!(
            "  {waiting:>6} waiting     next job {next:.0?}, depth {depth:.0?}, {memory} MiB resident"
        );
    }
}

/// Jobs a second, each with a prompt of a kilobyte.
async fn intake(store: &Arc<Store>, clients: usize, jobs: usize) -> f64 {
    let body =
        json!({"model": "m", "messages": [{"role": "user", "content": "word ".repeat(200)}]});
    let request = Request::parse(Api::Chat, body.to_string().into()).unwrap();
    store.routes().await.unwrap();
    let began = Instant::now();
    let client = |_| {
        let (store, request) = (store.clone(), request.clone());
        tokio::spawn(async move {
            for _ in 0..jobs / clients {
                let job =
                    Job::new(ROUTE.into(), &request, &HeaderMap::new(), None, Timestamp::now());
                store.add(job, Door { max_depth: u64::MAX, is_open: true }).await.unwrap();
            }
        })
    };
    join_all((0..clients).map(client)).await.into_iter().for_each(Result::unwrap);
    jobs as f64 / began.elapsed().as_secs_f64()
}

/// The medians of finishing one job and taking the next, and of reading the depth afresh.
async fn costs(store: &Arc<Store>) -> (Duration, Duration) {
    let aftercare = Aftercare { retention: Duration::from_secs(3600), has_callback: false };
    let done = Ending::Finished(Outcome { status: Status::Succeeded, ..Outcome::default() });
    let (mut nexts, mut depths, mut ended) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..SAMPLES {
        let (route, worker, since) = (ROUTE, "w", Timestamp::MIN);
        let shift = Shift { route, worker, aftercare, ended: &ended, renew: &[], take: 1, since };
        let began = Instant::now();
        let lease = store.work(shift, Timestamp::now()).await.unwrap().taken.remove(0);
        nexts.push(began.elapsed());
        ended = vec![(lease.id, done.clone())];
        let began = Instant::now();
        store.survey(&mut Survey::default(), Timestamp::now()).await.unwrap();
        depths.push(began.elapsed());
        intake(store, 1, 1).await;
    }
    nexts.sort();
    depths.sort();
    (nexts[SAMPLES / 2], depths[SAMPLES / 2])
}

fn resident_mib() -> u64 {
    let pid = std::process::id().to_string();
    let ps = std::process::Command::new("ps").args(["-o", "rss=", "-p", &pid]).output().unwrap();
    String::from_utf8(ps.stdout).unwrap().trim().parse::<u64>().unwrap() / 1024
}
