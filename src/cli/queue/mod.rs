//! `llmroute queue`

mod gateway;
mod transfer;
mod view;

use std::{io, path::PathBuf};

use anyhow::{Context, ensure};
use gateway::Gateway;
use serde_json::{Value, json, value::RawValue};
use url::Url;

use super::{
    cluster::{self, Target},
    terminal::{self, Format},
};
use crate::{
    api::Span,
    queue::{DEFAULT_CLAIM, Filter, Job, Page, Status},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// A gateway to call directly, with the route's key in LLMROUTE_API_KEY
    #[arg(long, global = true)]
    url: Option<Url>,
    #[command(flatten)]
    cluster: cluster::Args,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List a route's jobs, oldest first
    List {
        #[command(flatten)]
        common: Common,
        /// Only those that are queued, running, claimed, succeeded, failed or cancelled
        #[arg(long)]
        status: Option<Status>,
        /// The most to list, up to 1000
        #[arg(long, default_value_t = Filter::default().limit)]
        limit: u32,
        /// Go on after this job
        #[arg(long, value_name = "ID", value_parser = job_id)]
        after: Option<String>,
    },
    /// Show a job with its request and its response
    Show(One),
    /// Keep a job from workers and other people while you answer it
    Claim {
        #[command(flatten)]
        common: Common,
        /// [default: the oldest that is queued]
        #[arg(value_parser = job_id)]
        id: Option<String>,
        /// How long the claim lasts; claim again to renew it
        #[arg(long, default_value_t = Span(DEFAULT_CLAIM), value_name = "DURATION")]
        lease: Span,
        #[command(flatten)]
        person: Person,
    },
    /// Finish a job with your own answer
    Answer {
        #[command(flatten)]
        job: One,
        #[command(flatten)]
        answer: Answer,
        #[command(flatten)]
        person: Person,
    },
    /// Put a claimed, failed or cancelled job back in the queue
    Requeue(One),
    /// Finish a job with no answer
    Cancel(One),
    /// Write whole jobs to standard output, as JSON lines
    Export {
        #[command(flatten)]
        source: transfer::Args,
        /// Only jobs with this status
        #[arg(long)]
        status: Option<Status>,
    },
    /// Read exported jobs from standard input, skipping those that are there already
    Import(transfer::Args),
}

#[derive(clap::Args)]
struct Common {
    /// NAME or NAMESPACE/NAME
    route: Target,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(clap::Args)]
struct One {
    #[command(flatten)]
    common: Common,
    /// The job's id
    #[arg(value_parser = job_id)]
    id: String,
}

#[derive(clap::Args)]
struct Person {
    /// Your name, which others see on the job
    #[arg(long, env = "USER", value_name = "NAME")]
    by: Option<String>,
}

#[derive(clap::Args)]
#[group(id = "content", required = true, multiple = false)]
struct Answer {
    /// What the model would have said
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// The same from a file, or - for standard input
    #[arg(long, value_name = "FILE")]
    text_file: Option<PathBuf>,
    /// A whole JSON reply of the job's endpoint, or - for standard input
    #[arg(long, value_name = "FILE")]
    response_file: Option<PathBuf>,
}

impl Answer {
    fn to_json(&self, person: &Person) -> anyhow::Result<Value> {
        let read = |file: &PathBuf| {
            let text = if file == "-" {
                io::read_to_string(io::stdin())
            } else {
                std::fs::read_to_string(file)
            };
            text.with_context(|| format!("cannot read {}", file.display()))
        };
        let text = self.text_file.as_ref().map(read).transpose()?.or(self.text.clone());
        let response = self.response_file.as_ref().map(read).transpose()?;
        let response = response.map(|it| serde_json::from_str::<Value>(&it)).transpose();
        Ok(
            json!({"by": person.by, "text": text, "response": response.context("--response-file is not JSON")?}),
        )
    }
}

fn job_id(text: &str) -> anyhow::Result<String> {
    ensure!(Job::is_id(text), "an id is job_ followed by letters and digits");
    Ok(text.into())
}

fn query(filter: &Filter) -> String {
    let status = filter.status.map(|status| format!("&status={status}")).unwrap_or_default();
    format!("?limit={}&after={}{status}", filter.limit, filter.after)
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (common, path, body) = match &args.command {
        Command::Export { source, status } => {
            return transfer::export(&args, source, *status).await;
        }
        Command::Import(destination) => return transfer::import(&args, destination).await,
        Command::List { common, status, limit, after } => {
            let filter =
                Filter { status: *status, after: after.clone().unwrap_or_default(), limit: *limit };
            let reply =
                Gateway::find(&args, &common.route).await?.call(&query(&filter), None).await?;
            return print::<Page>(&reply, common.output, view::page);
        }
        Command::Show(One { common, id }) => (common, format!("/{id}?include=request"), None),
        Command::Claim { common, id, lease, person } => {
            let path = id.as_ref().map_or("/claim".into(), |id| format!("/{id}/claim"));
            (common, path, Some(json!({"by": person.by, "lease": lease})))
        }
        Command::Answer { job: One { common, id }, answer, person } => {
            (common, format!("/{id}/answer"), Some(answer.to_json(person)?))
        }
        Command::Requeue(One { common, id }) => (common, format!("/{id}/requeue"), Some(json!({}))),
        Command::Cancel(One { common, id }) => (common, format!("/{id}/cancel"), Some(json!({}))),
    };
    let gateway = Gateway::find(&args, &common.route).await?;
    print::<Job>(
        &gateway.call(&path, body.map(|body| body.to_string())).await?,
        common.output,
        view::job,
    )
}

fn print<T: serde::de::DeserializeOwned>(
    reply: &[u8],
    format: Format,
    show: fn(&T) -> io::Result<String>,
) -> anyhow::Result<()> {
    match format {
        Format::Json => match serde_json::from_slice::<Value>(reply) {
            Ok(value) => terminal::print_json(&value),
            // A prompt may hold what `Value` cannot, such as half of a surrogate pair.
            Err(_) => terminal::print_json(&gateway::parse::<Box<RawValue>>(reply)?),
        },
        Format::Text => Ok(terminal::print(&show(&gateway::parse(reply)?)?)?),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_subcommand_is_well_formed() {
        <super::Args as clap::Args>::augment_args(clap::Command::new("queue")).debug_assert();
    }
}
