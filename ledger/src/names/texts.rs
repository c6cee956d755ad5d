//! The texts of names and scopes, in a bounded table.
//!
//! Texts that differ only in their numbers share a *pattern*, such as `step #`. Many of them are a *series*.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::num::NonZeroU16;
use syclscope_proto::event::MAX_NAME_BYTES;

/// A pattern with more texts than this is a series.
const FEW: u16 = 8;
/// Enough for the layers of the largest models. Later texts are kept as their pattern.
const MAX_OF_A_PATTERN: u16 = 128;
/// Texts with numbers may fill only half the table. The rest is for patterns, and for texts without numbers.
const MAX_NUMBERED_TEXTS: usize = 1 << 13;
const MAX_TEXTS: usize = 1 << 14;
/// Stands for every new text once the table is full.
const OTHERS: &str = "(other names)";
/// So many hex digits in a row are an address, a hash or a UUID, and no word.
const MIN_ID_LENGTH: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TextId(NonZeroU16);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Entry {
    /// The text's pattern. A text without numbers is its own.
    pattern: TextId,
    /// How many other texts it is the pattern of.
    members: u16,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Texts(IndexMap<Box<str>, Entry, RandomState>);

/// As much of a text as is kept.
pub(super) fn cut(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME_BYTES)])
}

/// `text` with a `#` for each number.
pub(crate) fn pattern_of(text: &str) -> String {
    let mut pattern = Vec::with_capacity(text.len());
    let is_in_id = |byte: &u8| byte.is_ascii_hexdigit() || *byte == b'-';
    for run in text.as_bytes().chunk_by(|first, second| is_in_id(first) == is_in_id(second)) {
        if run.len() >= MIN_ID_LENGTH && run.iter().any(u8::is_ascii_digit) {
            pattern.push(b'#');
        } else {
            let once = run.iter().dedup_by(|first, second| first.is_ascii_digit() && second.is_ascii_digit());
            pattern.extend(once.map(|&byte| if byte.is_ascii_digit() { b'#' } else { byte }));
        }
    }
    String::from_utf8_lossy(&pattern).into()
}

impl TextId {
    fn of(index: usize) -> Self {
        Self(NonZeroU16::MIN.saturating_add(index as u16))
    }

    fn index(self) -> usize {
        usize::from(self.0.get()) - 1
    }
}

impl Texts {
    fn id(&self, text: &str) -> Option<TextId> {
        self.0.get_index_of(text).map(TextId::of)
    }

    /// What [`Self::add`] would return, if it would change nothing.
    pub(super) fn find(&self, text: &str) -> Option<TextId> {
        self.id(text).or_else(|| match self.id(&pattern_of(text)) {
            Some(pattern) => (self.is_in_series(pattern) && !self.has_room_under(pattern)).then_some(pattern),
            None => self.id(OTHERS).filter(|_| self.is_full()),
        })
    }

    /// Returns the id of a new text, or of what stands for it.
    pub(super) fn add(&mut self, text: &str) -> TextId {
        let spelt = pattern_of(text);
        let pattern = match self.id(&spelt) {
            Some(known) => known,
            None if self.is_full() => return self.insert(OTHERS, None),
            None => self.insert(&spelt, None),
        };
        if spelt == text {
            return pattern;
        }
        let has_room = self.has_room_under(pattern);
        let members = &mut self.0[pattern.index()].members;
        *members = if has_room { *members + 1 } else { (FEW + 1).max(*members) };
        if has_room { self.insert(text, Some(pattern)) } else { pattern }
    }

    fn insert(&mut self, text: &str, pattern: Option<TextId>) -> TextId {
        let id = TextId::of(self.0.len());
        self.0.insert(text.into(), Entry { pattern: pattern.unwrap_or(id), members: 0 });
        id
    }

    fn has_room_under(&self, pattern: TextId) -> bool {
        self.0[pattern.index()].members < MAX_OF_A_PATTERN && self.0.len() < MAX_NUMBERED_TEXTS
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= MAX_TEXTS
    }

    pub fn text(&self, id: TextId) -> &str {
        self.0.get_index(id.index()).map_or("", |(text, _)| text)
    }

    pub fn pattern(&self, id: TextId) -> TextId {
        self.0[id.index()].pattern
    }

    /// Whether it stands for other texts.
    pub fn is_pattern(&self, id: TextId) -> bool {
        self.0[id.index()].members > 0
    }

    /// Whether the text belongs to a series, or is the pattern of one.
    pub fn is_in_series(&self, id: TextId) -> bool {
        self.0[self.pattern(id).index()].members > FEW
    }

    /// The pattern of a text of a series, and any other text itself.
    pub fn folded(&self, id: TextId) -> TextId {
        if self.is_in_series(id) { self.pattern(id) } else { id }
    }
}

#[test]
fn numbers_and_ids_are_left_out_of_a_pattern() {
    for (text, pattern) in [
        ("layers.12.fc1", "layers.#.fc#"),
        ("größe 2.5", "größe #.#"),
        ("request 3f2a9c1e-77ab-4c0d-beef-0123456789ab", "request #"),
        ("embedded-1", "embedded-#"),
    ] {
        assert_eq!(pattern_of(text), pattern);
    }
}
