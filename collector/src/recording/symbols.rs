//! Gives native frames their names, and stores them so that a recording outlives its binaries.
//!
//! The client chooses which files are read. So they are opened with the rights of the client's user and under the
//! client's root directory, and what is read is cached for that user alone.

use crate::host::local_process::Root;
use crate::recording::{Recording, Stream};
use crate::serving::access::Owner;
use crate::serving::credentials::{self, Credentials};
use anyhow::Result;
use foldhash::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use syclscope_ledger::stacks::Module;
use syclscope_proto::event::{MAX_BYTES, Symbol};
use syclscope_proto::packed::Packer;
use syclscope_symbols::{ModuleRef, SourceFrame, Symbolizer, View};

/// Keeps an entry of the log small.
const FRAMES_AT_ONCE: usize = 256;
/// An unused cache is dropped after this time, since its open files keep their volumes from being unmounted.
const IDLE: Duration = Duration::from_secs(60);

/// The user whose rights files are opened with, if any, and the id of the root directory unless it is the collector's.
type Key = (Option<Credentials>, Option<[u64; 3]>);
type Cache = Arc<Mutex<Symbolizer>>;

#[derive(Default)]
pub struct Symbolizers(Mutex<HashMap<Key, Kept>>);

struct Kept {
    cache: Cache,
    used: Instant,
    /// Keeps the mount namespace alive. Otherwise the kernel could reuse its id, which is part of the cache's key.
    _root: Option<Root>,
}

impl Symbolizers {
    pub fn drop_idle(&self) {
        self.0.lock().unwrap().retain(|_, kept| kept.used.elapsed() < IDLE);
    }

    fn of(&self, stream: &Stream) -> Result<(Option<Credentials>, Cache)> {
        let local = stream.local();
        let owner = Owner::of(&stream.identity);
        let user = match (&local, owner.uid()) {
            (Some(local), _) => Some(Credentials { pid: None, ..Credentials::clone(&local.credentials) }),
            (None, uid) => uid.map(Credentials::of_user),
        };
        let user = user.filter(|user| user.are_ours() || credentials::can_serve_others());
        let root = local.as_ref().and_then(|local| local.root.as_ref()).filter(|_| user.is_some());
        // Without the container's root, paths resolve on the node, where the container's UID must grant no rights. So
        // use only files that every user can read.
        let user = user.filter(|_| root.is_some() || owner.known_container().is_none());
        let view = root.map_or_else(|| View::of("/".as_ref(), user.is_none()), |root| Ok(root.view.clone()))?;
        let mut all = self.0.lock().unwrap();
        let new = || Kept { cache: Arc::new(Symbolizer::new(view).into()), used: Instant::now(), _root: root.cloned() };
        let kept = all.entry((user.clone(), root.map(|root| root.id))).or_insert_with(new);
        kept.used = Instant::now();
        Ok((user, kept.cache.clone()))
    }
}

impl Recording {
    /// Resolves every frame of `stream` that has no symbols yet. Does nothing if the store is read-only.
    pub(crate) fn symbolise(&self, stream: &Arc<Stream>) -> Result<()> {
        while stream.store.is_writable() && stream.ledger().places.needs_symbols() {
            let (user, cache) = self.symbolizers.of(stream)?;
            let symbolizer = &mut *cache.lock().unwrap();
            let ledger = stream.ledger();
            let unresolved = ledger.places.unresolved().take(FRAMES_AT_ONCE);
            let frames: Vec<_> = unresolved.map(|(word, module, offset)| (word, module.clone(), offset)).collect();
            let now = ledger.now();
            drop(ledger);
            if frames.is_empty() {
                break;
            }
            let mut look_up = || resolve(symbolizer, &frames);
            let sources = match &user {
                Some(user) => user.with_their_rights(look_up).unwrap_or_else(|| vec![Vec::new(); frames.len()]),
                None => look_up(),
            };
            let mut packer = Packer::default();
            frames.iter().zip(sources).for_each(|(&(frame, ..), sources)| pack(&mut packer, now, frame, sources));
            self.add_unnumbered(stream, packer.finish())?;
        }
        Ok(())
    }
}

fn resolve(symbolizer: &mut Symbolizer, frames: &[(u64, Module, u64)]) -> Vec<Vec<SourceFrame>> {
    let by_module = frames.chunk_by(|(_, first, _), (_, second, _)| first == second).flat_map(|frames| {
        let (module, offsets) = (&frames[0].1, frames.iter().map(|&(_, _, offset)| offset).collect::<Vec<_>>());
        symbolizer.resolve(ModuleRef { path: module.path.as_ref(), build_id: &module.build_id }, &offsets)
    });
    by_module.collect()
}

fn pack(packer: &mut Packer, now: u64, frame: u64, mut sources: Vec<SourceFrame>) {
    // Store an empty symbol for an unknown frame, so that the frame is not looked up again.
    sources.resize_with(sources.len().max(1), SourceFrame::default);
    for (depth, SourceFrame { function, file, line }) in (0..).zip(sources) {
        let [function, file] =
            [function, file].map(|text| text.unwrap_or_default().into_bytes().into_iter().take(MAX_BYTES / 8));
        let symbol = Symbol { frame, depth, line: line.unwrap_or(0).into(), function_bytes: function.len() as u64 };
        packer.push_fact(now, 0, symbol, &function.chain(file).collect::<Vec<_>>());
    }
}
