//! The command line.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Args, Parser, Subcommand};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use syclscope_proto::endpoint::Endpoint;
use syclscope_proto::names::Named;
use syclscope_proto::v1::FindingKind;

/// Who holds the device memory of a SYCL program, since when, and from which line.
#[derive(Parser)]
#[command(
    name = "syclscope",
    version,
    after_help = "\
Examples:
  syclscope run -- ./app        Record one run and print what it leaked
  syclscope show                Look at that run again
  syclscope collector           Keep a daemon for this node, and then:
  eval \"$(syclscope env)\"       record every program that this shell starts"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Record a program and its children, and print a summary
    #[command(after_help = "\
The exit status is the program's own, or 128+N after signal N.

Examples:
  syclscope run -- ./app --size 100
  syclscope run --fail-on leak --json report.json -- python3 train.py")]
    Run(RunArgs),
    /// Print the shell exports that send programs' events to a collector
    #[command(after_help = "Example:\n  eval \"$(syclscope env)\"")]
    Env(ModeArgs),
    /// Store events from this node's programs, and answer queries and scrapes
    #[command(after_help = "\
Examples:
  syclscope collector
  syclscope collector --config /etc/syclscope.toml --metrics 0.0.0.0:9469 --data-dir /var/lib/syclscope")]
    Collector(CollectorArgs),
    /// List the recorded processes
    #[command(after_help = "Examples:\n  syclscope ps\n  syclscope ps --json --data-dir ./recording")]
    Ps(PsArgs),
    /// Show the memory, buffers and findings of one process, or of all
    #[command(after_help = "Examples:\n  syclscope show\n  syclscope show 4242 --json")]
    Show(ShowArgs),
    /// Print events in the order that they happened
    #[command(after_help = "\
Examples:
  syclscope events 4242 --kind alloc,free
  syclscope events --buffer 3
  syclscope events --follow --new --json")]
    Events(EventsArgs),
    /// Say whose an address is or was, from its allocation down to its device
    #[command(after_help = "Example:\n  syclscope whois 0xff00000000212040 --pid 4242")]
    Whois(WhoisArgs),
    Diff(crate::diff::DiffArgs),
    /// Name this moment in the processes that are being recorded
    #[command(after_help = "Example:\n  syclscope mark 'before the load test' --pid 4242")]
    Mark(MarkArgs),
    Top(crate::top::Args),
    Report(crate::report::Args),
    Export(crate::export::Args),
    Fleet(crate::fleet::Args),
    Doctor(crate::doctor::Args),
    Completions(crate::manual::CompletionsArgs),
    Man(crate::manual::ManArgs),
}

#[derive(Args)]
pub struct ModeArgs {
    /// Subscribe under Intel's XPTI framework instead of standing in for it (slower)
    #[arg(long)]
    pub plain: bool,
    /// Record every Level Zero call, not only those that fail
    #[arg(long)]
    pub calls: bool,
}

#[derive(Args)]
pub struct RunArgs {
    /// Also write the result to FILE as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Also write a report to FILE as HTML
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Turn a clean exit into status 3 on these findings, or if the recording is empty or incomplete
    #[arg(long, value_name = "KIND", value_delimiter = ',', ignore_case = true, value_parser = named::<FindingKind>())]
    pub fail_on: Vec<FindingKind>,
    /// A TOML file of findings to hide
    #[arg(long, value_name = "FILE")]
    pub suppress: Option<PathBuf>,
    /// Keep the recording here; the ranks of a job can share it [default: a new directory, pruned in time]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    #[command(flatten)]
    pub mode: ModeArgs,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct CollectorArgs {
    /// A TOML file of settings, among them retention, tokens and ClickHouse; flags win over it
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where to serve gRPC; may be repeated [default: SYCLSCOPE_ENDPOINT, else the default socket]
    #[arg(long, value_name = "unix:PATH|HOST:PORT")]
    pub listen: Vec<Endpoint>,
    /// Where to serve /metrics, or `off` [default: 127.0.0.1:9469]
    #[arg(long, value_name = "HOST:PORT")]
    pub metrics: Option<crate::config::Metrics>,
    /// Where to store events [default: ~/.local/state/syclscope/collector]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct SourceArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Read this recording [default: the running collector, else the latest run]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

// For the commands that write one recording to a file.
#[derive(Args)]
pub struct SelectionArgs {
    /// Only this process
    pub pid: Option<u32>,
    /// Only the processes of this Slurm or PBS job
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    /// Read this recording [default: the running collector, else the latest run]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct PsArgs {
    /// Only the processes of this Slurm or PBS job
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Args)]
pub struct ShowArgs {
    pub pid: Option<u32>,
    /// Only the processes of this Slurm or PBS job
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    /// A TOML file of findings to hide
    #[arg(long, value_name = "FILE")]
    pub suppress: Option<PathBuf>,
    /// Also print the findings that are hidden
    #[arg(long)]
    pub suppressed: bool,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Args)]
pub struct EventsArgs {
    pub pid: Option<u32>,
    /// Only these kinds, such as alloc,free
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    pub kind: Vec<String>,
    /// Only the life story of the buffer or image with this id
    #[arg(long, value_name = "ID")]
    pub buffer: Option<u64>,
    /// Only the Level Zero calls whose names fit, such as 'zeMem*'
    #[arg(long, value_name = "PATTERN")]
    pub function: Option<String>,
    /// Only the calls that failed
    #[arg(long)]
    pub failed: bool,
    /// Print whole stacks, not only call sites
    #[arg(long)]
    pub stacks: bool,
    /// Stay for new events from a running collector
    #[arg(long, short)]
    pub follow: bool,
    /// Leave out what has already happened
    #[arg(long, requires = "follow")]
    pub new: bool,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Args)]
pub struct WhoisArgs {
    /// In hex, with or without 0x
    #[arg(value_parser = address)]
    pub address: u64,
    /// Look in this process only
    #[arg(long)]
    pub pid: Option<u32>,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Args)]
pub struct MarkArgs {
    pub name: String,
    /// Mark this process only
    #[arg(long)]
    pub pid: Option<u32>,
}

fn address(text: &str) -> Result<u64, &'static str> {
    // The kernel's page-fault messages split an address with `_`.
    let digits = text.trim().to_ascii_lowercase().replace('_', "");
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).map_err(|_| "write it in hex, such as 0x7f3a2c001000")
}

pub fn named<E: Named + Clone + Send + Sync + 'static>() -> impl TypedValueParser<Value = E> {
    let find = |name: String| E::parse(&name).ok_or("unknown name");
    PossibleValuesParser::new(E::all().map(|value| value.name())).try_map(find)
}

/// Prints help, or the fault in one line, when there is no command to run.
pub fn parse() -> Result<Command, ExitCode> {
    Cli::try_parse().map(|cli| cli.command).map_err(|error| {
        if error.use_stderr() && error.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
            let text = error.to_string();
            let lines = text
                .lines()
                .map(str::trim)
                .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
            let fault: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("tip: to pass")).collect();
            crate::say(&format!("{}; see --help", fault.join(" ").trim_start_matches("error: ").replace(" tip:", ";")));
        } else {
            let _ = error.print();
        }
        ExitCode::from(error.exit_code() as u8)
    })
}
