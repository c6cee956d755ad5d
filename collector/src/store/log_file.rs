//! Log files: the events of a recording. `docs/formats.md` gives the layout.
//!
//! A log file is only ever appended to, by the process that made it. So damage stays where it
//! happened, and a reader finds the next frame by its marker.

use super::frame::{self, Format};
use anyhow::Result;
use prost::Message;
use syclscope_ledger::Records;
use syclscope_proto::v1::Identity;

pub const FORMAT: &Format = &Format { magic: *b"syclscopeseg", version: syclscope_proto::FORMAT_VERSION };

/// One entry of the log: a stream's identity, or some of its records.
#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub stream_id: String,
    /// Set in a stream's first entry.
    #[prost(message, optional, tag = "2")]
    pub identity: Option<Identity>,
    /// How many of the program's records come before this entry.
    #[prost(uint64, tag = "3")]
    pub first_sequence: u64,
    /// How many of the program's records this entry holds. 0 for the collector's notes and for repeated definitions.
    #[prost(uint64, tag = "4")]
    pub count: u64,
    #[prost(bytes = "vec", tag = "5")]
    pub packed: Vec<u8>,
}

impl Entry {
    pub fn records(&self) -> Records<'_> {
        Records { first_sequence: self.first_sequence, count: self.count, packed: &self.packed }
    }
}

/// Whether `text` is 32 hex digits. The check is strict because a stream id is used as a file name.
pub fn is_stream_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Visits every intact entry from byte `from` on, with its offset, and returns how many bytes were not intact.
pub fn scan(log_file: &[u8], from: usize, mut visit: impl FnMut(u64, Entry) -> Result<()>) -> Result<usize> {
    let mut offset = if frame::version_in(log_file, FORMAT)?.is_some() { from.max(frame::HEADER_BYTES) } else { from };
    let mut damaged = 0;
    while offset < log_file.len() {
        match frame::decode::<Entry>(&log_file[offset..]).filter(|(entry, _)| is_stream_id(&entry.stream_id)) {
            Some((entry, length)) => {
                visit(offset as u64, entry)?;
                offset += length;
            }
            None => {
                damaged += 1;
                offset += 1;
            }
        }
    }
    Ok(damaged)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn damage_costs_only_the_entries_that_it_touches(
            payloads in prop::collection::vec(any::<Vec<u8>>(), 1..12),
            flips in prop::collection::vec((any::<Index>(), 1..=255u8), 0..3),
            cut in any::<Option<Index>>(),
        ) {
            let (mut log_file, mut written) = (frame::header(FORMAT), Vec::new());
            for packed in payloads {
                let (start, entry) = (log_file.len(), Entry { stream_id: "a".repeat(32), packed, ..Entry::default() });
                log_file.extend(frame::encode(&entry).unwrap());
                written.push((start..log_file.len(), entry));
            }
            let whole = log_file.clone();
            for (place, bits) in flips {
                log_file[frame::HEADER_BYTES + place.index(whole.len() - frame::HEADER_BYTES)] ^= bits;
            }
            log_file.truncate(cut.map_or(whole.len(), |cut| cut.index(whole.len())));

            let mut found = Vec::new();
            let damaged = scan(&log_file, 0, |_, entry| {
                found.push(entry);
                Ok(())
            });
            written.retain(|(bytes, _)| log_file.get(bytes.clone()) == whole.get(bytes.clone()));
            let intact: usize = written.iter().map(|(bytes, _)| bytes.len()).sum();
            prop_assert_eq!(found, written.into_iter().map(|(_, entry)| entry).collect::<Vec<_>>());
            prop_assert!(log_file.len() - intact - damaged.unwrap() <= frame::HEADER_BYTES);
        }
    }
}
