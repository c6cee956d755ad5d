//! A comparison of two profiles, as `syclscope diff` makes it, and its page.

use crate::{Sources, gather, html};
use anyhow::Result;
use serde::Serialize;
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::{Frame, GetProcessRequest, GetTimelineResponse, Process};

#[derive(Default, Serialize)]
pub struct Diff {
    pub devices: Vec<DevicePeaks>,
    /// Those whose bytes differ, largest change first.
    pub stacks: Vec<StackChange>,
}

#[derive(Default, Serialize)]
pub struct DevicePeaks {
    pub index: u32,
    pub name: String,
    /// In A and in B.
    pub peak_bytes: [u64; 2],
    pub regression: bool,
}

#[derive(Default, Serialize)]
pub struct StackChange {
    pub bytes: [u64; 2],
    pub count: [u64; 2],
    pub call_site: Option<Frame>,
    pub stack: Vec<Frame>,
}

/// A or B.
pub struct Side {
    pub(crate) name: String,
    pub(crate) is_mark: bool,
    /// Of the process with the highest peak.
    pub(crate) curve: GetTimelineResponse,
    /// The time of the mark, or of the peak.
    pub(crate) moment_micros: Option<u64>,
    pub(crate) duration_micros: u64,
}

impl Side {
    /// `name` is a mark's, or a recording's.
    pub async fn new<'a>(
        client: &QueryClient,
        processes: impl Iterator<Item = &'a Process>,
        name: &str,
        is_mark: bool,
    ) -> Result<Self> {
        let largest = processes.max_by_key(|process| process.totals.unwrap_or_default().peak_bytes);
        let process = largest.ok_or_else(|| anyhow::anyhow!("nothing was recorded"))?;
        let mut moment_micros = Some(process.peak_micros);
        if is_mark {
            // A listing has no marks.
            let request = GetProcessRequest { process: process.selector(), rules: None };
            let marks = client.clone().get_process(request).await?.into_inner().process.unwrap_or_default().marks;
            moment_micros = marks.iter().rfind(|mark| mark.name == name).map(|mark| mark.time_micros);
        }
        Ok(Self {
            name: name.into(),
            is_mark,
            curve: gather::curve(client, process).await?,
            moment_micros,
            duration_micros: process.duration_micros,
        })
    }
}

pub fn render(diff: &Diff, sides: &[Side; 2], sources: &Sources) -> String {
    html::diff(diff, sides, sources)
}
