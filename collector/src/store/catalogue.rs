//! Where each stream's entries lie in the segments. All use of sled is here.
//!
//! It holds nothing that the segments do not, so it is never synced, and a damaged one is replaced.

use anyhow::{Context, Result};
use std::path::Path;

const CACHE_BYTES: u64 = 2 << 20;
const FLUSH_MILLIS: u64 = 10_000;

#[derive(Clone, Copy)]
pub struct Place {
    pub segment: u64,
    pub offset: u64,
}

pub struct Catalogue {
    index: sled::Db,
    _scratch: Option<tempfile::TempDir>,
}

impl Catalogue {
    pub fn open(directory: &Path) -> Result<Self> {
        let index = config(directory).open().or_else(|error| {
            tracing::warn!("rebuilding the catalogue, which could not be opened: {error}");
            std::fs::remove_dir_all(directory)?;
            config(directory).open()
        })?;
        Ok(Self { index, _scratch: None })
    }

    /// For a reader, who may have no write access to the recording.
    pub fn temporary() -> Result<Self> {
        let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
        Ok(Self { index: config(scratch.path()).temporary(true).open()?, _scratch: Some(scratch) })
    }

    pub fn insert(&self, stream_id: &str, ordinal: u64, place: Place) -> Result<()> {
        let value = [place.segment, place.offset].map(u64::to_be_bytes);
        self.index.insert(key(stream_id, ordinal), value.as_flattened())?;
        Ok(())
    }

    pub fn get(&self, stream_id: &str, ordinal: u64) -> Result<Place> {
        let value = self.index.get(key(stream_id, ordinal))?.unwrap_or_default();
        let &[segment, offset] = value.as_chunks().0 else {
            anyhow::bail!("the catalogue lacks an entry; restart the collector to rebuild it")
        };
        Ok(Place { segment: u64::from_be_bytes(segment), offset: u64::from_be_bytes(offset) })
    }
}

fn config(directory: &Path) -> sled::Config {
    sled::Config::new().path(directory).cache_capacity(CACHE_BYTES).flush_every_ms(Some(FLUSH_MILLIS))
}

fn key(stream_id: &str, ordinal: u64) -> Vec<u8> {
    [stream_id.as_bytes(), &ordinal.to_be_bytes()].concat()
}
