//! `syclscope export`.

use crate::args::SelectionArgs;
use crate::destination::Destination;
use crate::focus::FocusArgs;
use crate::process::say;
use crate::progress::Progress;
use crate::rules;
use crate::source::{self, Listing};
use anyhow::{Context, Result, ensure};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use syclscope_export::{Format, Written};
use syclscope_proto::v1::Process;
use syclscope_wording::time;

/// What Excel and LibreOffice take, beside the heading.
const SPREADSHEET_ROWS: u64 = (1 << 20) - 1;

/// Write a recording as pprof, Perfetto, Parquet, CSV or a PyTorch snapshot
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  syclscope export --format pprof --output heap.pb.gz
  syclscope export --format csv --output - 4242 | head
  syclscope export --format csv --output peak.csv --at peak --device 1")]
pub struct Args {
    /// What to write
    #[arg(long, ignore_case = true)]
    format: Format,
    /// Where to write it, or `-` for standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// A TOML file of wrappers, and of findings to hide
    #[arg(long, value_name = "FILE")]
    suppress: Option<PathBuf>,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    focus: FocusArgs,
}

/// Returns the exit status.
pub async fn run(args: Args) -> Result<u8> {
    if args.output == Path::new("-") {
        ensure!(
            args.format == Format::Csv || !io::stdout().is_terminal(),
            "this format is binary; name a file with --output, or use a pipe"
        );
        // No bar, since what reads the output may have the terminal.
        export(&args, io::stdout(), || None).await?;
        return Ok(0);
    }
    // Now, so that a wrong path does not cost the reading of a long recording.
    let mut draft = Destination::open(&args.output)?.begin()?;
    export(&args, draft.file(), || Some(Progress::start("Exporting"))).await?;
    draft.finish().map(|()| 0)
}

async fn export(args: &Args, out: impl Write + Send, bar: impl FnOnce() -> Option<Progress>) -> Result<()> {
    let rules = rules::read(args.suppress.as_deref())?;
    let Listing { mut source, processes: listed } = source::listing(&args.selection).await?;
    let focus = args.focus.focus(&listed)?;
    let processes = source.in_focus(listed, &rules, &focus).await?;
    let bar = bar();
    let advance = |fraction| bar.iter().for_each(|bar| bar.set(fraction));
    let written = syclscope_export::write(args.format, source.client, &processes, &rules, &focus, out, &advance).await;
    drop(bar);
    let Written { allocations: rows, remarks } =
        written.with_context(|| format!("cannot export to {}", args.output.display()))?;
    if args.format == Format::Csv && rows > SPREADSHEET_ROWS {
        say(&format!("a spreadsheet shows only {SPREADSHEET_ROWS} of these {rows} rows; try --format parquet"));
    }
    remarks.iter().for_each(|remark| say(remark));
    warn_of_gaps(&processes, args.format);
    Ok(())
}

fn warn_of_gaps(processes: &[Process], format: Format) {
    for Process { pid, incomplete, history_from_micros, .. } in processes {
        if *incomplete {
            say(&format!("process {pid} lost events: allocations may be missing, or live though they were freed"));
        }
        // A profile has totals only, and those are whole.
        if *history_from_micros > 0 && format != Format::Pprof {
            say(&format!("retention has removed what process {pid} freed before {}", time(*history_from_micros)));
        }
    }
}
