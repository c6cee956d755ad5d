//! Gives captured stacks their symbols, and cuts them down to the program's part.

use super::definitions::{CodeOwner, Definitions};
use super::places::Places;
use super::table::{FrameId, StackId, StackTable};
use crate::names::{Names, Naming};
use foldhash::HashMap;
use std::sync::Arc;
use syclscope_proto::event::Origin;
use syclscope_proto::frame::Frame as Captured;
use syclscope_proto::v1::{Frame, FrameKind, Rules};

/// Fills a [`StackTable`] with the stacks that it is asked for.
pub struct Resolver {
    definitions: Arc<Definitions>,
    names: Arc<Names>,
    pub table: StackTable,
    /// By the number of a captured word: its frames, inlined ones first.
    words: Vec<Option<Box<[FrameId]>>>,
    locations: HashMap<u32, Option<FrameId>>,
    origins: HashMap<u64, StackId>,
}

impl Resolver {
    pub fn new(places: &Places, rules: &Rules) -> Self {
        let (words, (locations, origins)) = (vec![None; places.definitions.words.len()], Default::default());
        let (definitions, names) = (places.definitions.clone(), places.all_names());
        Self { definitions, names, table: StackTable::new(rules), words, locations, origins }
    }

    pub fn stack(&mut self, origin: u64) -> StackId {
        if let Some(&known) = self.origins.get(&origin) {
            return known;
        }
        let stack = match self.names.split(origin) {
            (plain, naming) if plain != origin => self.add_named(plain, naming),
            _ => self.add(origin),
        };
        self.origins.insert(origin, stack);
        stack
    }

    fn add_named(&mut self, plain: u64, Naming { scopes, name }: Naming) -> StackId {
        let (stack, texts) = (self.stack(plain), &self.names.texts);
        let all = name
            .map(|id| (FrameKind::Name, id))
            .into_iter()
            .chain(scopes.iter().rev().map(|id| (FrameKind::Scope, id)));
        let names = Vec::from_iter(all.map(|(kind, id)| {
            let series = if texts.is_in_series(id) { texts.text(texts.pattern(id)) } else { "" };
            let (function, series) = (texts.text(id).into(), series.into());
            self.table.add_frame(Frame { function, kind: kind.into(), series, ..Frame::default() })
        }));
        self.table.with_names(stack, &names)
    }

    fn add(&mut self, origin: u64) -> StackId {
        let Self { definitions, table, words, locations, .. } = self;
        let mut frames = Vec::with_capacity(64);
        for word in definitions.tree.values(definitions.stack(origin).0) {
            let add = || frames_of(definitions, definitions.words[word as usize], table);
            frames.extend_from_slice(words[word as usize].get_or_insert_with(add));
        }
        let id = Origin::from(origin).location;
        let location = *locations.entry(id).or_insert_with(|| {
            let at = definitions.locations.get(&id.into())?;
            Some(table.add_frame(source_frame(definitions, at.function, at.file, at.line)))
        });
        cut_to_the_program(table, &mut frames);
        if let Some(location) = location.filter(|&location| !table.facts(location).traits.is_runtime) {
            add_location(table, &mut frames, location);
        }
        table.add_stack(&frames)
    }

    pub fn frames(&mut self, origin: u64) -> Vec<Frame> {
        let stack = self.stack(origin);
        self.table.frames(stack)
    }

    pub fn call_site(&mut self, origin: u64) -> Option<Frame> {
        let stack = self.stack(origin);
        self.table.call_site(stack).map(|frame| self.table.frame(frame))
    }
}

fn source_frame(definitions: &Definitions, function: u64, file: u64, line: u64) -> Frame {
    let [function, file] = [function, file].map(|id| definitions.text(id).into());
    Frame { function, file, line: line as u32, ..Frame::default() }
}

fn frames_of(definitions: &Definitions, word: u64, table: &mut StackTable) -> Box<[FrameId]> {
    match Captured::from_word(word) {
        Captured::Python { id } => {
            let at = definitions.python_frames.get(&id.into()).into_iter();
            at.map(|at| table.add_frame(source_frame(definitions, at.function, at.file, at.line))).collect()
        }
        Captured::Native { offset, .. } => {
            let (module, owner) =
                definitions.native(word).map_or((String::new(), CodeOwner::Program), |(module, _)| {
                    (module.path.to_string_lossy().into(), module.owner)
                });
            let unknown = [Frame::default()];
            let symbols = definitions.symbols.get(&word).filter(|frames| !frames.is_empty());
            let placed = |frame: &Frame| Frame { module: module.clone(), offset, ..frame.clone() };
            symbols
                .map_or(&unknown[..], |frames| frames)
                .iter()
                .map(|frame| table.add_frame_of(placed(frame), owner))
                .collect()
        }
    }
}

/// Drops the runtime's frames at the inner end, and those of the C library's start-up at the outer end.
fn cut_to_the_program(table: &StackTable, frames: &mut Vec<FrameId>) {
    let traits = |frame: &FrameId| table.facts(*frame).traits;
    let foreign = frames.iter().take_while(|frame| traits(frame).is_outside_program()).count();
    frames.drain(..frames[..foreign].iter().rposition(|frame| traits(frame).is_runtime).map_or(0, |last| last + 1));
    while frames.pop_if(|frame| traits(frame).is_standard || table.peek(*frame).function == "_start").is_some() {}
}

/// Adds the source location that XPTI gave for the call, unless the debug information has already given that frame.
fn add_location(table: &mut StackTable, frames: &mut Vec<FrameId>, location: FrameId) {
    let said = table.peek(location);
    let is_there =
        |frame: &Frame| frame.line == said.line || frame.line != 0 && frame.function.ends_with(&said.function);
    if said.line != 0 && frames.iter().any(|&frame| is_there(table.peek(frame))) {
        return;
    }
    match frames.first_mut() {
        Some(first) if table.peek(*first).line == 0 && table.peek(*first).function.ends_with(&said.function) => {
            *first = table.add_frame(Frame { file: said.file.clone(), line: said.line, ..table.frame(*first) });
        }
        // The function was inlined with no debug information, or left by a tail call.
        // Under NDEBUG there is no file, so it is known by the module of the code that made the call.
        Some(first) if said.file.is_empty() => {
            let frame =
                Frame { function: said.function.clone(), line: said.line, file: String::new(), ..table.frame(*first) };
            frames.insert(0, table.add_frame(frame));
        }
        _ => frames.insert(0, location),
    }
}
