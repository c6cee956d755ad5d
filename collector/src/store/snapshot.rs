//! Files that are replaced whole: a header, a small head that can be read alone, and a body.
//!
//! The body is MessagePack with its fields' names, so it does not depend on the order or the layout of a struct.

use super::frame::{self, Format};
use anyhow::{Context, Result};
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom};
use std::path::Path;

const FORMAT: &Format = &Format { magic: *b"syclscopesnp", version: 2 };

pub fn encode(head: &impl Message, body: &impl Serialize) -> Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new([frame::header(FORMAT), frame::encode(head)?].concat(), frame::ZSTD_LEVEL)?;
    encoder.include_checksum(true)?;
    let mut writer = BufWriter::with_capacity(1 << 16, encoder);
    rmp_serde::encode::write_named(&mut writer, body)?;
    Ok(writer.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?)
}

pub struct Snapshot<'a, H> {
    pub head: H,
    pub version: u32,
    path: &'a Path,
    /// At the start of the body.
    file: File,
}

impl<'a, H: Message + Default> Snapshot<'a, H> {
    /// `None` if the file is missing or damaged, since callers can fall back on the log. A newer format is an error.
    pub fn open(path: &'a Path) -> Result<Option<Self>> {
        let named = || path.display().to_string();
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.with_context(named)?,
        };
        let mut header = [0; frame::HEADER_BYTES];
        let version = file
            .read_exact(&mut header)
            .map_or(Ok(None), |()| frame::version_in(&header, FORMAT))
            .with_context(named)?;
        let Some((version, (head, length))) = version.zip(frame::read_at(&file, frame::HEADER_BYTES as u64)) else {
            return Ok(damaged(path));
        };
        file.seek(SeekFrom::Current(length as i64))?;
        Ok(Some(Self { head, version, path, file }))
    }

    /// `None` if it is damaged.
    pub fn body<B: DeserializeOwned>(&self) -> Option<B> {
        let read = || {
            let mut reader = BufReader::with_capacity(1 << 16, zstd::Decoder::new(&self.file).ok()?);
            let body = rmp_serde::from_read(&mut reader).ok()?;
            // Read to the end, so that zstd verifies its checksum.
            (reader.read(&mut [0]).ok()? == 0).then_some(body)
        };
        read().or_else(|| damaged(self.path))
    }
}

fn damaged<T>(path: &Path) -> Option<T> {
    tracing::warn!("{} is damaged, so it is rebuilt from the events that are still stored", path.display());
    None
}
