//! Answers that may need the past: whose an address was, and who held what at a mark.

use super::replay::Replay;
use crate::findings::Case;
use crate::ledger::Ledger;
use crate::recording::{Recording, Stream};
use std::sync::Arc;
use syclscope_proto::v1::locate_address_response::Owner;
use syclscope_proto::v1::{GetProfileResponse, Rules};
use tonic::Status;

pub fn locate(recording: &Recording, stream: &Arc<Stream>, address: u64) -> Result<Option<Owner>, Status> {
    let ledger = stream.ledger();
    let mut owner = ledger.locate(address);
    let may_be_older = ledger.memory.freed.has_forgotten
        && owner.as_ref().is_none_or(|owner| owner.allocation.is_none() && !owner.imported);
    drop(ledger);
    if may_be_older {
        let (mut replay, mut was_live) = (Replay::from_start(stream.clone()), false);
        for _ in 0..replay.backlog() {
            replay.step(recording, |ledger, _, _| {
                let is_live = ledger.live_at(address).is_some();
                if std::mem::replace(&mut was_live, is_live) && !is_live {
                    owner = ledger.locate(address);
                }
            })?;
        }
    }
    Ok(owner.map(|owner| Owner { pid: stream.identity.pid, executable: stream.identity.executable.clone(), ..owner }))
}

pub fn profile(recording: &Recording, stream: &Arc<Stream>, mark: &str) -> Result<GetProfileResponse, Status> {
    let rules = Rules::default();
    let profile = |ledger: &Ledger, amounts: &mut dyn Iterator<Item = _>| GetProfileResponse {
        holders: Case { ledger, rules: &rules }.holders(amounts, usize::MAX),
        devices: ledger.devices.indexes().map(|index| ledger.device(index)).collect(),
    };
    if mark.is_empty() {
        let ledger = stream.ledger();
        return Ok(profile(&ledger, &mut ledger.memory.holders.at_peak()));
    }
    let is_it = |kind: &str, name: &[u8]| kind == "mark" && String::from_utf8_lossy(name) == mark;
    // A name may be given at every step, so its last use is found before any profile is made.
    let mut uses = 0;
    let mut found = None;
    for wanted in [false, true] {
        let (mut replay, last) = (Replay::from_start(stream.clone()), std::mem::take(&mut uses));
        for _ in 0..replay.backlog() {
            replay.step(recording, |ledger, record, happening| {
                uses += u64::from(is_it(happening.kind, record.bytes));
                if wanted && uses == last && is_it(happening.kind, record.bytes) {
                    found = Some(profile(ledger, &mut ledger.memory.holders.now()));
                }
            })?;
        }
    }
    found.ok_or_else(|| {
        Status::not_found(format!(
            "process {} has no mark {mark:?}; `syclscope show` lists its marks",
            stream.identity.pid
        ))
    })
}
