//! Recordings as pprof, Perfetto, Parquet, CSV and PyTorch's snapshot. `docs/report.md` says what each file holds.

mod perfetto;
mod pprof;
mod prepared;
mod pytorch;
mod query;
mod table;

use anyhow::Result;
use query::Query;
use std::io::{BufWriter, Write};
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::{Focus, Process, Rules};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// A gzipped heap profile: bytes by stack, in use, at the peak and allocated
    Pprof,
    /// A trace with counters of live bytes, and a slice for each allocation
    Perfetto,
    /// A row for each allocation
    Parquet,
    /// The same rows, safe to open in a spreadsheet
    Csv,
    /// A snapshot for PyTorch's memory viewer, of any program
    Pytorch,
}

pub struct Written {
    /// How many allocations were read individually. 0 for a format that needs only totals.
    pub allocations: u64,
    /// What the file's reader must know, a sentence each.
    pub remarks: Vec<String>,
}

/// Writes `processes`, as `GetProcess` gave them, into one file. `progress` is told what fraction is done.
pub async fn write(
    format: Format,
    client: QueryClient,
    processes: &[Process],
    rules: &Rules,
    focus: &Focus,
    out: impl Write + Send,
    progress: &dyn Fn(f64),
) -> Result<Written> {
    let mut query = Query::new(client, processes, rules, focus, progress);
    let mut out = BufWriter::with_capacity(1 << 16, out);
    match format {
        Format::Pprof => pprof::write(&mut query, processes, &mut out).await?,
        Format::Perfetto => perfetto::write(&mut query, processes, &mut out).await?,
        Format::Parquet => table::write(&mut query, processes, table::Parquet::new(&mut out)?).await?,
        Format::Csv => table::write(&mut query, processes, table::Csv::new(&mut out)?).await?,
        Format::Pytorch => pytorch::write(&mut query, processes, &mut out).await?,
    }
    out.flush()?;
    Ok(query.finish())
}

/// Converts a number for a format's signed field, saturating at `i64::MAX`.
fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
