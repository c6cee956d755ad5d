//! What a collector does by itself, a few times a second.

use crate::heap;
use crate::host::sampler::Sampler;
use crate::host::{local_process, pins};
use crate::ingest::spool::Spool;
use crate::recording::{Recording, Stream};
use anyhow::Result;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;
use syclscope_proto::event::Silent;

const INTERVAL: Duration = Duration::from_millis(200);
const TICKS_PER_SAMPLE: u64 = 5;
const TICKS_PER_PRUNING: u64 = 25;
const TICKS_PER_TRIM: u64 = 50;
const TICKS_PER_POD_CHECK: u64 = 3000;
/// Five missed heartbeats.
const SILENCE: Duration = Duration::from_secs(15);
/// A process that has been silent for this long is treated as ended.
const LONG_SILENCE: Duration = Duration::from_secs(3600);

/// Runs until `stop` is dropped, and then takes in all that is left.
///
/// A failure to store is counted where it happens, and the next round tries again.
pub fn run(recording: &Arc<Recording>, mut spool: Option<Spool>, stop: &Receiver<()>) {
    local_process::listen_for_exits();
    let mut sampler = Sampler::default();
    let mut bytes_when_pruned = 0;
    for round in 0.. {
        spool.iter_mut().for_each(|spool| spool.sweep(recording, false));
        let streams = recording.open_streams();
        let _ = pins::update(recording, &streams);
        sync(recording, spool.as_mut());
        for stream in &streams {
            let _ = look_after(recording, spool.as_ref(), stream);
        }
        if round % TICKS_PER_SAMPLE == TICKS_PER_SAMPLE - 1 {
            let _ = sampler.sample(recording, &streams);
        }
        drop(streams);
        let _ = recording.save_if_due();
        if round % TICKS_PER_PRUNING == 0 || recording.is_pruning_due(bytes_when_pruned) {
            let _ = recording.prune();
            recording.tidy();
            bytes_when_pruned = recording.store.bytes.load(Relaxed);
        }
        if round % TICKS_PER_TRIM == TICKS_PER_TRIM - 1 {
            // Each checkpoint and digest leaves holes between the ledgers.
            heap::trim();
        }
        if round % TICKS_PER_POD_CHECK == 0 {
            spool.iter().for_each(Spool::remove_folders_of_ended_pods);
        }
        if stop.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
            break;
        }
    }
    finish(recording, spool);
}

/// Takes in all that the journals hold, symbolises the new frames, and syncs the log.
pub fn finish(recording: &Recording, mut spool: Option<Spool>) {
    spool.iter_mut().for_each(|spool| spool.sweep(recording, true));
    let streams = recording.open_streams();
    let _ = streams.iter().try_for_each(|stream| recording.symbolise(stream));
    let _ = pins::update(recording, &streams);
    sync(recording, spool.as_mut());
}

/// One sync for all that has been added since the last, however many processes have ended.
fn sync(recording: &Recording, spool: Option<&mut Spool>) {
    let _ = spool.map_or_else(|| recording.sync(), |spool| spool.remove_taken_in(recording));
}

fn look_after(recording: &Arc<Recording>, spool: Option<&Spool>, stream: &Arc<Stream>) -> Result<()> {
    if stream.ledger().places.needs_symbols() {
        symbolise_aside(recording, stream);
    }
    let quiet = stream.last_heard.lock().unwrap().elapsed();
    let is_silent = stream.ledger().is_silent();
    if stream.is_settled() || is_silent && quiet > LONG_SILENCE {
        return recording.archive(stream);
    }
    // A process with no journal here, such as one behind TCP, shows its death only by silence.
    let is_unsettled = !is_silent && !stream.ledger().is_complete_to_the_end();
    if quiet > SILENCE && is_unsettled && !spool.is_some_and(|spool| spool.has_journal_of(stream)) {
        recording.note(stream, Silent {})?;
    }
    Ok(())
}

/// Symbolises on a separate thread, since one user's file system may be slow or hang.
fn symbolise_aside(recording: &Arc<Recording>, stream: &Arc<Stream>) {
    if !stream.is_being_symbolised.swap(true, Relaxed) {
        let (recording, theirs) = (recording.clone(), stream.clone());
        let work = move || {
            let _ = recording.symbolise(&theirs);
            theirs.is_being_symbolised.store(false, Relaxed);
        };
        let _ =
            std::thread::Builder::new().spawn(work).inspect_err(|_| stream.is_being_symbolised.store(false, Relaxed));
    }
}
