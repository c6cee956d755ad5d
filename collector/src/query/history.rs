//! Answers that may need the past: whose an address was, and who held what at a mark.

use super::Call;
use super::replay::Replay;
use crate::recording::{Recording, Stream};
use std::sync::Arc;
use syclscope_ledger::Ledger;
use syclscope_ledger::findings::Case;
use syclscope_proto::v1::locate_address_response::Owner;
use syclscope_proto::v1::{GetProfileRequest, GetProfileResponse, Measure, Process, ProcessSelector};
use tonic::Status;

/// With no process named, the running ones and this many of the latest are asked first.
const LATEST: usize = 256;

/// The past is read only if no process has the address live or among its last frees.
pub fn locate(call: &Call, selector: Option<&ProcessSelector>, address: u64) -> Result<Vec<Owner>, Status> {
    let mut owners = Vec::new();
    for stream in call.select_all(selector, LATEST) {
        let stream = stream?;
        owners.extend(stream.ledger().locate(address).map(|owner| named(&stream, owner)));
    }
    if !owners.iter().any(is_allocation) {
        owners.clear();
        for stream in call.select_all(selector, usize::MAX) {
            owners.extend(locate_in_the_past(&call.recording, &stream?, address)?);
        }
    }
    Ok(owners)
}

/// Not merely some part of a slab.
fn is_allocation(owner: &Owner) -> bool {
    owner.allocation.is_some() || owner.imported
}

fn named(stream: &Stream, owner: Owner) -> Owner {
    Owner { pid: stream.identity.pid, executable: stream.identity.executable.clone(), ..owner }
}

fn locate_in_the_past(recording: &Arc<Recording>, stream: &Arc<Stream>, address: u64) -> Result<Option<Owner>, Status> {
    let ledger = stream.ledger();
    let mut owner = ledger.locate(address);
    let may_be_older = ledger.memory.freed.has_forgotten && !owner.as_ref().is_some_and(is_allocation);
    drop(ledger);
    if may_be_older {
        let (mut replay, mut last) = (Replay::from_start(recording, stream)?, None);
        let mut seen = replay.ledger.memory.accounts.total.frees;
        while replay.step(|ledger, _, _| {
            let frees = ledger.memory.accounts.total.frees;
            let new = frees.saturating_sub(std::mem::replace(&mut seen, frees));
            if let Some(found) = ledger.freed_lately(address, new as usize) {
                last = Some(found);
            }
        })? {}
        owner = last.map(|(freed, slab)| replay.ledger.former_owner(freed, slab)).or(owner);
    }
    Ok(owner.map(|owner| named(stream, owner)))
}

pub fn profile(
    recording: &Arc<Recording>,
    stream: &Arc<Stream>,
    request: &GetProfileRequest,
) -> Result<GetProfileResponse, Status> {
    let (mark, rules) = (request.mark.as_str(), request.rules.clone().unwrap_or_default());
    let devices = |ledger: &Ledger| ledger.devices.indexes().map(|index| ledger.device(index)).collect();
    let profile = |ledger: &Ledger, amounts: &mut dyn Iterator<Item = _>| GetProfileResponse {
        holders: Case { ledger, rules: &rules }.holders(amounts, usize::MAX),
        devices: devices(ledger),
    };
    if mark.is_empty() {
        let ledger = stream.ledger();
        let holders = &ledger.memory.holders;
        return Ok(match request.measure() {
            Measure::Unspecified => profile(&ledger, &mut holders.at_peak()),
            Measure::Now => profile(&ledger, &mut holders.now()),
            Measure::Allocated => profile(&ledger, &mut holders.allocated()),
        });
    }
    let is_it = |kind: &str, name: &[u8]| kind == "mark" && String::from_utf8_lossy(name) == mark;
    // A name may be given at every step, so only the amounts are kept until its last use is known.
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
        && replay.step(|ledger, record, happening| {
            if is_it(happening.kind, record.bytes) {
                found = Some((ledger.memory.holders.now().collect::<Vec<_>>(), devices(ledger)));
            }
        })?
    {}
    let found = found
        .map(|(amounts, devices)| GetProfileResponse { devices, ..profile(&replay.ledger, &mut amounts.into_iter()) });
    found.ok_or_else(missing)
}
