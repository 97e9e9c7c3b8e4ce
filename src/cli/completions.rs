//! `llmroute completions`, and the answers that shells and kubectl then ask for.

use std::{
    ffi::OsString,
    io::{self, Write},
    time::Duration,
};

use anyhow::Context;
use clap::{Command, CommandFactory, FromArgMatches, builder::PossibleValuesParser};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, engine, env::Shells};
use kube::ResourceExt;

use super::{Cli, cluster, plugin};

/// A shell sets it to its own name when it asks.
const VARIABLE: &str = "LLMROUTE_COMPLETE";
const CLUSTER_PATIENCE: Duration = Duration::from_secs(3);
/// Cobra's directive to offer no file names of its own.
const NO_FILES: &str = ":4";

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = PossibleValuesParser::new(Shells::builtins().names()))]
    shell: String,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let shells = Shells::builtins();
    let shell = shells.completer(&args.shell).context("unknown shell")?;
    Ok(shell.write_registration(VARIABLE, "llmroute", "llmroute", "llmroute", &mut io::stdout())?)
}

/// Exits after answering, if this process was started to complete a line.
pub fn answer_if_asked() {
    if plugin::is_kubectl_completer() {
        std::process::exit(answer_kubectl().is_err().into());
    }
    let line = || std::env::args_os().skip_while(|word| word != "--").skip(1).collect::<Vec<_>>();
    CompleteEnv::with_factory(|| offering_routes(Cli::command(), &line())).var(VARIABLE).complete();
}

fn answer_kubectl() -> io::Result<()> {
    let line: Vec<_> = std::env::args_os().collect();
    let (mut command, last) = (offering_routes(Cli::command(), &line), line.len() - 1);
    let directory = std::env::current_dir().ok();
    let mut output = io::stdout();
    for it in engine::complete(&mut command, line, last, directory.as_deref())? {
        let help = it.get_help().map(|help| format!("\t{help}")).unwrap_or_default();
        writeln!(output, "{}{help}", it.get_value().display())?;
    }
    writeln!(output, "{NO_FILES}")
}

fn offering_routes(command: Command, line: &[OsString]) -> Command {
    command.mut_subcommands(|command| offering_routes(command, line)).mut_args(|arg| {
        if arg.get_id() != "route" {
            return arg;
        }
        let line = line.to_vec();
        arg.add(ArgValueCandidates::new(move || route_names(&line).unwrap_or_default()))
    })
}

/// The routes in the cluster and namespace that the flags typed so far lead to.
fn route_names(line: &[OsString]) -> anyhow::Result<Vec<CompletionCandidate>> {
    let typed = line.iter().filter(|word| !word.is_empty());
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(typed)?;
    let mut innermost = &matches;
    while let Some((_, inner)) = innermost.subcommand() {
        innermost = inner;
    }
    let cluster = cluster::Args::from_arg_matches(innermost)?;
    let list =
        async { anyhow::Ok(cluster.routes(None).await?.list_metadata(&Default::default()).await?) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let routes = runtime.block_on(async { tokio::time::timeout(CLUSTER_PATIENCE, list).await });
    runtime.shutdown_background();
    Ok(routes??.iter().map(|route| CompletionCandidate::new(route.name_any())).collect())
}
