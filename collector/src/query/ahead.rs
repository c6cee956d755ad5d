//! Replays the coming stretches on several threads, for a query that reads every event.

use super::parallel::replays_at_once;
use super::past::Past;
use super::replay::Replay;
use crate::recording::Stretch;
use crate::serving::status::unreadable;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::thread::{self, Builder};
use syclscope_ledger::Ledger;
use tonic::Status;

/// What a stretch gives can take 20 MiB, and waits in memory for its turn.
const MAX_STRETCHES_AT_ONCE: usize = 4;
/// Only one query at a time replays ahead, so slow readers cannot multiply that memory.
static TURN: Mutex<()> = Mutex::new(());

/// If `replay` is at the start of a stretch, moves it over as many whole stretches as it can. Otherwise does nothing.
///
/// `work` gets a replay of one stretch, and must run it to its end. `take` gets the results in order, each with the
/// ledger from before its stretch. A stretch is included only if both it and the next one are `suitable`.
pub fn replay<T: Send>(
    past: &Past,
    replay: &mut Replay,
    suitable: impl Fn(&Stretch) -> bool,
    work: impl Fn(&mut Replay) -> Result<T, Status> + Sync,
    mut take: impl FnMut(T, &mut Ledger) -> Result<(), Status>,
) -> Result<(), Status> {
    let is_included = |pair: &&[Stretch]| pair.iter().all(&suitable) && replay.includes(&pair[0]);
    let stretches = Vec::from_iter(past.stretches_from(replay)?.windows(2).take_while(is_included).map(|it| &it[0]));
    if stretches.len() < 2 {
        return Ok(());
    }
    let at_once = replays_at_once(&past.stream).min(MAX_STRETCHES_AT_ONCE);
    let Some(_turn) = TURN.try_lock().ok().filter(|_| at_once > 1) else { return Ok(()) };

    let of_stretch = |stretch: &Stretch| -> Result<_, Status> {
        let Some((start, end)) = stretch.start().map_err(unreadable)?.zip(stretch.last_entry) else { return Ok(None) };
        let mut part = Replay::from(&past.recording, &past.stream, start).up_to(end);
        let result = work(&mut part)?;
        Ok(Some((result, part)))
    };
    // The first stretch has no checkpoint, and would only start threads in vain.
    let mut waiting = stretches.into_iter().take_while(|stretch| stretch.has_checkpoint());
    thread::scope(|scope| {
        let mut running = VecDeque::new();
        let mut start_one = |running: &mut VecDeque<_>| -> Result<(), Status> {
            let started = waiting.next().map(|stretch| Builder::new().spawn_scoped(scope, move || of_stretch(stretch)));
            running.extend(started.transpose()?);
            Ok(())
        };
        (0..at_once).try_for_each(|_| start_one(&mut running))?;
        while let Some(thread) = running.pop_front() {
            // After a damaged checkpoint, the caller's own replay goes on.
            let Some((result, part)) = thread.join().map_err(|_| Status::internal("a replay failed"))?? else { break };
            start_one(&mut running)?;
            take(result, &mut replay.ledger)?;
            part.check_whole()?;
            replay.continue_from(part);
        }
        Ok(())
    })
}
