//! `export` and `import`, through a gateway or straight on a store.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, anyhow, ensure};

use super::{
    gateway::{self, Gateway, full_name},
    query,
};
use crate::{
    cli::{
        cluster::Target,
        terminal::{self, plain},
    },
    queue::{Filter, Imported, Job, Location, Status, Store},
};

/// Small enough not to keep a live store's intake waiting.
const BATCH_JOBS: usize = 200;
const BATCH_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
#[group(id = "transfer")]
pub struct Args {
    /// NAME or NAMESPACE/NAME [default on a store: every route]
    route: Option<Target>,
    /// Work straight on the SQLite store in this directory
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Work straight on this PostgreSQL store, unless --url or --data-dir is given
    #[arg(long, env = "LLMROUTE_QUEUE_URL", hide_env_values = true, value_name = "URL")]
    queue_url: Option<String>,
}

enum Place {
    Gateway(Gateway),
    /// With the one route that is wanted, if it is not all of them.
    Store(Store, Option<String>),
}

impl Place {
    async fn find(all: &super::Args, args: &Args) -> anyhow::Result<Self> {
        ensure!(all.url.is_none() || args.data_dir.is_none(), "give --url or --data-dir, not both");
        let location = match (&args.data_dir, &args.queue_url) {
            (Some(dir), _) => Location::sqlite(dir),
            (None, Some(url)) if all.url.is_none() => {
                Location::postgres(url).map_err(anyhow::Error::msg)?
            }
            _ => {
                let route = args
                    .route
                    .as_ref()
                    .context("name a route, or give --data-dir or --queue-url")?;
                return Ok(Self::Gateway(Gateway::find(all, route).await?));
            }
        };
        let route = args.route.as_ref().map(|route| full_name(all, route)).transpose()?;
        Ok(Self::Store(Store::new(location), route))
    }

    async fn import(&self, jobs: Vec<Job>) -> anyhow::Result<Imported> {
        match self {
            Self::Gateway(gateway) => gateway::parse(
                &gateway.call("/import", Some(jobs.iter().map(Job::to_line).collect())).await?,
            ),
            Self::Store(store, route) => {
                route
                    .iter()
                    .try_for_each(|route| jobs.iter().try_for_each(|job| job.belongs_to(route)))?;
                Ok(store.import(jobs, None).await?)
            }
        }
    }
}

pub async fn export(all: &super::Args, args: &Args, status: Option<Status>) -> anyhow::Result<()> {
    let (store, route) = match Place::find(all, args).await? {
        Place::Store(store, route) => (store, route),
        Place::Gateway(gateway) => {
            let page = async |filter: &Filter| {
                let reply = gateway.call(&format!("/export{}", query(filter)), None).await?;
                str::from_utf8(&reply)?
                    .lines()
                    .map(|line| gateway::parse(line.as_bytes()))
                    .collect()
            };
            return write_pages(status, page).await;
        }
    };
    if let Some(dir) = &args.data_dir {
        ensure!(
            store.exists().await,
            "{} holds no queue.db: no job was ever stored there",
            dir.display()
        );
    }
    for route in if let Some(route) = route { vec![route] } else { store.routes().await? } {
        write_pages(status, async |filter| Ok(store.export(&route, filter).await?)).await?;
    }
    Ok(())
}

async fn write_pages(
    status: Option<Status>,
    page: impl AsyncFn(&Filter) -> anyhow::Result<Vec<Job>>,
) -> anyhow::Result<()> {
    let mut filter = Filter { status, limit: Filter::MAX_LIMIT, ..Filter::default() };
    loop {
        let jobs = page(&filter).await?;
        let Some(last) = jobs.last() else { return Ok(()) };
        filter.after = last.id.clone();
        io::stdout().write_all(jobs.iter().map(Job::to_line).collect::<String>().as_bytes())?;
    }
}

pub async fn import(all: &super::Args, args: &Args) -> anyhow::Result<()> {
    let (place, mut total) = (Place::find(all, args).await?, Imported::default());
    let mut lines = io::stdin().lines().zip(1..).peekable();
    while lines.peek().is_some() {
        let (mut jobs, mut bytes) = (Vec::new(), 0);
        while jobs.len() < BATCH_JOBS
            && bytes < BATCH_BYTES
            && let Some((line, number)) = lines.next()
        {
            let line = line.with_context(|| format!("line {number}"))?;
            bytes += line.len();
            if !line.trim().is_empty() {
                jobs.push(
                    Job::from_line(&line)
                        .map_err(|why| anyhow!("line {number}: {:.300}", plain(&why)))?,
                );
            }
        }
        let batch = place
            .import(jobs)
            .await
            .with_context(|| format!("stopped after {} jobs", total.imported))?;
        (total.imported, total.skipped) =
            (total.imported + batch.imported, total.skipped + batch.skipped);
    }
    let Imported { imported, skipped } = total;
    Ok(terminal::print(&format!(
        "Imported {imported} jobs; skipped {skipped} that were there already.\n"
    ))?)
}
