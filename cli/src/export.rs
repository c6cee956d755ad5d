//! `syclscope export`.

use crate::args::SelectionArgs;
use crate::process::say;
use crate::progress::Progress;
use crate::source::{self, Listing};
use crate::{rules, signals};
use anyhow::{Context, Result, ensure};
use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use syclscope_export::{Format, Written};
use syclscope_proto::v1::Process;
use syclscope_wording::time;
use tempfile::NamedTempFile;
use tokio::signal::unix::SignalKind;

/// What Excel and LibreOffice take, beside the heading.
const SPREADSHEET_ROWS: u64 = (1 << 20) - 1;

/// Write a recording as pprof, Perfetto, Parquet, CSV or a PyTorch snapshot
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  syclscope export --format pprof --output heap.pb.gz
  syclscope export --format csv --output - 4242 | head")]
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
}

/// Returns the exit status.
pub async fn run(args: Args) -> Result<u8> {
    let cannot_write = || format!("cannot write {}", args.output.display());
    if args.output == Path::new("-") {
        ensure!(
            args.format == Format::Csv || !io::stdout().is_terminal(),
            "this format is binary; name a file with --output, or use a pipe"
        );
        // No bar, since what reads the output may have the terminal.
        export(&args, io::stdout(), || None).await?;
        return Ok(0);
    }
    let bar = || Some(Progress::start("Exporting"));
    // A pipe or a device must not be replaced.
    if fs::metadata(&args.output).is_ok_and(|status| !status.is_file()) {
        export(&args, File::create(&args.output).with_context(cannot_write)?, bar).await?;
        return Ok(0);
    }
    let path = fs::canonicalize(&args.output).unwrap_or_else(|_| args.output.clone());
    let stopped = signals::stopped_by(&[SignalKind::interrupt(), SignalKind::terminate()])?;
    // Now, so that a wrong path does not cost the reading of a long recording.
    let mut draft = draft_of(&path).with_context(cannot_write)?;
    let name = draft.path().to_owned();
    // On a thread of its own, since reading a recording does not yield.
    tokio::spawn(async move {
        let status = stopped.await;
        let _ = fs::remove_file(name);
        std::process::exit(status.into());
    });
    export(&args, draft.as_file_mut(), bar).await?;
    draft.as_file().sync_all().and_then(|()| Ok(draft.persist(&path)?)).with_context(cannot_write)?;
    Ok(0)
}

/// A file that takes the place of `path` once it is whole, and is deleted otherwise.
fn draft_of(path: &Path) -> io::Result<NamedTempFile> {
    let permissions = fs::metadata(path).map_or(Permissions::from_mode(0o666), |status| status.permissions());
    let directory = path.parent().unwrap_or(path);
    let draft = tempfile::Builder::new().prefix(".syclscope-").permissions(permissions).tempfile_in(directory);
    // Without the draft's name, which the user does not know.
    draft.map_err(|error| error.kind().into())
}

async fn export(args: &Args, out: impl Write + Send, bar: impl FnOnce() -> Option<Progress>) -> Result<()> {
    let rules = rules::read(args.suppress.as_deref())?;
    let Listing { mut source, processes: listed } = source::listing(&args.selection).await?;
    let processes = source.in_full(listed, &rules).await?;
    let bar = bar();
    let advance = |fraction| bar.iter().for_each(|bar| bar.set(fraction));
    let written = syclscope_export::write(args.format, source.client, &processes, &rules, out, &advance).await;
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
