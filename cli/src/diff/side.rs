//! What is read of A, or of B, and whether it can be trusted.

use crate::pid_or_id::PidOrId;
use crate::progress::Progress;
use crate::source::Source;
use crate::trust;
use anyhow::{Result, bail};
use std::collections::HashSet;
use syclscope_proto::v1::{GetProfileRequest, GetProfileResponse, Measure, Process, Rules};
use syclscope_wording::findings;

pub struct Side {
    pub is_mark: bool,
    /// With their findings.
    pub processes: Vec<Process>,
    /// One for each process. Its `amounts` are at each device's peak, up to the mark if there is one. Its `second_amounts`
    /// are for a mark what was held then, and for a recording all that was allocated.
    pub profiles: Vec<GetProfileResponse>,
}

impl Side {
    /// With a `mark`, of the processes that have it.
    pub async fn read(source: &mut Source, pid: Option<PidOrId>, mark: Option<&String>, rules: &Rules) -> Result<Self> {
        let _progress = Progress::start("Comparing");
        let mut side = Self { is_mark: mark.is_some(), processes: Vec::new(), profiles: Vec::new() };
        for process in source.list(pid, None).await? {
            let request = GetProfileRequest {
                process: process.selector(),
                mark: mark.cloned().unwrap_or_default(),
                measure: Measure::DevicePeaks.into(),
                second_measure: Some(if mark.is_some() { Measure::Now } else { Measure::Allocated }.into()),
                rules: Some(rules.clone()),
                by_stack: true,
            };
            side.profiles.push(match source.client.clone().get_profile(request).await {
                Err(status) if status.code() == tonic::Code::NotFound => continue,
                answer => answer?.into_inner(),
            });
            side.processes.extend(source.in_full([process], rules).await?);
        }
        match mark {
            _ if !side.processes.is_empty() => Ok(side),
            Some(mark) => bail!("{mark:?} is neither a recording nor a mark; `syclscope show` lists the marks"),
            None => bail!("nothing was recorded"),
        }
    }

    pub fn check_whole(&self) -> Result<()> {
        let unfinished = |process| trust::unfinished(process).filter(|_| !self.is_mark);
        let fault = self.processes.iter().find_map(|process| unfinished(process).or_else(|| trust::doubt(process)));
        fault.map_or(Ok(()), |fault| Err(anyhow::Error::msg(fault)))
    }

    /// The first allocation that failed, up to the mark.
    pub fn refusal(&self) -> Option<String> {
        self.processes.iter().zip(&self.profiles).find_map(|(process, profile)| {
            let mut failures = process.findings.iter().filter(|finding| finding.failure.is_some());
            let failed = failures.find(|finding| finding.since_micros <= profile.time_micros)?;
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
