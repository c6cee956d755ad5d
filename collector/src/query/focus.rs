//! A request's `Focus`, as it applies to one process: which memory, and between which two places in its records.

use super::cut::Cut;
use super::past::Past;
use super::replay::{Replay, Stop};
use crate::recording::{Recording, Stream};
use std::cmp::Reverse;
use std::sync::Arc;
use std::time::SystemTime;
use syclscope_ledger::Ledger;
use syclscope_ledger::memory::{Amount, HoldingId, Selection, Space};
use syclscope_proto::v1::when::Is;
use syclscope_proto::v1::{End, Focus, Landmark, Measure, MemoryKind, When};
use syclscope_wording::{counted, time};
use tonic::Status;

/// Times are shown to this precision, so one that is copied from the screen may be a little past the end.
const ROUNDING_MICROS: u64 = 10_000;

pub type Amounts = [(HoldingId, Amount)];

pub struct Focused {
    pub past: Past,
    pub selection: Selection,
    pub since: Option<(Stop, Cut)>,
    /// Where the question ends. This is `Stop::End` if `is_at_peak` is set.
    pub at: Stop,
    /// Each device is wanted at its own peak.
    pub is_at_peak: bool,
}

impl Focused {
    pub fn new(recording: &Arc<Recording>, stream: &Arc<Stream>, focus: Option<&Focus>) -> Result<Self, Status> {
        let everything = Focus::default();
        let (focus, past) = (focus.unwrap_or(&everything), Past::new(recording, stream));
        check_memory(stream, focus)?;
        let is_at_peak = focus.at == Some(When::PEAK);
        let mut focused = Self { past, selection: Selection::of(focus), since: None, at: Stop::End, is_at_peak };
        if let Some(at) = focus.at.as_ref().filter(|_| !is_at_peak) {
            focused.at = focused.stop_of(at)?;
        }
        if let Some(since) = &focus.since {
            let stop = focused.stop_of(since)?;
            let cut = Cut::at(&focused.past, stop)?;
            let is_reversed = match (stop, focused.at) {
                (Stop::Mark(since), Stop::Mark(at)) => since.ordinal > at.ordinal,
                _ => focused.known_time().is_some_and(|at| cut.time > at),
            };
            if is_reversed {
                let (since, at) = (time(cut.time), time(focused.known_time().unwrap_or(0)));
                return Err(Status::invalid_argument(format!("`since` ({since}) comes after `at` ({at})")));
            }
            focused.since = Some((stop, cut));
        }
        Ok(focused)
    }

    /// The time of `at`, if that needs no replay.
    pub fn known_time(&self) -> Option<u64> {
        match self.at {
            Stop::Time(time) => Some(time),
            Stop::Mark(mark) => Some(mark.time),
            Stop::Sequence(_) | Stop::End => None,
        }
    }

    fn stop_of(&self, when: &When) -> Result<Stop, Status> {
        let identity = &self.past.stream.identity;
        match &when.is {
            Some(Is::Mark(name)) => self.past.mark(name).map(Stop::Mark),
            Some(Is::Micros(micros)) => self.stop_at_time(*micros),
            Some(Is::UnixMicros(micros)) => match micros.checked_sub(identity.start_unix_micros) {
                Some(micros) => self.stop_at_time(micros),
                None => Err(Status::out_of_range(format!("process {} had not started by then", identity.pid))),
            },
            Some(Is::Sequence(sequence)) => Ok(Stop::Sequence(*sequence)),
            Some(Is::Landmark(it)) if *it == Landmark::End as i32 => Ok(Stop::End),
            Some(Is::Landmark(it)) if *it == Landmark::Peak as i32 => self.highest_peak(),
            _ => Err(Status::invalid_argument("a `When` must name a landmark, a time, a mark or a sequence")),
        }
    }

    fn stop_at_time(&self, micros: u64) -> Result<Stop, Status> {
        let (identity, ledger) = (&self.past.stream.identity, self.past.stream.ledger());
        let unix_micros = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |now| now.as_micros() as u64);
        let (verb, age) = match ledger.end() {
            End::Running => ("has run for", unix_micros.saturating_sub(identity.start_unix_micros).max(ledger.now())),
            _ => ("ended after", ledger.now()),
        };
        if micros > age.saturating_add(ROUNDING_MICROS) {
            let (pid, age, asked) = (identity.pid, time(age), time(micros));
            return Err(Status::out_of_range(format!("process {pid} {verb} {age}, and {asked} is beyond that")));
        }
        Ok(Stop::Time(micros))
    }

    /// Splits the selection into one for each device and one for the host.
    pub fn parts(&self) -> Vec<Selection> {
        self.past.stream.ledger().by_space(self.selection)
    }

    /// The peak of the fullest device, or else of the host.
    fn highest_peak(&self) -> Result<Stop, Status> {
        let parts = self.parts();
        let peaks = parts.iter().zip(self.peak_stops(&parts)?);
        let highest = peaks.min_by_key(|(part, (level, _))| (part.space == Some(Space::Host), Reverse(level.bytes)));
        Ok(highest.map_or(Stop::End, |(_, (_, stop))| stop))
    }

    /// The moment `at`, for a question that needs a single moment. For the peak, that is the fullest device's.
    pub fn until(&self) -> Result<Stop, Status> {
        if self.is_at_peak { self.highest_peak() } else { Ok(self.at) }
    }

    /// The selection with its moment `at`. For the peak, returns one pair for each device and for the host.
    pub fn moments(&self) -> Result<Vec<(Selection, Stop)>, Status> {
        if !self.is_at_peak {
            return Ok(vec![(self.selection, self.at)]);
        }
        let parts = self.parts();
        let stops = self.peak_stops(&parts)?.into_iter().map(|(_, stop)| stop);
        Ok(parts.into_iter().zip(stops).collect())
    }

    /// A replay that ends at [`Self::until`]. It starts at `since`, or else at the earliest event still stored.
    pub fn replay(&self) -> Result<Replay, Status> {
        let mut replay = match &self.since {
            Some((stop, _)) if self.past.has(*stop)? => self.past.replay_from(*stop)?,
            _ => Replay::from_start(&self.past.recording, &self.past.stream)?,
        };
        replay.stop = self.until()?;
        if replay.stop != Stop::End && !self.past.has(replay.stop)? { Err(self.past.removed()) } else { Ok(replay) }
    }

    /// What each holding has live in `ledger`, counting only memory in `selection` that was allocated after `since`.
    pub fn held(&self, ledger: &Ledger, selection: Selection) -> Vec<(HoldingId, Amount)> {
        let mut amounts = match self.since.as_ref().map(|(_, cut)| cut.seen_from(ledger)) {
            Some(cut) => ledger.amounts_where(|key, live| cut.precedes_live(key, live)),
            None => ledger.amounts(Measure::Now),
        };
        amounts.retain(|&(id, _)| selection.has(ledger.memory.holdings.get(id).account));
        amounts
    }
}

fn check_memory(stream: &Stream, focus: &Focus) -> Result<(), Status> {
    let (pid, devices) = (stream.identity.pid, stream.ledger().devices.indexes().len() as u64);
    match focus.device {
        _ if MemoryKind::try_from(focus.kind).is_err() => Err(Status::invalid_argument("`kind` is no kind of memory")),
        Some(_) if focus.kind() == MemoryKind::Host => {
            Err(Status::invalid_argument("host memory is on no device, so choose one or the other"))
        }
        Some(index) if u64::from(index) >= devices => Err(Status::not_found(format!(
            "process {pid} has no device {index}; it has {}, counted from 0",
            counted(devices, "device")
        ))),
        _ => Ok(()),
    }
}
