//! Live bytes over time, of the whole run or of a stretch of it.

use super::focus::Focused;
use super::replay::Stop;
use syclscope_proto::v1::GetTimelineResponse;
use syclscope_proto::v1::get_timeline_response::Point;
use tonic::Status;

/// A time range with at most this many points of the ledger's timeline is replayed, to get more detail. Idle time has no
/// points, and costs nothing to replay.
const ENOUGH_POINTS: usize = 256;

pub fn of(focused: &Focused) -> Result<GetTimelineResponse, Status> {
    let mut whole = focused.past.stream.ledger().memory.accounts.tracks.timeline(focused.selection);
    let until = focused.until()?;
    if focused.since.is_none() && until == Stop::End {
        return Ok(whole);
    }
    let from = focused.since.as_ref().map_or(0, |(_, cut)| cut.time);
    let to = focused.known_time().map_or_else(|| focused.past.read(until, |ledger| ledger.now()), Ok)?;
    let first = focused.since.as_ref().map_or(Stop::Sequence(0), |(stop, _)| *stop);
    let interval = whole.interval_micros;
    let points = whole.points.iter().filter(|point| (from..=to).contains(&point.start_micros)).count();
    if points > ENOUGH_POINTS || !focused.past.has(first)? {
        let start_micros = from / interval * interval;
        let before = whole.points.iter().rfind(|point| point.start_micros <= start_micros).map(|&point| match point {
            point if point.start_micros == start_micros => point,
            Point { live_bytes, .. } => Point { start_micros, max_bytes: live_bytes, live_bytes },
        });
        whole.points.retain(|point| start_micros < point.start_micros && point.start_micros <= to);
        whole.points.splice(..0, before);
        return Ok(whole);
    }
    let mut replay = focused.replay()?;
    replay.ledger.memory.accounts.tracks.begin_timelines(from);
    replay.advance(until)?;
    Ok(replay.ledger.memory.accounts.tracks.timeline(focused.selection))
}
