//! Who held memory at a peak or at any other moment, and who allocated how much in total.

use super::focus::{Amounts, Focused};
use crate::recording::diagnosis::{self, HOLDER_STACK_BYTES};
use std::cell::RefCell;
use std::cmp::Reverse;
use syclscope_ledger::memory::{Account, Amount, HoldingId, Selection};
use syclscope_ledger::stacks::{Detail, NamedStacks};
use syclscope_ledger::{Inquiry, Ledger};
use syclscope_proto::v1::*;
use syclscope_wording::holders;
use tonic::Status;

const HOLDERS: Detail = Detail { lines: 1000, parts: true };

/// Collects the holders, or the amounts by stack, of one moment or of each device's own peak.
struct Gathering<'a> {
    rules: &'a Rules,
    by_stack: bool,
    /// The most bytes that the stacks of one moment may take in the response.
    stack_bytes: usize,
    holders: Vec<Holder>,
    /// The origin, the account and the amount of each holding. Filled only if `by_stack` is set.
    amounts: Vec<(u64, Account, Amount)>,
}

impl<'a> Gathering<'a> {
    fn new(rules: &'a Rules, by_stack: bool, stack_bytes: usize) -> RefCell<Self> {
        RefCell::new(Self { rules, by_stack, stack_bytes, holders: Vec::new(), amounts: Vec::new() })
    }

    fn add(&mut self, ledger: &Ledger, amounts: &Amounts) {
        if self.by_stack {
            let holdings = amounts.iter().map(|&(id, amount)| (ledger.memory.holdings.get(id), amount));
            self.amounts.extend(holdings.map(|(it, amount)| (ledger.places.origin(it.site), it.account, amount)));
        } else {
            self.holders.extend(Inquiry::new(ledger, self.rules, self.stack_bytes).holders(amounts, HOLDERS));
        }
    }

    fn into_holders(mut self) -> Vec<Holder> {
        self.holders.sort_by_key(|holder| holder.others.map_or((false, Reverse(holder.bytes)), |_| (true, Reverse(0))));
        holders::give_names(&mut self.holders);
        self.holders
    }
}

/// `mark` is the older way to say `focus.at`.
pub fn focus_of(request: &GetProfileRequest) -> Focus {
    let focus = request.focus.clone().unwrap_or_default();
    Focus { at: (!request.mark.is_empty()).then(|| When::mark(&request.mark)).or(focus.at), ..focus }
}

pub fn of(focused: &Focused, request: &GetProfileRequest) -> Result<GetProfileResponse, Status> {
    let rules = syclscope_rules::with_built_in(request.rules.clone());
    let (first, response) = gather(focused, request, request.measure(), &rules)?;
    if !request.by_stack {
        return Ok(GetProfileResponse { holders: first.into_holders(), ..response });
    }
    let second =
        request.second_measure.map(|_| gather(focused, request, request.second_measure(), &rules)).transpose()?;
    let mut stacks = NamedStacks::new(&focused.past.stream.ledger(), &rules);
    let mut numbered = |(origin, Account { device, kind }, Amount { bytes, count })| get_profile_response::Amount {
        stack: stacks.number(origin),
        device,
        kind: MemoryKind::into(kind),
        bytes,
        count,
    };
    let lists = [first.amounts, second.map(|(second, _)| second.amounts).unwrap_or_default()];
    let [amounts, second_amounts] = lists.map(|all| all.into_iter().map(&mut numbered).collect());
    let mut tree = stacks.take_unsent();
    tree.holders.iter_mut().for_each(holders::give_name);
    Ok(GetProfileResponse { tree: Some(tree), amounts, second_amounts, ..response })
}

/// Collects what was held by `measure`. Also returns a response with the devices, the peaks and the time filled in.
fn gather<'a>(
    focused: &Focused,
    request: &GetProfileRequest,
    measure: Measure,
    rules: &'a Rules,
) -> Result<(Gathering<'a>, GetProfileResponse), Status> {
    let measure = match measure {
        Measure::Now if focused.is_at_peak => Measure::DevicePeaks,
        measure if measure == Measure::DevicePeaks || request.mark.is_empty() => measure,
        _ => Measure::Now,
    };
    let selections = if measure == Measure::DevicePeaks { focused.parts() } else { vec![focused.selection] };
    let gathering = Gathering::new(rules, request.by_stack, HOLDER_STACK_BYTES / selections.len().max(1));
    let mut response = GetProfileResponse::default();
    let mut describe = |ledger: &Ledger| {
        response.devices = ledger.devices.indexes().map(|index| ledger.device(index)).collect();
        response.peaks = ledger.peaks_of(focused.selection);
        response.time_micros = focused.known_time().unwrap_or(ledger.now());
    };
    let add = |ledger: &Ledger, amounts: &Amounts| gathering.borrow_mut().add(ledger, amounts);
    match measure {
        Measure::Now => focused.past.read(focused.at, |ledger| {
            describe(ledger);
            add(ledger, &focused.held(ledger, focused.selection));
        })?,
        Measure::Allocated => {
            let allocated = |ledger: &Ledger| ledger.amounts(Measure::Allocated);
            let before = focused.since.as_ref().map(|(stop, _)| focused.past.read(*stop, allocated)).transpose()?;
            focused.past.read(focused.until()?, |ledger| {
                describe(ledger);
                add(ledger, &less(ledger, focused.selection, allocated(ledger), &before.unwrap_or_default()));
            })?
        }
        Measure::Unspecified | Measure::DevicePeaks => {
            let peaks = focused.peaks(&selections, describe, |_, ledger, amounts| add(ledger, amounts))?;
            if measure == Measure::DevicePeaks {
                response.peaks = peaks;
            }
        }
    }
    Ok((gathering.into_inner(), response))
}

/// The part of `amounts` that is in `selection`, less what there was `before`. Both are in the order of their ids.
fn less(
    ledger: &Ledger,
    selection: Selection,
    mut amounts: Vec<(HoldingId, Amount)>,
    before: &Amounts,
) -> Vec<(HoldingId, Amount)> {
    amounts.retain_mut(|(id, amount)| {
        if let Ok(place) = before.binary_search_by_key(&id.index(), |(id, _)| id.index()) {
            let Amount { bytes, count } = before[place].1;
            *amount = Amount { bytes: amount.bytes.saturating_sub(bytes), count: amount.count.saturating_sub(count) };
        }
        amount.count > 0 && selection.has(ledger.memory.holdings.get(*id).account)
    });
    amounts
}

/// What `GetProcess` adds for a focus.
pub fn held(focused: &Focused, rules: &Rules) -> Result<Held, Status> {
    let (rules, parts) = (syclscope_rules::with_built_in(Some(rules.clone())), focused.parts());
    let stack_bytes = HOLDER_STACK_BYTES / 4 / parts.len().max(1);
    let gathering =
        Gathering::new(&rules, false, if focused.is_at_peak { stack_bytes } else { HOLDER_STACK_BYTES / 4 });
    let mut at_micros = None;
    let at_end = |ledger: &Ledger| {
        if !focused.is_at_peak {
            at_micros = focused.known_time().or(Some(ledger.now()));
            gathering.borrow_mut().add(ledger, &focused.held(ledger, focused.selection));
        }
    };
    let stretch_peaks = focused.peaks(&parts, at_end, |peak, ledger, amounts| {
        if focused.is_at_peak {
            gathering.borrow_mut().add(ledger, amounts);
        }
        let is_all_of_it = focused.since.is_none();
        Inquiry::new(ledger, &rules, stack_bytes).explain_peak(peak, amounts, diagnosis::HOLDERS, is_all_of_it);
        holders::give_names(&mut peak.holders);
    })?;
    let since_micros = focused.since.as_ref().map(|(_, cut)| cut.time);
    Ok(Held { holders: gathering.into_inner().into_holders(), at_micros, since_micros, stretch_peaks })
}
