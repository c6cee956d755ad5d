//! Rows that may have to be sent: a file of JSON lines for each batch and table.

use crate::{Batch, Destination, Receipt};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use syclscope_private_files as files;
use tokio::task::block_in_place;

/// By default Linux begins to write data to the disk within 35 seconds.
const WRITE_BACK: Duration = Duration::from_secs(90);

pub struct Outbox<D> {
    pub destination: D,
    /// The folder of the rows that have not been acknowledged.
    unsent: PathBuf,
    /// The folder of the rows that got [`Receipt::Unsynced`]. A file's modification time is that of its receipt.
    unsynced: PathBuf,
    max_bytes: u64,
}

struct Entry {
    path: PathBuf,
    bytes: u64,
    modified: SystemTime,
}

impl<D: Destination> Outbox<D> {
    pub fn open(destination: D, directory: &Path, max_bytes: u64) -> Result<Self> {
        let (unsent, unsynced) = (directory.join("outbox"), directory.join("unsynced"));
        for folder in [&unsent, &unsynced] {
            files::make_private(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        }
        Ok(Self { destination, unsent, unsynced, max_bytes })
    }

    /// Files are named by the rows' `version` and the batch's `number` within it, so none is ever overwritten.
    pub fn store(&self, batch: Batch, version: u64, number: u64) -> Result<()> {
        for (table, rows) in batch.into_tables() {
            let path = self.unsent.join(format!("{version:020}-{number:010}.{table}"));
            block_in_place(|| files::replace(&path, &rows, true))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// Fails if it is full and cannot be emptied.
    pub async fn make_room(&self) -> Result<()> {
        let (unsent, unsynced) = (list(&self.unsent)?, list(&self.unsynced)?);
        let mut bytes: u64 = unsent.iter().chain(&unsynced).map(|entry| entry.bytes).sum();
        // Unsynced rows have very likely arrived, so they are dropped first.
        for entry in unsynced {
            if bytes > self.max_bytes {
                block_in_place(|| fs::remove_file(&entry.path)).context("cannot remove sent rows")?;
                bytes -= entry.bytes;
            }
        }
        if bytes > self.max_bytes {
            self.send().await.context("the backlog is full, so nothing more is read")?;
        }
        Ok(())
    }

    pub async fn send(&self) -> Result<()> {
        self.send_files(list(&self.unsent)?, true).await?;
        // Unsynced rows are sent a second time, in case the destination lost power before it wrote them. If it did, this
        // fails until it is back.
        let mut due = list(&self.unsynced)?;
        due.retain(|entry| !entry.modified.elapsed().is_ok_and(|age| age < WRITE_BACK));
        self.send_files(due, false).await
    }

    async fn send_files(&self, entries: Vec<Entry>, is_first_time: bool) -> Result<()> {
        for &table in D::TABLES {
            let paths = entries.iter().map(|entry| &entry.path);
            let paths = Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|name| name == table)));
            let mut paths = paths.into_iter().peekable();
            while paths.peek().is_some() {
                let (mut rows, mut joined) = (Vec::new(), Vec::new());
                while let Some(path) = paths.next_if(|_| rows.len() < D::BATCH_BYTES) {
                    block_in_place(|| File::open(path)?.read_to_end(&mut rows))
                        .with_context(|| format!("cannot read {}", path.display()))?;
                    joined.push(path);
                }
                let is_kept = self.destination.send(table, rows).await? == Receipt::Unsynced && is_first_time;
                let put_away = |path: &&PathBuf| if is_kept { self.keep(path) } else { fs::remove_file(path) };
                block_in_place(|| joined.iter().try_for_each(put_away)).context("cannot remove sent rows")?;
            }
        }
        Ok(())
    }

    fn keep(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.set_modified(SystemTime::now())?;
        fs::rename(path, self.unsynced.join(path.file_name().unwrap_or_default()))
    }
}

/// Oldest first.
fn list(folder: &Path) -> Result<Vec<Entry>> {
    let entry = |file: io::Result<fs::DirEntry>| {
        let (path, status) = file.and_then(|file| Ok((file.path(), file.metadata()?)))?;
        Ok(Entry { path, bytes: status.len(), modified: status.modified()? })
    };
    let mut entries = block_in_place(|| fs::read_dir(folder)?.map(entry).collect::<io::Result<Vec<_>>>())
        .with_context(|| format!("cannot list {}", folder.display()))?;
    entries.sort_by(|first, second| first.path.cmp(&second.path));
    Ok(entries)
}
