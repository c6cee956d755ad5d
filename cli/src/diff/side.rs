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
    /// Whether it is one moment, and not a whole recording.
    pub is_moment: bool,
    pub focus: Focus,
    /// With their findings.
    pub processes: Vec<Process>,
    /// One for each process. Its `amounts` are what was held at each device's peak, up to the moment if there is one.
    /// Its `second_amounts` are what was held at the moment, or for a whole recording all that was ever allocated.
    pub profiles: Vec<GetProfileResponse>,
}

impl Side {
    /// Reads the processes that have the moment and the device of `focus`. If none has, the error says why.
    pub async fn read(source: &mut Source, listed: &[Process], focus: Focus, rules: &Rules) -> Result<Self> {
        let _progress = Progress::start("Comparing");
        let is_moment = focus.at.is_some();
        let (mut side, mut lacking) = (Self { is_moment, focus, processes: Vec::new(), profiles: Vec::new() }, None);
        for process in listed {
            let request = GetProfileRequest {
                process: process.selector(),
                focus: side.focus.if_any(),
                measure: Measure::DevicePeaks.into(),
                second_measure: Some(if is_moment { Measure::Now } else { Measure::Allocated }.into()),
                rules: Some(rules.clone()),
                by_stack: true,
                ..Default::default()
            };
            let mut profile = match source.client.get_profile(request).await {
                Err(status) if focus::is_lacking(&status) => {
                    // "Retention removed that mark" is a more useful error than "another process never had it".
                    lacking = lacking.filter(|known: &Status| known.code() == Code::OutOfRange).or(Some(status));
                    continue;
                }
                answer => answer?.into_inner(),
            };
            profile.devices.retain(|device| side.focus.reaches(Some(device.index), false));
            side.profiles.push(profile);
            // Only the findings are needed here, so ask for the end, which is quick. Naming a moment at all makes
            // `in_focus` notice a collector that is too old to understand one.
            let at_end = Focus { at: side.focus.names_a_moment().then_some(When::END), since: None, ..side.focus };
            side.processes.extend(source.in_focus([process.clone()], rules, &at_end).await?);
        }
        match lacking {
            _ if !side.processes.is_empty() => Ok(side),
            Some(status) => Err(status.into()),
            None => bail!("nothing was recorded"),
        }
    }

    /// Fails if the recording may lack events, and so cannot be compared.
    pub fn check_whole(&self) -> Result<()> {
        let unfinished = |process| trust::unfinished(process).filter(|_| !self.is_moment);
        let fault = self.processes.iter().find_map(|process| unfinished(process).or_else(|| trust::doubt(process)));
        fault.map_or(Ok(()), |fault| Err(anyhow::Error::msg(fault)))
    }

    /// Says so if an allocation failed, up to the moment.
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

    /// Says so if a process crashed or failed. For a moment it does not matter how the process ended later.
    pub fn failure(&self) -> Option<String> {
        let failure = self
            .processes
            .iter()
            .filter(|_| !self.is_moment)
            .find_map(|process| trust::failure(process, &self.processes))?;
        Some(format!("{failure}, so it may not have reached its peak"))
    }
}

/// Drops the processes that have only one of the two moments, such as one that ended between them, since their memory
/// would count as a change. If no process has both, the user is comparing different processes, and all stay.
pub fn keep_those_with_both(sides: &mut [Side; 2]) {
    let [a, b] =
        sides.each_ref().map(|side| HashSet::<_>::from_iter(side.processes.iter().map(|process| process.id.clone())));
    for side in sides.iter_mut().filter(|_| !a.is_disjoint(&b)) {
        let all = std::mem::take(&mut side.processes).into_iter().zip(std::mem::take(&mut side.profiles));
        (side.processes, side.profiles) =
            all.filter(|(process, _)| a.contains(&process.id) && b.contains(&process.id)).unzip();
    }
}
