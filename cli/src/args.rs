//! The arguments that several commands share, and their parsers.

use crate::pid_or_id::PidOrId;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::path::PathBuf;
use syclscope_proto::names::Named;

#[derive(Args, Default)]
pub struct ModeArgs {
    /// Record through Intel's XPTI framework instead of replacing it (slower)
    #[arg(long)]
    pub plain: bool,
    /// Record every Level Zero call, not only those that fail
    #[arg(long)]
    pub calls: bool,
    /// Switch off the caches of frameworks such as JAX, so that each array is an allocation (slower)
    #[arg(long)]
    pub uncached: bool,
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
    /// Only this process, by PID or id
    pub pid: Option<PidOrId>,
    /// Only the processes of this Slurm or PBS job
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    /// Read this recording [default: the running collector, else the latest run]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

pub fn named<E: Named + Clone + Send + Sync + 'static>() -> impl TypedValueParser<Value = E> {
    let find = |name: String| E::parse(&name).ok_or("unknown name");
    PossibleValuesParser::new(E::all().map(|value| value.name())).try_map(find)
}
