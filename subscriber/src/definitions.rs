//! Gives texts, source locations and stacks their ids, and defines each in the stream once.

use crate::pytorch::backward;
use crate::recorder::Recorder;
use foldhash::HashMap;
use std::cell::Cell;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use syclscope_journal::short_stack::{self, ShortStack};
use syclscope_proto::event::{Location, Module, Origin, PythonFrame, Stack, Text, library};
use syclscope_stacks::{Definitions, Frame, Kind, StackId};

const CACHE_SLOTS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SourceLocation<'a> {
    pub function: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
}

#[derive(Default)]
struct Tables {
    texts: HashMap<&'static [u8], u32>,
    /// By function, file and line.
    locations: HashMap<[u32; 3], u32>,
}

#[derive(Default)]
pub struct SharedTables(Mutex<Tables>);

type Cache<T> = [Cell<Option<(T, u32)>>; CACHE_SLOTS];

// A slot is chosen by address but confirmed by content, since addresses are reused.
thread_local! {
    static TEXTS: Cache<&'static [u8]> = const { [const { Cell::new(None) }; CACHE_SLOTS] };
    static LOCATIONS: Cache<SourceLocation<'static>> = const { [const { Cell::new(None) }; CACHE_SLOTS] };
}

/// Clears this thread's caches in a forked child, since the parent's ids mean nothing in the child's stream.
pub fn forget_this_threads() {
    TEXTS.with(|cache| cache.iter().for_each(|slot| slot.set(None)));
    LOCATIONS.with(|cache| cache.iter().for_each(|slot| slot.set(None)));
}

/// Packs the id of this thread's stack with `location`, which is a location's id or 0. Also records the thread's scopes
/// if they have changed.
#[inline(always)]
pub fn origin(recorder: &Recorder, location: u32) -> u64 {
    crate::names::tell_scopes(recorder);
    let stack = syclscope_stacks::capture(recorder).map_or(0, |own| backward::with_caller(recorder, own).get());
    Origin { location, stack }.into()
}

impl Definitions for Recorder {
    fn module(&self, id: u16, path: &Path, build_id: &[u8], kind: Option<Kind>) -> bool {
        let library = match kind {
            Some(Kind::LevelZeroLoader | Kind::LevelZeroLayer) => library::LEVEL_ZERO,
            Some(kind) if kind.is_runtime() => library::RUNTIME,
            _ => 0,
        };
        if kind == Some(Kind::Sycl) {
            self.housekeeping.note_library(id, path);
        }
        let bytes = [build_id, path.as_os_str().as_bytes()].concat();
        self.record_with(Module { id: id.into(), build_id_bytes: build_id.len() as u64, library }, &bytes)
    }

    fn python_frame(&self, id: u32, function: &str, file: &str, line: u32) -> bool {
        let [function, file] = [function, file].map(|name| text(self, name.as_bytes()).into());
        function != 0
            && file != 0
            && self.record_with(PythonFrame { id: id.into(), function, file, line: line.into() }, &[])
    }

    fn stack(&self, id: StackId, frames: &[Frame]) -> bool {
        self.housekeeping.note_stack(id, frames);
        let short = short_stack::shorten(frames.iter().map(|frame| frame.to_word()));
        self.record_with(ShortStack(Stack { id: id.get().into() }), &short)
    }
}

/// The id of a text, or 0 if it could not be defined.
pub fn text(recorder: &Recorder, text: &[u8]) -> u32 {
    TEXTS.with(|cache| {
        let slot = &cache[text.as_ptr() as usize % CACHE_SLOTS];
        slot.get()
            .filter(|(known, _)| *known == text)
            .or_else(|| with_tables(recorder, slot, |tables| tables.text(recorder, text)))
            .map_or(0, |(_, id)| id)
    })
}

/// The entry of this thread's cache for the address `file` and `line`. Other locations share the slot, so the caller
/// must compare the contents.
#[inline(always)]
pub fn recent_location(file: *const u8, line: u32) -> Option<(SourceLocation<'static>, u32)> {
    LOCATIONS.with(|cache| cache[location_slot(file, line)].get())
}

fn location_slot(file: *const u8, line: u32) -> usize {
    (file as usize + line as usize) % CACHE_SLOTS
}

/// The id of a location, or 0 if it could not be defined.
#[inline]
pub fn location(recorder: &Recorder, location: SourceLocation) -> u32 {
    LOCATIONS.with(|cache| {
        let slot = &cache[location_slot(location.file.as_ptr(), location.line)];
        slot.get()
            .filter(|(known, _)| *known == location)
            .or_else(|| with_tables(recorder, slot, |tables| tables.location(recorder, location)))
            .map_or(0, |(_, id)| id)
    })
}

#[cold]
fn with_tables<T: Copy>(
    recorder: &Recorder,
    slot: &Cell<Option<T>>,
    find: impl FnOnce(&mut Tables) -> Option<T>,
) -> Option<T> {
    slot.set(find(&mut recorder.tables.0.lock().unwrap_or_else(PoisonError::into_inner)));
    slot.get()
}

// A definition that finds no room is not remembered, so the next use tries again.
impl Tables {
    fn text(&mut self, recorder: &Recorder, text: &[u8]) -> Option<(&'static [u8], u32)> {
        if let Some((&kept, &id)) = self.texts.get_key_value(text) {
            return Some((kept, id));
        }
        let id = self.texts.len() as u32 + 1;
        recorder.record_with(Text { id: id.into() }, text).then(|| {
            let kept = &*text.to_vec().leak();
            self.texts.insert(kept, id);
            (kept, id)
        })
    }

    fn location(&mut self, recorder: &Recorder, location: SourceLocation) -> Option<(SourceLocation<'static>, u32)> {
        let (function, function_id) = self.text(recorder, location.function)?;
        let (file, file_id) = self.text(recorder, location.file)?;
        let key = [function_id, file_id, location.line];
        if !self.locations.contains_key(&key) {
            let id = self.locations.len() as u32 + 1;
            let [function, file, line] = key.map(u64::from);
            recorder.record_with(Location { id: id.into(), function, file, line }, &[]).then_some(())?;
            self.locations.insert(key, id);
        }
        Some((SourceLocation { function, file, line: location.line }, self.locations[&key]))
    }
}
