//! Writes text and JSON to a terminal or a pipe.

use super::jobs;
use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use std::io;
use syclscope_proto::v1::Process;
use syclscope_wording::printable_json;
use syclscope_wording::ranks::Imbalance;

pub fn json(processes: &[Process]) -> serde_json::Result<Vec<u8>> {
    #[derive(serde::Serialize)]
    struct Report<'a> {
        processes: &'a [Process],
        #[serde(skip_serializing_if = "Vec::is_empty")]
        imbalances: Vec<JobImbalance<'a>>,
    }
    #[derive(serde::Serialize)]
    struct JobImbalance<'a> {
        job: &'a str,
        #[serde(flatten)]
        imbalance: Imbalance,
    }
    let launches = jobs::launches(processes);
    let imbalances =
        launches.iter().filter_map(|it| Some(JobImbalance { job: it.id(), imbalance: it.ranks.imbalance()? }));
    json_of(&Report { processes, imbalances: imbalances.collect() })
}

pub fn json_of(value: &impl serde::Serialize) -> serde_json::Result<Vec<u8>> {
    Ok(format!("{}\n", printable_json(&serde_json::to_string_pretty(value)?)).into())
}

/// Writes what these views have made. Their colours stay on a terminal only, and not under `NO_COLOR`.
pub fn emit(mut to: impl RawStream, text: &str) -> io::Result<()> {
    // In one write, since the ranks of a job may share the stream.
    let text = if wants_colour(&to) { text } else { &anstream::adapter::strip_str(text).to_string() };
    to.write_all(text.as_bytes())
}

pub fn wants_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}
