//! Finds the allocation that holds or held an address, by replaying the past if necessary.

use super::Call;
use super::parallel::{in_parallel, replays_at_once};
use super::past::Past;
use super::replay::Stop;
use crate::recording::{Stream, Stretch};
use std::sync::Arc;
use syclscope_ledger::Ledger;
use syclscope_proto::v1::locate_address_response::{Nearest, Owner};
use syclscope_proto::v1::{LocateAddressResponse, ProcessSelector};
use tonic::Status;

/// With no process named, the running ones and this many of the latest are asked first.
const LATEST: usize = 256;

/// The past is read only if no process has the address live or among its last frees.
pub fn locate(call: &Call, selector: Option<&ProcessSelector>, address: u64) -> Result<LocateAddressResponse, Status> {
    let (mut owners, mut nearest) = (Vec::new(), None::<Nearest>);
    for stream in call.select_all(selector, LATEST) {
        let stream = stream?;
        owners.extend(stream.ledger().locate(address).map(|owner| named(&stream, owner)));
    }
    if !owners.iter().any(is_allocation) {
        owners.clear();
        for stream in call.select_all(selector, usize::MAX) {
            let stream = stream?;
            owners.extend(locate_in_the_past(call, &stream, address)?);
            // Runs of one program get the same addresses, so on a tie prefer the latest process.
            let own = stream
                .ledger()
                .nearest(address)
                .map(|it| Nearest { owner: it.owner.map(|owner| named(&stream, owner)), ..it });
            nearest = own.into_iter().chain(nearest).min_by_key(|it| it.distance_bytes);
        }
    }
    let nearest = nearest.filter(|_| !owners.iter().any(is_allocation));
    Ok(LocateAddressResponse { owners, nearest })
}

/// Whether the address lies in an allocation, a segment or an import, and not merely somewhere in a slab.
fn is_allocation(owner: &Owner) -> bool {
    owner.allocation.is_some() || owner.segment.is_some() || owner.imported
}

fn named(stream: &Stream, owner: Owner) -> Owner {
    Owner { pid: stream.identity.pid, executable: stream.identity.executable.clone(), ..owner }
}

fn locate_in_the_past(call: &Call, stream: &Arc<Stream>, address: u64) -> Result<Option<Owner>, Status> {
    let ledger = stream.ledger();
    let mut owner = ledger.locate(address);
    let may_be_older = ledger.memory.has_forgotten_frees() && !owner.as_ref().is_some_and(is_allocation);
    drop(ledger);
    if may_be_older {
        let _grant = call.budget.for_work_on(stream, false)?;
        let past = Past::new(&call.recording, stream);
        let may_have_it = |stretch: &&Stretch| stretch.summary.as_ref().is_none_or(|it| it.may_have_freed(address));
        let candidates = Vec::from_iter(past.stretches()?.iter().rev().filter(may_have_it));
        // Search the latest stretches first, since the last free of the address is wanted.
        for stretches in candidates.chunks(replays_at_once(stream)) {
            let found = in_parallel(stretches, |stretch| last_owner_in(&past, stretch, address))?;
            if let Some(found) = found.into_iter().flatten().next() {
                owner = Some(found);
                break;
            }
        }
    }
    Ok(owner.map(|owner| named(stream, owner)))
}

fn last_owner_in(past: &Past, stretch: &Stretch, address: u64) -> Result<Option<Owner>, Status> {
    let (mut replay, mut last) = (past.replay_towards(Stop::Sequence(stretch.from.sequence))?, None);
    replay.stop = Stop::Sequence(stretch.to.sequence);
    loop {
        replay.ledger.memory.departed.get_or_insert_default().clear();
        // Check each free as soon as it is applied, since the ledger remembers only the latest slabs.
        let mut seen = 0;
        let mut look = |ledger: &Ledger| {
            let departed = ledger.memory.departed.as_deref().unwrap_or_default();
            let new = departed.get(std::mem::replace(&mut seen, departed.len())..).unwrap_or_default();
            last = new.iter().rev().find_map(|freed| ledger.if_it_held(freed, address)).or(last);
        };
        let more = replay.step(|ledger, _, _| look(ledger))?;
        look(&replay.ledger);
        if !more {
            return Ok(last.map(|(freed, slab)| replay.ledger.former_owner(freed, slab)));
        }
    }
}
