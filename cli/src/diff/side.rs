//! What is read of A, or of B, and whether it can be trusted.

use crate::pid_or_id::PidOrId;
use crate::progress::Progress;
use crate::source::Source;
use crate::trust;
use anyhow::{Result, bail, ensure};
use std::collections::HashSet;
use syclscope_proto::v1::{End, GetProfileRequest, GetProfileResponse, Measure, Process, Rules};
use syclscope_wording::findings;

pub struct Side {
    pub is_mark: bool,
    /// With their findings.
    pub processes: Vec<Process>,
    /// One for each process.
    pub profiles: Vec<Profiles>,
}

pub struct Profiles {
    /// At each device's peak, up to the mark if there is one.
    pub peaks: GetProfileResponse,
    /// For a mark what was held then, and for a recording all that was allocated.
    pub other: GetProfileResponse,
}

impl Side {
    /// With a `mark`, of the processes that have it.
    pub async fn read(source: &mut Source, pid: Option<PidOrId>, mark: Option<&String>, rules: &Rules) -> Result<Self> {
        let _progress = Progress::start("Comparing");
        let mut side = Self { is_mark: mark.is_some(), processes: Vec::new(), profiles: Vec::new() };
        for process in source.list(pid, None).await? {
            let profile = async |measure: Measure| {
                let (process, mark, rules) =
                    (process.selector(), mark.cloned().unwrap_or_default(), Some(rules.clone()));
                let request = GetProfileRequest { process, mark, measure: measure.into(), rules, by_stack: true };
                source.client.clone().get_profile(request).await.map(tonic::Response::into_inner)
            };
            // With a mark, the second measure makes no difference.
            let (peaks, other) = match tokio::try_join!(profile(Measure::DevicePeaks), profile(Measure::Allocated)) {
                Err(status) if status.code() == tonic::Code::NotFound => continue,
                both => both?,
            };
            side.profiles.push(Profiles { peaks, other });
            side.processes.extend(source.in_full([process], rules).await?);
        }
        match mark {
            _ if !side.processes.is_empty() => Ok(side),
            Some(mark) => bail!("{mark:?} is neither a recording nor a mark; `syclscope show` lists the marks"),
            None => bail!("nothing was recorded"),
        }
    }

    pub fn check_whole(&self) -> Result<()> {
        for process in &self.processes {
            ensure!(
                self.is_mark || process.end() != End::Running,
                "the recording of process {} is incomplete",
                process.pid
            );
            trust::doubt(process).map_or(Ok(()), |doubt| Err(anyhow::Error::msg(doubt)))?;
        }
        Ok(())
    }

    /// The first allocation that failed, up to the mark.
    pub fn refusal(&self) -> Option<String> {
        self.processes.iter().zip(&self.profiles).find_map(|(process, profiles)| {
            let mut failures = process.findings.iter().filter(|finding| finding.failure.is_some());
            let failed = failures.find(|finding| finding.since_micros <= profiles.peaks.time_micros)?;
            Some(format!(
                "{} ({}), so the peak is less than the program wanted",
                findings::claim(failed, process),
                failed.name
            ))
        })
    }

    /// What comes after a mark does not matter.
    pub fn failure(&self) -> Option<String> {
        let failure = self
            .processes
            .iter()
            .filter(|_| !self.is_mark)
            .find_map(|process| trust::failure(process, &self.processes))?;
        Some(format!("{failure}, so it may not have reached its peak"))
    }
}

/// An earlier run that ended between the marks would count on one side only. Marks of different processes stay.
pub fn keep_those_with_both(sides: &mut [Side; 2]) {
    let [a, b] =
        sides.each_ref().map(|side| HashSet::<_>::from_iter(side.processes.iter().map(|process| process.id.clone())));
    for side in sides.iter_mut().filter(|side| side.is_mark && !a.is_disjoint(&b)) {
        let all = std::mem::take(&mut side.processes).into_iter().zip(std::mem::take(&mut side.profiles));
        (side.processes, side.profiles) =
            all.filter(|(process, _)| a.contains(&process.id) && b.contains(&process.id)).unzip();
    }
}
