//! The packed form in which records are sent and stored. `docs/formats.md` gives the layout.
//!
//! Each word is stored as its difference from the same word of the previous record of that kind,
//! and not at all when it is the same. A batch stands alone: it starts from all zeros.

use crate::event::{Fact, KIND_LIMIT, MAX_BYTES, MAX_WORDS, Record};
use integer_encoding::VarInt;

const HAS_BYTES: u8 = KIND_LIMIT;
/// The first two words, the time and the thread, are relative to the previous record of any kind.
const SHARED_WORDS: usize = 2;
/// Nearly every record packs into this many bytes.
const SHORT_HEAD: usize = 32;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the batch is malformed")]
pub struct Malformed;

/// What the next record's words are measured from.
struct Previous {
    by_kind: Box<[[u64; MAX_WORDS]]>,
    last_kind: usize,
}

impl Default for Previous {
    fn default() -> Self {
        Self { by_kind: vec![[0; MAX_WORDS]; KIND_LIMIT.into()].into(), last_kind: 0 }
    }
}

impl Previous {
    #[inline]
    fn of(&mut self, kind: u8) -> &mut [u64; MAX_WORDS] {
        let kind = usize::from(kind);
        for word in 0..SHARED_WORDS {
            self.by_kind[kind][word] = self.by_kind[self.last_kind][word];
        }
        self.last_kind = kind;
        &mut self.by_kind[kind]
    }
}

#[derive(Default)]
pub struct Packer {
    previous: Previous,
    head: Head,
    packed: Vec<u8>,
}

impl Packer {
    #[inline]
    pub fn push(&mut self, record: Record) {
        let previous = self.previous.of(record.kind);
        let mut changed =
            (0..MAX_WORDS).fold(0, |mask, word| mask | u64::from(record.words[word] != previous[word]) << word);
        // Build the head in a separate buffer, since growing the vector a byte at a time would be most of the cost.
        let head = &mut self.head;
        head.length = 1;
        head.bytes[0] = record.kind | if record.bytes.is_empty() { 0 } else { HAS_BYTES };
        head.put(changed);
        while let Some(word) = take_lowest_bit(&mut changed) {
            let difference = record.words[word].wrapping_sub(previous[word]) as i64;
            head.put((difference << 1 ^ difference >> 63) as u64);
            previous[word] = record.words[word];
        }
        if !record.bytes.is_empty() {
            head.put(record.bytes.len() as u64);
        }
        // Copy a fixed size and then truncate, which avoids a call to `memcpy`.
        let end = self.packed.len() + usize::from(head.length);
        self.packed.extend_from_slice(&head.bytes[..SHORT_HEAD]);
        self.packed.truncate(end);
        if usize::from(head.length) > SHORT_HEAD || !record.bytes.is_empty() {
            self.packed.extend(head.bytes.iter().take(head.length.into()).skip(SHORT_HEAD));
            self.packed.extend_from_slice(record.bytes);
        }
    }

    pub fn push_fact<F: Fact>(&mut self, time: u64, thread: u32, fact: F, bytes: &[u8]) {
        self.push(Record { kind: F::KIND, words: &fact.words(time, thread), bytes });
    }

    pub fn packed(&self) -> &[u8] {
        &self.packed
    }

    pub fn finish(self) -> Vec<u8> {
        self.packed
    }
}

/// Hands each record to `visit`, up to the first fault.
#[inline]
pub fn unpack(mut packed: &[u8], mut visit: impl FnMut(Record)) -> Result<(), Malformed> {
    let mut previous = Previous::default();
    while let Some(&first) = packed.split_off_first() {
        let kind = first & !HAS_BYTES;
        let words = previous.of(kind);
        let mut changed = get(&mut packed)?;
        while let Some(word) = take_lowest_bit(&mut changed) {
            let zigzag = get(&mut packed)?;
            let word = words.get_mut(word).ok_or(Malformed)?;
            *word = word.wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg());
        }
        let length = if first == kind { 0 } else { get(&mut packed)? as usize };
        let bytes = packed.split_off(..length).filter(|_| length <= MAX_BYTES).ok_or(Malformed)?;
        visit(Record { kind, words, bytes });
    }
    Ok(())
}

#[inline]
fn take_lowest_bit(mask: &mut u64) -> Option<usize> {
    let bit = (*mask != 0).then(|| mask.trailing_zeros() as usize)?;
    *mask &= *mask - 1;
    Some(bit)
}

/// The encoded part of a record before its bytes: the kind, and at most 18 varints.
struct Head {
    bytes: [u8; 256],
    length: u8,
}

impl Default for Head {
    fn default() -> Self {
        Self { bytes: [0; 256], length: 0 }
    }
}

impl Head {
    #[inline]
    fn put(&mut self, number: u64) {
        let rest = &mut self.bytes[self.length.into()..];
        if number < 0x80 {
            rest[0] = number as u8;
            self.length += 1;
        } else if number < 1 << 56 {
            let length = number.ilog2() / 7 + 1;
            let continued = 0x8080_8080_8080_8080 >> (8 * (9 - length));
            rest[..8].copy_from_slice(&(split_into_groups(number) | continued).to_le_bytes());
            self.length += length as u8;
        } else {
            self.length += number.encode_var(rest) as u8;
        }
    }
}

#[inline(always)]
fn get(packed: &mut &[u8]) -> Result<u64, Malformed> {
    // Most numbers take one byte.
    if let [small @ ..0x80, rest @ ..] = *packed {
        *packed = rest;
        return Ok((*small).into());
    }
    // A number of up to 8 bytes is read with no branch on its length, which is hard to predict.
    if let Some(word) = packed.first_chunk().map(|&bytes| u64::from_le_bytes(bytes))
        && let last_bytes @ 1.. = !word & 0x8080_8080_8080_8080
    {
        *packed = &packed[last_bytes.trailing_zeros() as usize / 8 + 1..];
        return Ok(join_groups(word & (last_bytes ^ (last_bytes - 1))));
    }
    let (number, length) = u64::decode_var(packed).ok_or(Malformed)?;
    *packed = &packed[length..];
    Ok(number)
}

/// Joins the low 7 bits of each byte.
#[inline(always)]
fn join_groups(word: u64) -> u64 {
    let pairs = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
    let fours = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
    fours & 0x0fff_ffff | (fours & 0x0fff_ffff_0000_0000) >> 4
}

/// The inverse of [`join_groups`], for a number below 2^56.
#[inline(always)]
fn split_into_groups(number: u64) -> u64 {
    let fours = number & 0x0fff_ffff | number << 4 & 0x0fff_ffff_0000_0000;
    let pairs = fours & 0x0000_3fff_0000_3fff | fours << 2 & 0x3fff_0000_3fff_0000;
    pairs & 0x007f_007f_007f_007f | pairs << 1 & 0x7f00_7f00_7f00_7f00
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Free, Text};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn the_stored_bytes_do_not_change() {
        let mut packer = Packer::default();
        packer.push_fact(5, 7, Text { id: 1 }, b"hi");
        packer.push_fact(5, 7, Free { address: 64, ..Free::default() }, &[]);
        packer.push_fact(6, 7, Free { address: 63, ..Free::default() }, &[]);
        assert_eq!(packer.finish(), [0x81, 7, 10, 14, 2, 2, b'h', b'i', 21, 8, 0x80, 1, 21, 9, 2, 1]);
    }

    #[test]
    fn numbers_of_every_length_are_ordinary_varints() {
        for number in (0..64).flat_map(|shift| [1 << shift, u64::MAX >> shift, 0xb6d9_53a7_1c4e_82f5 >> shift]) {
            let mut head = Head::default();
            head.put(number);
            assert_eq!(head.bytes[..head.length.into()], number.encode_var_vec());
            let mut rest = &head.bytes[..];
            assert_eq!((get(&mut rest), 256 - rest.len()), (Ok(number), head.length.into()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn records_come_back_whole(records in prop::collection::vec((
            0..4u8,
            prop::array::uniform16(prop_oneof![0..3u64, (any::<u64>(), 0..64).prop_map(|(word, shift)| word >> shift)]),
            prop::collection::vec(any::<u8>(), 0..3),
        ), 0..40)) {
            let mut packer = Packer::default();
            for (kind, words, bytes) in &records {
                packer.push(Record { kind: *kind, words, bytes });
            }
            let mut unpacked = Vec::new();
            unpack(packer.packed(), |record| unpacked.push((record.kind, *record.words, record.bytes.to_vec()))).unwrap();
            prop_assert_eq!(unpacked, records);
        }

        #[test]
        fn noise_gives_no_more_records_than_it_has_room_for(noise in any::<Vec<u8>>()) {
            let mut count = 0;
            let _ = unpack(&noise, |_| count += 1);
            prop_assert!(count <= noise.len() / 2);
        }
    }
}
