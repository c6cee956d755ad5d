//! Rows that ClickHouse has yet to acknowledge: a file of JSON lines for each batch and table.

use crate::{Batch, Client, Table};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use syclscope_private_files as files;
use tokio::task::block_in_place;

/// After an outage, files are joined into inserts of about this size.
const INSERT_BYTES: usize = 8 << 20;

pub struct Outbox {
    directory: PathBuf,
    max_bytes: u64,
    batches: u64,
}

impl Outbox {
    pub fn open(directory: PathBuf, max_bytes: u64) -> Result<Self> {
        files::make_private(&directory).with_context(|| format!("cannot make {}", directory.display()))?;
        Ok(Self { directory, max_bytes, batches: 0 })
    }

    /// `version` is the rows' own. No earlier collector has used it, so no file is overwritten.
    pub fn store(&mut self, batch: Batch, version: u64) -> Result<()> {
        self.batches += 1;
        for (table, rows) in batch.into_tables() {
            let path = self.directory.join(format!("{version:020}-{:010}.{}", self.batches, table.name()));
            block_in_place(|| files::replace(&path, &rows, true))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// Fails if it is full and cannot be emptied.
    pub async fn make_room(&self, client: &Client) -> Result<()> {
        let bytes: u64 = self.list()?.iter().map(|(_, bytes)| bytes).sum();
        if bytes > self.max_bytes {
            self.send(client).await.context("the backlog is full, so no samples are taken")?;
        }
        Ok(())
    }

    pub async fn send(&self, client: &Client) -> Result<()> {
        let files = self.list()?;
        for table in Table::ALL {
            let paths = files.iter().map(|(path, _)| path);
            let paths = Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|name| name == table.name())));
            let mut paths = paths.into_iter().peekable();
            while paths.peek().is_some() {
                let (mut rows, mut joined) = (Vec::new(), Vec::new());
                while let Some(path) = paths.next_if(|_| rows.len() < INSERT_BYTES) {
                    block_in_place(|| File::open(path)?.read_to_end(&mut rows))
                        .with_context(|| format!("cannot read {}", path.display()))?;
                    joined.push(path);
                }
                client.insert(table, rows).await?;
                block_in_place(|| joined.iter().try_for_each(fs::remove_file)).context("cannot remove sent rows")?;
            }
        }
        Ok(())
    }

    /// Each file and its size, oldest first.
    fn list(&self) -> Result<Vec<(PathBuf, u64)>> {
        let sized =
            |entry: io::Result<fs::DirEntry>| entry.and_then(|entry| Ok((entry.path(), entry.metadata()?.len())));
        let mut files = block_in_place(|| fs::read_dir(&self.directory)?.map(sized).collect::<io::Result<Vec<_>>>())
            .with_context(|| format!("cannot list {}", self.directory.display()))?;
        files.sort();
        Ok(files)
    }
}
