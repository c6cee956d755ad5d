//! Gathers the addresses and handles among a kernel's arguments, and records its launch.

use super::{KnownMemory, MAX_WORDS, Word};
use crate::recorder::Recorder;
use smallvec::SmallVec;
use syclscope_proto::event::Launch;
use syclscope_proto::work::{Operands, PARTLY_READ, SMALL_ARGUMENT_BYTES};

const WORD: usize = size_of::<Word>();

/// The lists of [`Operands`], in their order.
#[derive(Clone, Copy)]
pub enum List {
    Events,
    Pointers,
    Handles,
    LikelyPointers,
    PossiblePointers,
}

#[derive(Default)]
pub struct Arguments {
    /// The lists, end to end. For nearly every kernel they fit without a heap allocation.
    words: SmallVec<[Word; 32]>,
    lengths: [usize; 5],
    is_partial: bool,
}

impl Arguments {
    pub const fn new() -> Self {
        Self { words: SmallVec::new_const(), lengths: [0; 5], is_partial: false }
    }

    /// Empties the lists and frees their heap memory.
    #[inline]
    pub fn clear(&mut self) {
        self.words.clear();
        self.words.shrink_to_fit();
        (self.lengths, self.is_partial) = ([0; 5], false);
    }

    #[inline(always)]
    pub fn push(&mut self, list: List, word: u64) {
        if self.words.len() == MAX_WORDS {
            self.is_partial = true;
        } else if word != 0 {
            self.lengths[list as usize] += 1;
            match self.lengths[list as usize + 1..].iter().sum::<usize>() {
                0 => self.words.push(word.to_le_bytes()),
                later => self.words.insert(self.words.len() - later, word.to_le_bytes()),
            }
        }
    }

    /// Adds the addresses in a by-value argument.
    #[inline]
    pub fn push_value(&mut self, known: &KnownMemory, value: &[u8]) {
        Self::find_addresses(known, value, |list, address| self.push(list, address));
    }

    #[inline]
    pub fn find_addresses(known: &KnownMemory, value: &[u8], mut found: impl FnMut(List, u64)) {
        let is_small = value.len() <= SMALL_ARGUMENT_BYTES;
        // A packed struct can have a pointer at any offset. If the size is a whole number of words, such tight packing
        // is unlikely, so only every fourth offset is tried.
        let step = if value.len().is_multiple_of(WORD) { WORD / 2 } else { 1 };
        let mut offset = 0;
        while let Some(word) = value.get(offset..).and_then(<[u8]>::first_chunk).copied().map(u64::from_le_bytes) {
            if known.contains(word) {
                let is_aligned = offset.is_multiple_of(WORD);
                found(if is_small && is_aligned { List::LikelyPointers } else { List::PossiblePointers }, word);
                offset += if is_aligned { WORD } else { step };
            } else {
                offset += step;
            }
        }
    }

    /// Records `launch` with these arguments and the `events` that it waits for, and fills in its `counts`.
    #[inline(always)]
    pub fn record(&mut self, recorder: &Recorder, launch: Launch, events: &[Word]) {
        events.iter().for_each(|&event| self.push(List::Events, u64::from_le_bytes(event)));
        let [lengths @ .., _] = self.lengths;
        let flags = launch.flags | if self.is_partial { PARTLY_READ } else { 0 };
        let launch = Launch { counts: Operands::counts(lengths), flags, ..launch };
        super::submissions::record(recorder, launch.origin, launch, &self.words);
    }
}

#[test]
fn only_addresses_are_kept_and_only_aligned_words_of_small_arguments_are_likely() {
    let (first, second, elsewhere) = (0x7f00_1000_0000u64, 0x7f00_1000_0fff, 0x7f00_1000_1000u64);
    let known = KnownMemory::of(std::iter::once(first..elsewhere));
    let mut arguments = Arguments::new();
    let [aligned, packed, data] = [first, second, 1.5f64.to_bits()].map(u64::to_le_bytes);
    arguments.push_value(&known, &[&data[..], &[1], &packed].concat());
    arguments.push_value(&known, [data, elsewhere.to_le_bytes(), aligned].as_flattened());
    arguments.push_value(&known, &[[data; 8].as_flattened(), &aligned].concat());
    arguments.push(List::Pointers, 0);
    arguments.push(List::Pointers, elsewhere);
    assert_eq!(arguments.lengths, [0, 1, 0, 1, 2]);
    assert_eq!(arguments.words[..], [elsewhere, first, second, first].map(u64::to_le_bytes));
}
