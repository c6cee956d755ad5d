//! `syclscope report`.

use crate::args::SelectionArgs;
use crate::destination::Destination;
use crate::focus::FocusArgs;
use crate::process::say;
use crate::progress::Progress;
use crate::rules;
use crate::source::{self, Listing, Source};
use anyhow::Result;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use syclscope_proto::v1::{Focus, Held, Process, Rules};
use syclscope_report::Sources;
use syclscope_wording::time;

const STANDARD_OUTPUT: &str = "-";

/// Write one HTML file with the findings, a timeline, a flame graph and tables
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  syclscope report
  syclscope report 4242 --output leak.html
  syclscope report --data-dir ./recording --job 8812
  syclscope report --device 1 --since 2s --at 3s")]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "syclscope-report.html")]
    output: PathBuf,
    /// A TOML file of findings to hide
    #[arg(long, value_name = "FILE")]
    suppress: Option<PathBuf>,
    /// Leave your source lines out of the report
    #[arg(long)]
    no_source: bool,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    focus: FocusArgs,
}

/// Returns the exit status.
pub async fn run(args: Args) -> Result<u8> {
    let rules = rules::read(args.suppress.as_deref())?;
    let Listing { mut source, processes: listed } = source::listing(&args.selection).await?;
    let sources = if args.no_source { Sources::none() } else { Sources::at_hand() };
    let progress = Progress::start("Making the report");
    let focus = args.focus.focus(&listed)?;
    let mut processes = source.in_focus(listed, &rules, &focus).await?;
    for process in processes.iter_mut().filter(|_| focus.names_a_moment()) {
        process.notes.extend(process.held.as_ref().map(note_on_stretch));
    }
    let page =
        syclscope_report::render(&source.client, &processes, &rules, &focus, &sources, &|done| progress.set(done))
            .await?;
    drop(progress);
    if args.output == Path::new(STANDARD_OUTPUT) {
        io::stdout().write_all(page.as_bytes())?;
    } else {
        save(&args.output, &page)?;
        say(&format!("wrote {}; open it in a browser", args.output.display()));
    }
    Ok(0)
}

fn note_on_stretch(held: &Held) -> String {
    let (from, to) =
        (held.since_micros.map_or("the start".into(), time), held.at_micros.map_or("the peak".into(), time));
    format!(
        "The timeline and the table of allocations are of the stretch from {from} to {to}. The rest is of the whole run."
    )
}

/// The report of `processes`, which have their findings.
pub async fn render(source: &mut Source, processes: &[Process], rules: &Rules) -> Result<Vec<u8>> {
    Ok(syclscope_report::render(&source.client, processes, rules, &Focus::default(), &Sources::at_hand(), &|_| {})
        .await?
        .into_bytes())
}

pub fn save(path: &Path, page: &str) -> Result<()> {
    Destination::open(path)?.write(page.as_bytes())
}
