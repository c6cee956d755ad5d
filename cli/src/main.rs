//! The `syclscope` command.

mod args;
mod config;
mod daemon;
mod diff;
mod doctor;
mod environment;
mod export;
mod fleet;
mod library;
mod manual;
mod progress;
mod query;
mod report;
mod rules;
mod run;
mod signals;
mod sockets;
mod source;
mod state;
mod toml_file;
mod top;
mod view;

use anyhow::Result;
use args::Command;
use clap::CommandFactory;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::io::{self, Write};
use std::process::ExitCode;

/// Not taken for a program's own status, nor for a verdict: `git bisect run` skips on it.
const OWN_FAILURE: u8 = 125;

fn main() -> ExitCode {
    // In a shell that has evaluated `syclscope env`, a collector would record its own use of sysman.
    // SAFETY: no other thread has started yet.
    unsafe { std::env::remove_var(syclscope_dpcpp::variable::SWITCH) };
    let command = match args::parse() {
        Ok(command) => command,
        Err(status) => return status,
    };
    let failure = if matches!(command, Command::Run(_) | Command::Diff(_)) { OWN_FAILURE } else { 1 };
    // The status of `run` is a verdict, which a reader that has gone must not turn into a pass.
    let may_end_quietly = !matches!(command, Command::Run(_));
    start_logging(&command);
    match execute(command) {
        Ok(status) => status.into(),
        Err(error)
            if may_end_quietly
                && error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            match error.downcast_ref::<tonic::Status>() {
                Some(refusal) => say(refusal.message()),
                None => say(&format!("{error:#}")),
            }
            failure.into()
        }
    }
}

fn execute(command: Command) -> Result<u8> {
    match command {
        Command::Run(args) => return run::run(args),
        Command::Diff(args) => return block_on(diff::diff(args)),
        Command::Top(args) => return block_on(top::run(args)),
        Command::Report(args) => return block_on(report::run(args)),
        Command::Export(args) => return block_on(export::run(args)),
        Command::Fleet(args) => return block_on(fleet::run(args)),
        Command::Doctor(args) => return block_on(doctor::run(args)),
        Command::Completions(args) => manual::completions(args, args::Cli::command()),
        Command::Man(args) => manual::man(args, args::Cli::command()),
        Command::Whois(args) => block_on(query::whois(args)),
        Command::Mark(args) => block_on(query::mark(args)),
        Command::Env(args) => environment::print(&args),
        Command::Collector(args) => block_on(daemon::serve(args)),
        Command::Ps(args) => block_on(query::ps(args)),
        Command::Show(args) => block_on(query::show(args)),
        Command::Events(args) => block_on(query::events(args)),
    }
    .map(|()| 0)
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // Few, since a node may have hundreds of cores, and they are the programs'.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

fn start_logging(command: &Command) {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    match command {
        Command::Collector(_) => log.init(),
        _ => log.without_time().with_max_level(tracing::Level::WARN).init(),
    }
}

/// Each program takes several, and the usual soft limit is 1,024.
fn raise_descriptor_limit() {
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
}

/// One line on standard error.
fn say(message: &str) {
    let _ = writeln!(io::stderr(), "syclscope: {}", view::printable(message));
}
