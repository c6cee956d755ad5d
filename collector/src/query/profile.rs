//! Who held memory at a peak, at a mark, now, or in all.

use super::replay::Replay;
use crate::recording::diagnosis::HOLDER_STACK_BYTES;
use crate::recording::{Recording, Stream};
use std::sync::Arc;
use syclscope_ledger::events::Kind;
use syclscope_ledger::memory::{Amount, HoldingId};
use syclscope_ledger::stacks::{Detail, NamedStacks};
use syclscope_ledger::{Inquiry, Ledger};
use syclscope_proto::v1::{GetProfileRequest, GetProfileResponse, Measure, Process, get_profile_response};
use syclscope_wording::holders;
use tonic::Status;

const HOLDERS: Detail = Detail { lines: 1000, parts: true };

/// What is kept of a moment. It has no text, since a mark's name may come again at every step.
struct Reading {
    amounts: Vec<(HoldingId, Amount)>,
    second_amounts: Vec<(HoldingId, Amount)>,
    response: GetProfileResponse,
}

impl Reading {
    fn of(ledger: &Ledger, request: &GetProfileRequest, time_micros: u64) -> Self {
        let is_at_mark = |measure| !request.mark.is_empty() && measure != Measure::DevicePeaks;
        let amounts = |measure| ledger.amounts(if is_at_mark(measure) { Measure::Now } else { measure });
        let second = request.second_measure.filter(|_| request.by_stack).map(|_| amounts(request.second_measure()));
        let devices = ledger.devices.indexes().map(|index| ledger.device(index)).collect();
        let response = GetProfileResponse { devices, peaks: ledger.peaks(), time_micros, ..Default::default() };
        Self { amounts: amounts(request.measure()), second_amounts: second.unwrap_or_default(), response }
    }

    /// `ledger` is the one that it was read from, then or later.
    fn complete(self, ledger: &Ledger, request: &GetProfileRequest) -> GetProfileResponse {
        let rules = syclscope_rules::with_built_in(request.rules.clone());
        if !request.by_stack {
            let mut holders = Inquiry::new(ledger, &rules, HOLDER_STACK_BYTES).holders(&self.amounts, HOLDERS);
            holders::give_names(&mut holders);
            return GetProfileResponse { holders, ..self.response };
        }
        let mut stacks = NamedStacks::new(ledger, &rules);
        let mut numbered = |(id, Amount { bytes, count })| {
            let holding = ledger.memory.holdings.get(id);
            let (stack, account) = (stacks.number(ledger.places.origin(holding.site)), holding.account);
            get_profile_response::Amount { stack, device: account.device, kind: account.kind.into(), bytes, count }
        };
        let [amounts, second_amounts] =
            [self.amounts, self.second_amounts].map(|all| all.into_iter().map(&mut numbered).collect());
        let mut tree = stacks.take_unsent();
        tree.holders.iter_mut().for_each(holders::give_name);
        GetProfileResponse { tree: Some(tree), amounts, second_amounts, ..self.response }
    }
}

pub fn of(
    recording: &Arc<Recording>,
    stream: &Arc<Stream>,
    request: &GetProfileRequest,
) -> Result<GetProfileResponse, Status> {
    let mark = request.mark.as_str();
    if mark.is_empty() {
        let ledger = stream.ledger();
        return Ok(Reading::of(&ledger, request, ledger.now()).complete(&ledger, request));
    }
    let last_use = stream.ledger().marks.iter().rfind(|known| known.name == mark).map(|known| known.time_micros);
    let missing = || {
        Status::not_found(format!(
            "process {} has no mark {mark:?}; `syclscope show` lists its marks",
            stream.identity.pid
        ))
    };
    if last_use.is_none() && !stream.ledger().may_have_forgotten_marks() {
        return Err(missing());
    }
    let is_early = |then: &Process| Some(then.duration_micros) < last_use;
    let (mut replay, mut found) = (Replay::from_before(recording, stream, is_early)?, None);
    while last_use.is_none_or(|time| replay.ledger.now() <= time)
        && replay.step(|ledger, record, outline| {
            let time = ledger.now().max(record.time());
            if outline.kind == Kind::Mark
                && last_use.is_none_or(|last| time == last)
                && String::from_utf8_lossy(record.bytes) == mark
            {
                found = Some(Reading::of(ledger, request, time));
            }
        })?
    {}
    found.map(|reading| reading.complete(&replay.ledger, request)).ok_or_else(missing)
}
