//! The short form of a stack in the journal. It is about a third of the size that a batch uses, so that a burst of new
//! stacks fits.
//!
//! Each frame is a varint. An even value holds the zigzag distance from the previous frame, in the same module. An odd
//! value holds a new module's id, and a second varint holds the offset. No stack refers to an earlier one, since a
//! reader may start at any record.

use integer_encoding::VarInt;
use syclscope_proto::event::{Fact, MAX_BYTES, MAX_WORDS, Stack};
use syclscope_proto::frame::Frame;

const OFFSET_BITS: u32 = Frame::MAX_OFFSET.count_ones();

/// A [`Stack`] whose bytes are from [`shorten`]. The reader turns it into a plain [`Stack`] for the batch.
#[derive(Clone, Copy)]
pub struct ShortStack(pub Stack);

impl Fact for ShortStack {
    const KIND: u8 = 15;

    fn words(self, time: u64, thread: u32) -> [u64; MAX_WORDS] {
        self.0.words(time, thread)
    }
}

/// Encodes a stack's frames, given as one word each, in the short form.
pub fn shorten(words: impl ExactSizeIterator<Item = u64>) -> Vec<u8> {
    let mut short = Vec::with_capacity(4 * words.len());
    let mut put = |number: u64| {
        let mut room = [0; 10];
        let length = number.encode_var(&mut room);
        short.extend_from_slice(&room[..length]);
    };
    let mut previous = 0;
    for word in words {
        if word >> OFFSET_BITS == previous >> OFFSET_BITS {
            let distance = word.wrapping_sub(previous) as i64;
            put(((distance << 1 ^ distance >> 63) as u64) << 1);
        } else {
            put(word >> OFFSET_BITS << 1 | 1);
            put(word & Frame::MAX_OFFSET);
        }
        previous = word;
    }
    short
}

/// Decodes `short`, and appends the frames' words as a [`Stack`] has them. Damaged input cannot cause a panic.
pub fn expand(mut short: &[u8], frames: &mut Vec<u8>) {
    let mut take = || {
        let (number, length) = u64::decode_var(short)?;
        short = &short[length..];
        Some(number)
    };
    let mut word = 0u64;
    while let Some(number) = take().filter(|_| frames.len() + size_of::<u64>() <= MAX_BYTES) {
        let value = number >> 1;
        word = match number & 1 {
            0 => word.wrapping_add(value >> 1 ^ (value & 1).wrapping_neg()),
            _ => value << OFFSET_BITS | take().unwrap_or(0),
        };
        frames.extend(word.to_le_bytes());
    }
}
