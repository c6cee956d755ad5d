//! What is read of A, or of B, and whether it can be trusted.

use crate::progress::Progress;
use crate::source::Source;
use crate::{focus, trust};
use anyhow::{Result, bail};
use std::collections::HashSet;
use syclscope_proto::v1::{Focus, GetProfileRequest, GetProfileResponse, Measure, Process, Rules, When};
use syclscope_wording::findings;
use tonic::{Code, Status};

pub struct Side {
    /// It is one moment, and not a whole recording.
    pub is_mark: bool,
    pub focus: Focus,
    /// With their findings.
    pub processes: Vec<Process>,
    /// One for each process. Its `amounts` are at each device's peak, up to the mark if there is one. Its `second_amounts`
    /// are for a mark what was held then, and for a recording all that was allocated.
    pub profiles: Vec<GetProfileResponse>,
}

impl Side {
    /// Of the processes that have what `focus` names. If none has, the error is why the last has not.
    pub async fn read(source: &mut Source, listed: &[Process], focus: Focus, rules: &Rules) -> Result<Self> {
        let _progress = Progress::start("Comparing");
        let is_mark = focus.at.is_some();
        let (mut side, mut lacking) = (Self { is_mark, focus, processes: Vec::new(), profiles: Vec::new() }, None);
        for process in listed {
            let request = GetProfileRequest {
                process: process.selector(),
                focus: side.focus.if_any(),
                measure: Measure::DevicePeaks.into(),
                second_measure: Some(if is_mark { Measure::Now } else { Measure::Allocated }.into()),
                rules: Some(rules.clone()),
                by_stack: true,
                ..Default::default()
            };
            let mut profile = match source.client.get_profile(request).await {
                Err(status) if focus::is_lacking(&status) => {
                    // A mark that retention has removed says more than one that a process never had.
                    lacking = lacking.filter(|known: &Status| known.code() == Code::OutOfRange).or(Some(status));
                    continue;
                }
                answer => answer?.into_inner(),
            };
            profile.devices.retain(|device| side.focus.reaches(Some(device.index), false));
            side.profiles.push(profile);
            // The end is always there, and an older collector that takes no focus is then found out.
            let memory = Focus { at: side.focus.names_a_moment().then_some(When::END), since: None, ..side.focus };
            side.processes.extend(source.in_focus([process.clone()], rules, &memory).await?);
        }
        match lacking {
            _ if !side.processes.is_empty() => Ok(side),
            Some(status) => Err(status.into()),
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
