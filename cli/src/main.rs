//! The `syclscope` command.

mod advise;
mod args;
mod command_line;
mod config;
mod daemon;
mod destination;
mod diff;
mod doctor;
mod environment;
mod export;
mod fleet;
mod focus;
mod library;
mod manual;
mod pid_or_id;
mod process;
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
mod trust;
mod uncached;
mod view;

use anyhow::Result;
use clap::CommandFactory;
use command_line::{Cli, Command};
use process::{block_on, describe, say};
use std::io;
use std::process::ExitCode;

/// The status when `run` or `diff` itself fails. It cannot be mistaken for a verdict, and `git bisect run` skips on it.
const OWN_FAILURE: u8 = 125;

fn main() -> ExitCode {
    if doctor::self_test::child::is_asked_for() {
        return doctor::self_test::child::run();
    }
    // In a shell that has evaluated `syclscope env`, a collector would record its own use of sysman.
    // SAFETY: no other thread has started yet.
    unsafe { std::env::remove_var(syclscope_runtime_detection::variable::SWITCH) };
    syclscope_collector::limit_idle_heap();
    let command = match command_line::parse() {
        Ok(command) => command,
        Err(status) => return status,
    };
    let failure = if matches!(command, Command::Run(_) | Command::Diff(_)) { OWN_FAILURE } else { 1 };
    // A closed pipe, as under `| head`, is no failure. But the status of `run` is a verdict, which must not become a pass.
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
            say(&describe(&error));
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
        Command::Doctor(args) => return block_on(doctor::run(args)),
        Command::Completions(args) => manual::completions(args, Cli::command()),
        Command::Man(_) => manual::man(Cli::command()),
        Command::Advise(args) => block_on(advise::run(args)),
        Command::Whois(args) => block_on(query::whois(args)),
        Command::Mark(args) => block_on(query::mark(args)),
        Command::Fleet(args) => block_on(fleet::run(args)),
        Command::Env(args) => environment::print(&args),
        Command::Collector(args) => block_on(daemon::serve(args)),
        Command::Ps(args) => block_on(query::ps(args)),
        Command::Show(args) => block_on(query::show(args)),
        Command::Events(args) => block_on(query::events(args)),
    }
    .map(|()| 0)
}

fn start_logging(command: &Command) {
    use tracing_subscriber::{filter::filter_fn, prelude::*};
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    match command {
        Command::Collector(_) => {
            // The OTLP exporter says that what it could not send is lost. We send it again, and say so ourselves.
            log.finish().with(filter_fn(|event| !event.name().starts_with("Export.Failed."))).init()
        }
        _ => log.without_time().with_max_level(tracing::Level::WARN).init(),
    }
}
