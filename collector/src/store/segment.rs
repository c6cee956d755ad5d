//! Segment files: the data of a recording. `docs/formats.md` gives the layout.
//!
//! A segment is only ever appended to, by the process that made it. So damage stays where it
//! happened, and a reader finds the next frame by its marker.

use anyhow::{Context, Result, ensure};
use prost::Message;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use syclscope_proto::FORMAT_VERSION;
use syclscope_proto::v1::Identity;

const MAGIC: &[u8; 12] = b"syclscopeseg";
pub const HEADER_BYTES: usize = MAGIC.len() + 4;
const FRAME_MARKER: [u8; 4] = [0xf5, 0x5c, 0x0f, 0xe1];
/// The marker, the length and the checksum.
const FRAME_HEADER_BYTES: usize = 12;
/// Well above the largest request that ingest takes.
const MAX_ENTRY_BYTES: usize = 16 << 20;
const ZSTD_LEVEL: i32 = 1;

/// One step of one stream.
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
    /// 0 when the records are the collector's notes, or repeated definitions.
    #[prost(uint64, tag = "4")]
    pub count: u64,
    #[prost(bytes = "vec", tag = "5")]
    pub packed: Vec<u8>,
}

impl Entry {
    pub fn to_frame(&self) -> io::Result<Vec<u8>> {
        let body = zstd::bulk::compress(&self.encode_to_vec(), ZSTD_LEVEL)?;
        let header = [FRAME_MARKER, (body.len() as u32).to_le_bytes(), crc32fast::hash(&body).to_le_bytes()];
        Ok([header.as_flattened(), &body].concat())
    }

    /// The entry whose frame starts `bytes`, and the frame's length.
    fn from_frame(bytes: &[u8]) -> Option<(Self, usize)> {
        let (length, checksum) = frame_header(bytes)?;
        let body = bytes.get(FRAME_HEADER_BYTES..length).filter(|body| crc32fast::hash(body) == checksum)?;
        let size = zstd::zstd_safe::get_frame_content_size(body).ok()?? as usize;
        let entry = zstd::bulk::decompress(body, size.min(MAX_ENTRY_BYTES)).ok()?;
        Some((Self::decode(&entry[..]).ok()?, length))
    }
}

/// The frame's length and its body's checksum.
fn frame_header(bytes: &[u8]) -> Option<(usize, u32)> {
    let &[FRAME_MARKER, length, checksum, ..] = bytes.as_chunks().0 else { return None };
    let length = u32::from_le_bytes(length) as usize;
    (length <= MAX_ENTRY_BYTES).then_some((FRAME_HEADER_BYTES + length, u32::from_le_bytes(checksum)))
}

pub fn create(path: &Path) -> io::Result<File> {
    let mut file = File::options().append(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat())?;
    Ok(file)
}

pub fn read_entry(path: &Path, offset: u64) -> Result<Entry> {
    let file = File::open(path)?;
    let mut frame = vec![0; FRAME_HEADER_BYTES];
    file.read_exact_at(&mut frame, offset)?;
    frame.resize(frame_header(&frame).map_or(0, |(length, _)| length), 0);
    file.read_exact_at(&mut frame, offset)?;
    let (entry, _) =
        Entry::from_frame(&frame).with_context(|| format!("{} is damaged at byte {offset}", path.display()))?;
    Ok(entry)
}

/// Visits every intact entry with its offset, and returns how many bytes were not intact.
pub fn scan(segment: &[u8], mut visit: impl FnMut(u64, Entry) -> Result<()>) -> Result<usize> {
    let mut offset = 0;
    if let Some(version) = segment.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk) {
        let version = u32::from_le_bytes(*version);
        ensure!(
            version <= FORMAT_VERSION,
            "it has format {version}, and this syclscope reads up to format {FORMAT_VERSION}; upgrade syclscope"
        );
        offset = HEADER_BYTES;
    }
    let mut damaged = 0;
    while offset < segment.len() {
        match Entry::from_frame(&segment[offset..]) {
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
