//! `llmroute drill`

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::{Timestamp, Unit};
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use super::{
    cluster::{self, Routes, Target, annotate, explain},
    status::Reading,
    terminal,
};
use crate::{
    api::{DRILL_ANNOTATION, Drill, DrillStatus, Span},
    policy::{between, describe_fallback},
};

const POLL_EVERY: Duration = Duration::from_millis(500);
/// How long the operator gets to report the drill's start or end.
const OPERATOR_PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// NAME or NAMESPACE/NAME
    route: Target,
    /// A provider to take out; may be repeated
    #[arg(long, value_name = "NAME", required_unless_present = "stop")]
    provider: Vec<String>,
    /// How long the drill lasts
    #[arg(long = "for", value_name = "DURATION", default_value = "5m")]
    duration: Span,
    /// Go ahead, and go on, even if no other provider is usable
    #[arg(long)]
    force: bool,
    /// Return at once; the report goes to status and the DrillEnded Event
    #[arg(long)]
    no_wait: bool,
    /// End the running drill now
    #[arg(long, conflicts_with_all = ["provider", "force"])]
    stop: bool,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub async fn run(args: Args, interrupted: CancellationToken) -> anyhow::Result<()> {
    let Target { namespace, name } = &args.route;
    let routes = args.cluster.routes(namespace.as_deref()).await?;
    let route = Reading::new(&routes.get(name).await.map_err(explain)?, Timestamp::now());
    let running = route.status.drill.as_ref().filter(|drill| drill.ended_at.is_none());
    let until = if args.stop {
        annotate(&routes, name, DRILL_ANNOTATION, None).await?;
        running.with_context(|| format!("no drill is running on {name}"))?.until
    } else {
        if let Some(drill) = running {
            bail!("a drill is running until {}; end it with --stop", drill.until);
        }
        ensure!(!args.duration.is_zero(), "--for must be above zero");
        let until = (Timestamp::now() + *args.duration).round(Unit::Millisecond)?;
        let drill = Drill { providers: args.provider, until, force: args.force };
        vet(&route, &drill)?;
        annotate(&routes, name, DRILL_ANNOTATION, Some(drill.to_string())).await?;
        terminal::print(&format!(
            "{} is out of {name} for {}, until {until:.0}.\n",
            drill.providers.join(", "),
            args.duration
        ))?;
        until
    };
    if args.no_wait {
        return Ok(());
    }
    let expected = if args.stop { Timestamp::now() } else { until };
    let ended = interrupted.run_until_cancelled(outcome(&routes, name, until, expected)).await;
    // Tidying up after the end, and the way to end it after Ctrl-C. A newer drill is someone else's.
    let annotation =
        routes.get(name).await.map_err(explain)?.annotations().get(DRILL_ANNOTATION).cloned();
    if annotation
        .and_then(|text| text.parse::<Drill>().ok())
        .is_some_and(|drill| drill.until == until)
    {
        annotate(&routes, name, DRILL_ANNOTATION, None).await?;
    }
    report(&match ended {
        Some(ended) => ended?,
        None => outcome(&routes, name, until, Timestamp::now()).await?,
    })
}

fn vet(route: &Reading, drill: &Drill) -> anyhow::Result<()> {
    let providers = &route.spec.as_ref().context("the route's spec cannot be read")?.providers;
    if let Some(unknown) =
        drill.providers.iter().find(|name| !providers.iter().any(|it| it.name == **name))
    {
        let names: Vec<_> = providers.iter().map(|provider| provider.name.as_str()).collect();
        bail!("the route has no provider {unknown}; it has {}", names.join(", "));
    }
    let is_usable =
        |name: &str| route.status.providers.iter().any(|it| it.name == name && it.usable);
    let (out, left): (Vec<_>, Vec<_>) =
        providers.iter().partition(|provider| drill.providers.contains(&provider.name));
    let all_models = || {
        providers.iter().flat_map(|provider| &provider.for_models).map(String::as_str).chain([""])
    };
    let is_stranded = |model: &str| {
        out.iter().any(|it| it.serves_model(model))
            && !left.iter().any(|it| it.serves_model(model) && is_usable(&it.name))
    };
    ensure!(
        drill.force || !all_models().any(is_stranded),
        "that would take out the last usable provider, and requests would fail; add --force to do it anyway"
    );
    Ok(())
}

/// Waits for the end of the drill that was set to run `until`.
async fn outcome(
    routes: &Routes,
    name: &str,
    until: Timestamp,
    expected: Timestamp,
) -> anyhow::Result<DrillStatus> {
    loop {
        // An API server that is briefly away does not end the drill, so it does not end the wait.
        let object = routes.get(name).await.ok();
        let drill = object.and_then(|it| Reading::new(&it, Timestamp::now()).status.drill);
        if let Some(drill) = drill.filter(|drill| drill.until == until && drill.ended_at.is_some())
        {
            return Ok(drill);
        }
        ensure!(
            Timestamp::now() < expected + OPERATOR_PATIENCE,
            "the operator has not reported on the drill; is it running?"
        );
        tokio::time::sleep(POLL_EVERY).await;
    }
}

fn report(drill: &DrillStatus) -> anyhow::Result<()> {
    let lasted = Span::rounded(between(drill.traffic.since, drill.ended_at.unwrap_or(drill.until)));
    let traffic = describe_fallback(&drill.traffic);
    terminal::print(&format!(
        "The drill ended after {lasted}, at worst on level {}. {traffic}\n",
        drill.worst_level
    ))?;
    ensure!(!drill.aborted, "the drill was called off, as no other provider was usable");
    ensure!(drill.traffic.failed_requests == 0, "requests failed during the drill");
    Ok(())
}
