//! A comparison of two profiles, as `syclscope diff` makes it, and its page.

use crate::{Sources, gather, html, text};
use anyhow::Result;
use serde::Serialize;
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::{Focus, Frame, GetTimelineResponse, Part, Process, When};
use syclscope_wording::processes;

#[derive(Default, Serialize)]
pub struct Diff {
    pub devices: Vec<Peaks>,
    /// Pinned host memory, if either side had any. It is not gated.
    pub host: Option<Peaks>,
    /// The holders whose bytes differ, summed over the processes. The largest change is first.
    pub stacks: Vec<Change>,
    /// Why the peaks may be misleading, such as a crash. Each is a sentence.
    pub warnings: Vec<String>,
    /// A remark for each cache, since a change inside a cache does not show.
    pub caches: Vec<String>,
}

/// The peak of one device, or of the host, in the process that had the most there. Each pair holds A's and then B's.
#[derive(Default, Serialize)]
pub struct Peaks {
    pub index: Option<u32>,
    pub name: String,
    pub peak_bytes: [u64; 2],
    pub regression: bool,
    /// When each peak came, if they are in different phases of the program.
    pub moved: Option<[String; 2]>,
    /// The holders that differ between these two peaks. Given only for a regression that [`Diff::stacks`] does not explain.
    pub stacks: Vec<Change>,
}

/// One holder in A and in B.
#[derive(Clone, Default, Serialize)]
pub struct Change {
    pub name: String,
    pub device: Option<u32>,
    pub kind: String,
    pub bytes: [u64; 2],
    pub count: [u64; 2],
    pub call_site: Option<Frame>,
    pub part: Option<Part>,
    /// The call path that changed most.
    pub stack: Vec<Frame>,
    /// Set if this row sums up smaller changes: how many they are.
    pub others: Option<u64>,
}

impl Peaks {
    /// `device 1`, `host`
    pub fn place(&self) -> String {
        processes::space(self.index, self.index.is_none() && self.name == HOST)
    }

    pub fn movement(&self) -> Option<String> {
        let [before, after] = self.moved.as_ref()?;
        Some(format!("The peak of {} has moved to another phase: in A it is {before}, and in B {after}.", self.place()))
    }
}

impl Change {
    /// `device 1`, `host`
    pub fn place(&self) -> String {
        processes::space(self.device, self.kind == "host")
    }
}

/// The name of [`Diff::host`].
pub const HOST: &str = "pinned host memory";

/// Live bytes over time in A or in B, and the moment that is compared.
pub struct Curve {
    pub(crate) name: String,
    pub(crate) is_moment: bool,
    /// The timeline of the process with the highest peak.
    pub(crate) timeline: GetTimelineResponse,
    /// The time of the moment that is compared, or of the peak.
    pub(crate) moment_micros: Option<u64>,
    pub(crate) duration_micros: u64,
    /// Which process that is, and how many there are.
    pub(crate) process: String,
    pub(crate) process_count: usize,
}

impl Curve {
    /// `name` is what the user gave for this side. Each of `processes` comes with the time of the compared moment in it.
    pub async fn new<'a>(
        client: &QueryClient,
        processes: impl Iterator<Item = (&'a Process, u64)>,
        name: &str,
        focus: &Focus,
    ) -> Result<Self> {
        let processes = Vec::from_iter(processes);
        let largest = processes.iter().copied().max_by_key(|(process, _)| processes::peak_bytes(process));
        let (process, marked) = largest.ok_or_else(|| anyhow::anyhow!("nothing was recorded"))?;
        let is_moment = focus.at.as_ref().is_some_and(|at| *at != When::PEAK);
        let moment_micros =
            if is_moment { Some(marked) } else { processes::highest_peak(process).map(|peak| peak.time_micros) };
        Ok(Self {
            name: name.into(),
            is_moment,
            timeline: gather::curve(client, process, focus).await?,
            moment_micros,
            duration_micros: process.duration_micros,
            process: text::process_label(process),
            process_count: processes.len(),
        })
    }
}

pub fn render(diff: &Diff, sides: &[Curve; 2], sources: &Sources) -> String {
    html::diff(diff, sides, sources)
}
