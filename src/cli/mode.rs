//! `llmroute mode`

use std::time::Duration;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;

use super::{
    cluster::{self, Routes, Target, annotate, explain},
    status::Reading,
    terminal::{self, plain},
};
use crate::api::{Level, MODE_ANNOTATION, Mode, words};

const POLL_EVERY: Duration = Duration::from_millis(250);
const OPERATOR_PATIENCE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    /// NAME or NAMESPACE/NAME
    route: Target,
    /// Follow the providers, hand over to people (level 3), or take no work (level 4) [default: show the mode]
    #[arg(
        ignore_case = true,
        value_parser = PossibleValuesParser::new(["auto", "manual", "stop"]).try_map(|it| it.parse::<Mode>()),
    )]
    mode: Option<Mode>,
    /// Remove the override, so that spec.mode applies again
    #[arg(long, conflicts_with = "mode")]
    clear: bool,
    /// Do not wait for the operator to confirm the change
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let Target { namespace, name } = &args.route;
    let routes = args.cluster.routes(namespace.as_deref()).await?;
    let changes = args.clear || args.mode.is_some();
    let object = match changes {
        true => {
            annotate(&routes, name, MODE_ANNOTATION, args.mode.map(|it| it.to_string())).await?
        }
        false => routes.get(name).await.map_err(explain)?,
    };
    let mut route = Reading::new(&object, Timestamp::now());
    terminal::print(&format!("The mode of {} is {}.\n", route.key, route.describe_mode()))?;
    if args.no_wait {
        return Ok(());
    }
    if changes {
        route = tokio::time::timeout(OPERATOR_PATIENCE, confirmation(&routes, name))
            .await
            .ok()
            .context(
            "the change is stored, but the operator has not confirmed it; is it running?",
        )??;
    }
    let level = route.status.state.map(|level| {
        format!("It is at level {} ({level}). {}", level.number(), words::level(level).1)
    });
    let lines = level.iter().chain(&route.warnings);
    Ok(terminal::print(&lines.map(|line| plain(line) + "\n").collect::<String>())?)
}

async fn confirmation(routes: &Routes, name: &str) -> anyhow::Result<Reading> {
    loop {
        let route = Reading::new(&routes.get(name).await.map_err(explain)?, Timestamp::now());
        if obeys(&route) {
            return Ok(route);
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}

/// Whether the level is the mode's own, or a higher one for which there is another cause.
fn obeys(route: &Reading) -> bool {
    let status = &route.status;
    let is_set_by_mode = status.message.as_ref().is_some_and(|it| it.starts_with("Mode "));
    let forced = match route.mode() {
        Mode::Auto => Level::Normal,
        Mode::Manual => Level::Manual,
        Mode::Stop => Level::Stopped,
    };
    !route.is_stale
        && status.state.is_some_and(|level| level == forced || (level > forced && !is_set_by_mode))
}
