//! Runs several replays of one query at once.

use crate::recording::Stream;
use tonic::Status;

/// Limits parallel replays, to leave the node's cores to the programs that run there.
const MAX_THREADS: usize = 8;
/// The most memory that the ledgers of one query's parallel replays may take together.
const PARALLEL_BYTES: usize = 32 << 20;

pub fn replays_at_once(stream: &Stream) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (PARALLEL_BYTES / stream.ledger().working_bytes().max(1)).clamp(1, cores.min(MAX_THREADS))
}

/// Runs `work` on each item in parallel. The first item runs on the caller's thread, so that it can reuse the freed
/// memory that glibc keeps for that thread.
pub fn in_parallel<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T, Status> + Sync,
) -> Result<Vec<T>, Status> {
    let work = &work;
    std::thread::scope(|scope| {
        let spawn = |item| std::thread::Builder::new().spawn_scoped(scope, move || work(item));
        let threads = Vec::from_iter(items.iter().skip(1).map(spawn));
        let others =
            threads.into_iter().map(|thread| thread?.join().map_err(|_| Status::internal("a replay failed"))?);
        items.first().map(work).into_iter().chain(others).collect()
    })
}
