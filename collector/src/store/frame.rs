//! What log files and snapshots share: a header that names the format, and checksummed frames.

use prost::Message;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use zstd::bulk::Compressor;

/// What a kind of file begins with.
pub struct Format {
    pub magic: [u8; 12],
    /// The version that is written, and the newest that can be read.
    pub version: u32,
}

pub const HEADER_BYTES: usize = 16;

const MARKER: [u8; 4] = [0xf5, 0x5c, 0x0f, 0xe1];
/// The marker, the length and the checksum.
const FRAME_HEADER_BYTES: usize = 12;
/// The largest body of a frame, compressed or not. It is well above the largest request that ingest accepts.
const MAX_BODY_BYTES: usize = 16 << 20;
pub const ZSTD_LEVEL: i32 = 1;

#[derive(Debug, thiserror::Error)]
#[error("it has format {0}, and this syclscope reads up to format {1}; upgrade syclscope")]
pub struct Newer(u32, u32);

pub fn header(format: &Format) -> Vec<u8> {
    [&format.magic[..], &format.version.to_le_bytes()].concat()
}

/// `None` unless `bytes` begin with the header.
pub fn version_in(bytes: &[u8], format: &Format) -> Result<Option<u32>, Newer> {
    match bytes.strip_prefix(&format.magic).and_then(<[u8]>::first_chunk).map(|&version| u32::from_le_bytes(version)) {
        Some(version) if version > format.version => Err(Newer(version, format.version)),
        version => Ok(version),
    }
}

pub fn encode(message: &impl Message) -> io::Result<Vec<u8>> {
    // Making a compressor takes longer than compressing a small entry, so the last one is kept.
    static SPARE: Mutex<Option<Compressor>> = Mutex::new(None);
    let spare = SPARE.lock().unwrap().take();
    let mut compressor = spare.map_or_else(|| Compressor::new(ZSTD_LEVEL), Ok)?;
    let body = compressor.compress(&message.encode_to_vec())?;
    *SPARE.lock().unwrap() = Some(compressor);
    let header = [MARKER, (body.len() as u32).to_le_bytes(), crc32fast::hash(&body).to_le_bytes()];
    Ok([header.as_flattened(), &body].concat())
}

/// The message whose frame starts `bytes`, and the frame's length.
pub fn decode<M: Message + Default>(bytes: &[u8]) -> Option<(M, usize)> {
    let (length, checksum) = length_and_checksum(bytes)?;
    let body = bytes.get(FRAME_HEADER_BYTES..length).filter(|body| crc32fast::hash(body) == checksum)?;
    let size = zstd::zstd_safe::get_frame_content_size(body).ok()?? as usize;
    let encoded = zstd::bulk::decompress(body, size.min(MAX_BODY_BYTES)).ok()?;
    Some((M::decode(&encoded[..]).ok()?, length))
}

pub fn read_at<M: Message + Default>(file: &File, offset: u64) -> Option<(M, usize)> {
    let mut frame = vec![0; FRAME_HEADER_BYTES];
    file.read_exact_at(&mut frame, offset).ok()?;
    frame.resize(length_and_checksum(&frame)?.0, 0);
    file.read_exact_at(&mut frame, offset).ok()?;
    decode(&frame)
}

fn length_and_checksum(bytes: &[u8]) -> Option<(usize, u32)> {
    let &[MARKER, length, checksum, ..] = bytes.as_chunks().0 else { return None };
    let length = u32::from_le_bytes(length) as usize;
    (length <= MAX_BODY_BYTES).then_some((FRAME_HEADER_BYTES + length, u32::from_le_bytes(checksum)))
}
