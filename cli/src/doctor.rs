//! `syclscope doctor`: what would keep a program from being recorded, and the remedy.

mod collector;
mod places;
mod program;
mod runtime;
pub mod self_test;
mod variables;

use crate::view;
use anyhow::Result;
use serde::Serialize;
use std::ffi::OsString;
use std::io::{self, Write};

/// Check for anything that would keep a program from being recorded
#[derive(clap::Args)]
#[command(after_help = "\
The program is looked at, not run. The exit status is 1 if there is a fault.

Examples:
  syclscope doctor
  syclscope doctor --self-test
  syclscope doctor --json -- python3 train.py")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Allocate known sizes on each GPU, and check that syclscope and the driver report them
    #[arg(long, conflicts_with = "command")]
    self_test: bool,
    /// The program that you want to record, and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Recording works, with some loss.
    Warning,
    Fault,
}

#[derive(Serialize)]
struct Check {
    subject: &'static str,
    status: Status,
    detail: String,
    remedy: Option<String>,
}

/// What a group of checks is about.
#[derive(Clone, Copy)]
struct Subject(&'static str);

impl Subject {
    fn ok(self, detail: impl Into<String>) -> Check {
        Check { subject: self.0, status: Status::Ok, detail: detail.into(), remedy: None }
    }

    fn warning(self, detail: impl Into<String>, remedy: impl Into<String>) -> Check {
        Check { status: Status::Warning, remedy: Some(remedy.into()), ..self.ok(detail) }
    }

    fn fault(self, detail: impl Into<String>, remedy: impl Into<String>) -> Check {
        Check { status: Status::Fault, ..self.warning(detail, remedy) }
    }

    /// Splits an error into the fault and its remedy, since ours read `what is wrong; what to do`.
    fn error(self, error: impl std::fmt::Display) -> Check {
        let message = error.to_string();
        let (detail, remedy) = message.rsplit_once("; ").unwrap_or((&message, "correct that, and try again"));
        self.fault(detail, remedy)
    }
}

/// Returns the exit status.
pub async fn run(args: Args) -> Result<u8> {
    if args.self_test {
        return self_test::run(args.json).await;
    }
    let (mut checks, libraries) = program::inspect(&args.command);
    checks.extend(runtime::checks(&libraries, !args.command.is_empty()));
    checks.extend(variables::checks());
    checks.push(collector::check().await);
    checks.extend(places::checks());

    let faults = checks.iter().filter(|check| check.status == Status::Fault).count();
    if args.json {
        let _ = io::stdout().write_all(&view::json_of(&serde_json::json!({"faults": faults, "checks": checks}))?);
    } else {
        let _ = io::stdout().write_all(checks.iter().map(lines).collect::<String>().as_bytes());
    }
    Ok((faults > 0).into())
}

fn lines(Check { subject, status, detail, remedy }: &Check) -> String {
    let status = match status {
        Status::Ok => "ok",
        Status::Warning => "warning",
        Status::Fault => "FAULT",
    };
    let remedy = remedy.as_ref().map(|remedy| format!("{:21}Remedy: {}\n", "", view::printable(remedy)));
    format!("{status:<8} {subject:<11} {}\n{}", view::printable(detail), remedy.unwrap_or_default())
}

/// A variable's value, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into())
}
