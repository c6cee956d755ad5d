//! Finds memory that one process has freed and another still has open through IPC. No single ledger can see that.

use crate::recording::{Recording, Stream};
use anyhow::Result;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use syclscope_proto::event::{Import, Pinned};
use syclscope_proto::v1::End;

/// Records the pins that have begun or ended. `streams` are the processes that are running, have just ended, or have
/// pinned memory.
pub fn update(recording: &Recording, streams: &[Arc<Stream>]) -> Result<()> {
    let mut imports: Vec<(&Stream, Import)> = Vec::new();
    for stream in streams {
        let ledger = stream.ledger();
        imports.extend(
            ledger.sharing.imports.values().filter(|_| ledger.end() == End::Running).map(|&import| (&**stream, import)),
        );
    }
    // Both maps lead from an IPC handle to the exporter's index in `streams` and, if the memory is freed, its range.
    let (mut by_file, mut by_digest) = (HashMap::default(), HashMap::default());
    for (place, stream) in streams.iter().enumerate().filter(|_| !imports.is_empty()) {
        let ledger = stream.ledger();
        let freed = ledger.sharing.freed_exports.iter().map(|export| (export, true));
        for (export, is_freed) in
            freed.chain(ledger.sharing.exports.values().map(|export| (export, ledger.end() != End::Running)))
        {
            let owner = (place, is_freed.then_some((export.address, export.bytes)));
            by_file.extend(
                (export.file != 0).then_some(((stream.identity.node_or_host(), export.file, export.offset), owner)),
            );
            by_digest.extend((export.digest != 0).then_some(((stream.identity.node_or_host(), export.digest), owner)));
        }
    }
    let mut pins = vec![BTreeMap::new(); streams.len()];
    for (importer, import) in imports {
        let host = importer.identity.node_or_host();
        // The IPC handles of older drivers do not say which process their file descriptor belongs to, so the import may
        // wrongly match one of the importer's own exports.
        let by_file = by_file
            .get(&(host, import.file, import.offset))
            .filter(|&&(owner, _)| streams[owner].identity.stream_id != importer.identity.stream_id);
        if let Some(&(owner, Some((address, bytes)))) = by_file.or(by_digest.get(&(host, import.digest))) {
            pins[owner].insert((address, importer.identity.pid), bytes);
        }
    }
    for (stream, pins) in streams.iter().zip(pins) {
        let known = stream.ledger().sharing.pins.clone();
        let ended = known.keys().filter(|key| !pins.contains_key(key)).map(|&key| (key, 0));
        let begun = pins.iter().filter(|(key, _)| !known.contains_key(key)).map(|(&key, &bytes)| (key, bytes));
        let changes: Vec<_> =
            ended.chain(begun).map(|((address, pid), bytes)| Pinned { address, pid: pid.into(), bytes }).collect();
        recording.note_with(stream, &changes, &[])?;
    }
    Ok(())
}
