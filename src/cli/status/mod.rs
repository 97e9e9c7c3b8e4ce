//! `llmroute status`

mod advice;
mod reading;
mod text;
mod watch;

use std::cmp::Reverse;

use anyhow::anyhow;
use jiff::Timestamp;
use kube::{
    Api,
    api::{DynamicObject, ListParams},
};
pub use reading::Reading;
use serde_json::{Value, json};

use super::{
    cluster::{self, Routes, Target, explain, resource},
    terminal::{self, Format},
};

#[derive(clap::Args)]
pub struct Args {
    /// NAME or NAMESPACE/NAME [default: one line for each route]
    route: Option<Target>,
    /// List the routes of every namespace
    #[arg(short = 'A', long, conflicts_with = "route")]
    all_namespaces: bool,
    /// List only the routes with these labels, such as team=support
    #[arg(short = 'l', long, value_name = "LABELS", conflicts_with = "route")]
    selector: Option<String>,
    /// Keep showing changes until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    /// Text for people, or JSON for programs
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let namespace = args.route.as_ref().and_then(|route| route.namespace.as_deref());
    let routes = match args.all_namespaces {
        true => Api::all_with(args.cluster.client().await?, &resource()),
        false => args.cluster.routes(namespace).await?,
    };
    // Also before a watch, which would retry a mistake for ever.
    let objects = match &args.route {
        Some(route) => vec![routes.get(&route.name).await.map_err(explain)?],
        None => list(&routes, args.selector.clone()).await?,
    };
    if args.watch {
        return watch::run(&args, routes).await;
    }
    let now = Timestamp::now();
    let readings = worst_first(objects.iter(), now);
    match args.output {
        Format::Text => Ok(terminal::print(&args.text(&routes, &readings, now)?)?),
        Format::Json => terminal::print_json(&args.json(&readings)),
    }
}

async fn list(routes: &Routes, selector: Option<String>) -> anyhow::Result<Vec<DynamicObject>> {
    match routes.list(&ListParams { label_selector: selector, ..ListParams::default() }).await {
        Ok(list) => Ok(list.items),
        Err(kube::Error::Api(status)) if status.code == 404 => {
            Err(anyhow!("this cluster has no LlmRoute resource: llmroute is not installed"))
        }
        Err(error) => Err(explain(error)),
    }
}

fn worst_first<'a>(
    objects: impl Iterator<Item = &'a DynamicObject>,
    now: Timestamp,
) -> Vec<Reading> {
    let mut readings: Vec<_> = objects.map(|object| Reading::new(object, now)).collect();
    readings.sort_by_cached_key(|it| {
        (Reverse((it.status.level.unwrap_or(0), it.trouble().is_some())), it.key.clone())
    });
    readings
}

impl Args {
    fn text(
        &self,
        routes: &Routes,
        readings: &[Reading],
        now: Timestamp,
    ) -> std::io::Result<String> {
        match (&self.route, readings) {
            (Some(_), [route]) => text::detail(route, &advice::steps(route, &self.cluster), now),
            (Some(route), _) => Ok(format!("The route {} has been deleted.\n", route.name)),
            (None, []) => Ok(match routes.namespace() {
                Some(namespace) => format!("No routes found in namespace {namespace}.\n"),
                None => "No routes found.\n".into(),
            }),
            (None, _) => text::overview(readings, self.all_namespaces, now),
        }
    }

    fn json(&self, readings: &[Reading]) -> Value {
        let mut routes = readings.iter().map(|route| {
            json!({
                "namespace": route.key.namespace,
                "name": route.key.name,
                "mode": route.mode(),
                "modeOverride": route.mode_override,
                "stale": route.is_stale,
                "warnings": route.warnings,
                "nextSteps": advice::steps(route, &self.cluster),
                "status": route.stored_status,
            })
        });
        match self.route {
            Some(_) => routes.next().unwrap_or_default(),
            None => json!({"routes": routes.collect::<Vec<_>>()}),
        }
    }
}
