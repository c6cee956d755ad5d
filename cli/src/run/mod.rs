//! `syclscope run`: a private collector around one program.

mod child;
mod gate;
mod rank_file;

use crate::args::ModeArgs;
use crate::destination::Destination;
use crate::process::say;
use crate::sockets::{self, Sockets};
use crate::source::Source;
use crate::{advise, environment, progress, report, rules, state, uncached, view};
use anyhow::Result;
use child::Signals;
use gate::Gates;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use syclscope_collector::{Recording, Server, Settings};
use syclscope_endpoint as endpoint;
use syclscope_endpoint::job;
use syclscope_proto::v1::{Process, ProcessAdvice};

const GATE_FAILED: u8 = 3;
/// A shared file system may hang.
const WAIT_FOR_PRUNING: Duration = Duration::from_secs(5);
/// These start processes on other nodes, which our socket does not reach.
const LAUNCHERS: [&str; 6] = ["mpiexec", "mpirun", "srun", "aprun", "prterun", "orterun"];

#[derive(clap::Args)]
pub struct RunArgs {
    /// Also write the result to FILE as JSON; each of several ranks adds its number to the name
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Also write a report to FILE as HTML
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    gates: Gates,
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

pub fn run(args: RunArgs) -> Result<u8> {
    let signals = Signals::hold()?;
    crate::process::block_on(record(args, signals))
}

async fn record(args: RunArgs, signals: Signals) -> Result<u8> {
    // Now, so that a wrong path does not cost the user a long run.
    let rules = rules::read(args.suppress.as_deref())?;
    let (json, html) = (destination(args.json.as_deref(), &args)?, destination(args.html.as_deref(), &args)?);
    let sockets = Sockets::new()?;
    let endpoint = sockets.endpoint();
    let variables = environment::variables(&endpoint, &args.mode)?;
    let directory = args.data_dir.as_deref().map_or_else(state::new_run, Recording::new_part)?;
    let recording = Recording::open(&directory, None)?;
    sockets.name_recording(&directory)?;
    let server = Server::start(recording.clone(), &[endpoint], Settings::private()).await?;

    let program = &args.command[0];
    warn_of_launcher(program.as_ref());
    let mut command = Command::new(program);
    command.args(&args.command[1..]).envs(uncached::variables(&args.mode, &rules));
    let mut child = match signals.spawn(command.envs(variables).env(endpoint::ON_FULL_VARIABLE, "wait")) {
        Ok(child) => child,
        Err(error) => {
            say(&format!("cannot run {}: {error}", program.display()));
            let _ = std::fs::remove_dir_all(&directory);
            return Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 });
        }
    };
    // Only now: in `run --json ./app input`, the file is the program.
    json.iter().chain(&html).for_each(Destination::clear);
    // Only now, so that the program keeps its own limit.
    crate::process::raise_descriptor_limit();
    tokio::task::spawn_blocking(sockets::recover_killed_runs);
    let pruning = args.data_dir.is_none().then(|| tokio::task::spawn_blocking(state::prune_runs));
    let status = signals.wait_for(&mut child)?;
    let exit = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;

    let failures = recording.health().store_failures;
    server.stop().await;
    let noted = recording.note_status_of(child.id(), status);
    let is_stored = noted.is_ok() && recording.health().store_failures == failures;
    recording.close();

    // From here on our trouble must not hide the program's own failure.
    let reported = async {
        if is_stored {
            drop(sockets);
        } else {
            sockets.keep();
            say(&format!(
                "the last events could not be stored in {}; make room there, and `syclscope show` on this node will take \
                 them in, or run again with --data-dir on another disk",
                directory.display()
            ));
        }
        let mut source = Source::of(recording).await?;
        let listed = source.list(None, None).await?;
        let processes = source.in_full(listed, &rules).await?;
        // With no room, an empty recording says nothing of what the program did.
        if is_stored || !processes.is_empty() {
            let advice = advise::if_quick(&source.client, &processes, &rules).await;
            tell(&args, &processes, advice.as_ref(), args.data_dir.as_deref().unwrap_or(&directory));
        }
        if let Some(file) = json {
            file.write(&view::json(&processes)?)?;
        }
        if let Some(file) = html {
            child::allow_interrupt()?;
            let page = report::render(&mut source, &processes, &rules);
            file.write(&progress::while_waiting("Making the report", page).await?)?;
        }
        anyhow::Ok(args.gates.objections(&processes, is_stored))
    };
    let reported = reported.await;
    // It comes to the oldest runs last, so after a short program they would stay for ever.
    if let Some(pruning) = pruning {
        let _ = tokio::time::timeout(WAIT_FOR_PRUNING, pruning).await;
    }
    match reported {
        Ok(objections) if exit == 0 && !objections.is_empty() => {
            for objection in objections {
                say(&format!("{}: {}", objection.flag, objection.reason));
                let _ = view::emit(io::stderr(), &objection.holders);
            }
            Ok(GATE_FAILED)
        }
        Err(error) if exit == 0 => Err(error),
        Err(error) => {
            say(&format!("{error:#}"));
            Ok(exit)
        }
        Ok(_) => Ok(exit),
    }
}

/// The ranks of a job that share a recording leave it to one reading of the whole.
fn tell(args: &RunArgs, processes: &[Process], advice: Option<&ProcessAdvice>, recording: &Path) {
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let rules = args.suppress.as_deref().map(|file| format!(" --suppress {}", quoted(file)));
    let next = format!("syclscope show --data-dir {}{}", quoted(recording), rules.unwrap_or_default());
    match (own_rank(args).map(|(rank, _)| rank), args.data_dir.is_some()) {
        (Some(0), true) => say(&format!("when every rank has ended: {next}")),
        (Some(_), true) => {}
        (rank, _) => {
            let again = uncached::next_step(args, processes);
            drop(view::emit(
                io::stderr(),
                &view::summary::of_run(processes, advice, rank.is_some(), again.as_deref(), &next),
            ))
        }
    }
}

/// The rank and the number of ranks, if this `run` is one of several. One that starts them has only inherited a `RANK`.
fn own_rank(args: &RunArgs) -> Option<(u32, Option<u32>)> {
    let job = job::job_here().filter(|job| job.ranks != Some(1) && launcher_of(args.command[0].as_ref()).is_none())?;
    Some((job.rank?, job.ranks))
}

fn destination(name: Option<&Path>, args: &RunArgs) -> Result<Option<Destination>> {
    let Some(name) = name else { return Ok(None) };
    let Some((rank, ranks)) = own_rank(args) else { return Destination::open(name).map(Some) };
    let own = rank_file::of(name, rank, ranks);
    if rank == 0 && own != name {
        say(&format!("each rank writes a file of its own, and this one {}", own.display()));
    }
    Destination::open(&own).map(Some)
}

fn launcher_of(program: &Path) -> Option<&'static str> {
    LAUNCHERS.into_iter().find(|&launcher| program.file_stem() == Some(launcher.as_ref()))
}

/// Before the job begins, while there is time to start it the other way.
fn warn_of_launcher(program: &Path) {
    if let Some(launcher) = launcher_of(program) {
        say(&format!("`run` sees this node only; for all nodes: {launcher} syclscope run --data-dir DIR -- PROGRAM"));
    }
}
