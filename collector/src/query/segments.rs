//! Pictures of the pools' segments, from a replay up to each moment.

use super::past::Past;
use super::replay::Replay;
use crate::recording::diagnosis::HOLDERS;
use crate::recording::{Recording, Stream};
use std::sync::Arc;
use syclscope_ledger::segment_pictures::Occasion;
use syclscope_ledger::{Inquiry, Ledger};
use syclscope_proto::v1::{GetSegmentsRequest, GetSegmentsResponse};
use syclscope_wording::holders;
use tonic::Status;

const FAILURES: usize = 4;
const PEAKS: usize = 12;
/// The most bytes of stacks in one picture, so that the response stays under gRPC's default limit of 4 MiB.
const STACK_BYTES: usize = 32 << 10;

pub fn of(
    recording: &Arc<Recording>,
    stream: &Arc<Stream>,
    request: GetSegmentsRequest,
) -> Result<GetSegmentsResponse, Status> {
    let occasions = {
        let ledger = stream.ledger();
        let failures = request.failure_micros.iter().take(FAILURES).filter_map(|&since| ledger.failure_occasion(since));
        Vec::from_iter(failures.chain(ledger.peak_occasions().into_iter().take(PEAKS)))
    };
    if occasions.is_empty() {
        return Ok(Default::default());
    }
    let (past, mut replay) = (Past::new(recording, stream), Replay::from_start(recording, stream)?);
    let is_stored = |(_, occasion): &(usize, Occasion)| replay.ledger.now() < occasion.time;
    let mut to_come = Vec::from_iter(occasions.into_iter().enumerate().filter(is_stored));

    let (rules, mut pictures) = (syclscope_rules::with_built_in(request.rules), Vec::new());
    let mut look = |ledger: &Ledger, to_come: &mut Vec<(usize, Occasion)>| {
        for (place, occasion) in to_come.extract_if(.., |(_, occasion)| occasion.has_come(ledger)) {
            let picture = Inquiry::new(ledger, &rules, STACK_BYTES).segment_picture(occasion, HOLDERS);
            pictures.extend(picture.map(|picture| (place, picture)));
        }
    };
    while let Some(next) = to_come.iter().map(|(_, occasion)| occasion.time).min() {
        past.pass_over(&mut replay, |stretch, _| Ok(!stretch.is_last() && stretch.to.time < next))?;
        if !replay.step(|ledger, _, _| look(ledger, &mut to_come))? {
            break;
        }
    }
    look(&replay.ledger, &mut to_come);

    pictures.sort_by_key(|&(place, _)| place);
    let mut pictures = Vec::from_iter(pictures.into_iter().map(|(_, picture)| picture));
    pictures.iter_mut().flat_map(|it| &mut it.fragmentation).for_each(|it| holders::give_names(&mut it.holders));
    Ok(GetSegmentsResponse { pictures })
}
