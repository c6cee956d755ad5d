//! Answers `Advise`: replays a recording to find the changes that would lower its peak memory.

use super::feed::Feed;
use super::replay::Replay;
use crate::recording::{Recording, Stream};
use std::sync::Arc;
use syclscope_ledger::advice::{self, Adviser};
use syclscope_proto::v1::{AdviseResponse, ProcessAdvice, Rules};
use tonic::Status;

const RECORDS_PER_MESSAGE: u64 = 1 << 18;

pub fn send(
    recording: &Arc<Recording>,
    stream: &Arc<Stream>,
    rules: &Rules,
    feed: &Feed<AdviseResponse>,
) -> Result<(), Status> {
    let refusal = advice::refusal(&stream.ledger());
    let found = match refusal {
        Some(refusal) => refusal,
        None => replay(Replay::from_start(recording, stream)?, rules, feed)?,
    };
    let identity = &stream.identity;
    let mut advice = ProcessAdvice {
        id: identity.stream_id.clone(),
        pid: identity.pid,
        executable: identity.executable.clone(),
        ..found
    };
    syclscope_wording::advice::explain(&mut advice);
    feed.send(AdviseResponse { progress: 1., advice: Some(advice) })
}

fn replay(mut replay: Replay, rules: &Rules, feed: &Feed<AdviseResponse>) -> Result<ProcessAdvice, Status> {
    let whole = replay.stream.ledger();
    let (first, last) = (replay.ledger.next_sequence(), whole.next_sequence());
    let mut adviser = Adviser::new(&mut replay.ledger, &whole, rules);
    drop(whole);
    let mut told = first;
    while replay.step_with(|ledger, entry| adviser.apply(ledger, entry))? {
        let reached = replay.ledger.next_sequence();
        if reached - told >= RECORDS_PER_MESSAGE {
            let progress = (reached - first) as f64 / (last.max(reached) - first) as f64;
            feed.send(AdviseResponse { progress, advice: None })?;
            told = reached;
        }
    }
    Ok(adviser.finish(&replay.ledger))
}
