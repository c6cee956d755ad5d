//! Reads one stream's entries back, in their order.

use super::{Entry, Place, Store, frame};
use anyhow::Result;
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::Arc;

pub struct Cursor {
    store: Arc<Store>,
    stream_id: String,
    /// The next entry is the first one beyond this.
    after: Place,
    /// The log file of `after`, and the offsets of the stream's known entries in it that have not been read yet.
    ahead: Option<(File, VecDeque<u64>)>,
}

impl Cursor {
    pub fn new(store: &Arc<Store>, stream_id: &str, after: Place) -> Self {
        Self { store: store.clone(), stream_id: stream_id.into(), after, ahead: None }
    }

    /// The next entry, if it is not beyond `until`. What is damaged or gone is passed over: a ledger shows the gap.
    pub fn next(&mut self, until: Place) -> Result<Option<(Place, Entry)>> {
        while self.after < until {
            if self.ahead.as_ref().is_none_or(|(_, offsets)| offsets.is_empty()) {
                self.ahead = self.look_ahead()?;
            }
            match self.ahead.as_mut().and_then(|(file, offsets)| Some((file, *offsets.front()?, offsets))) {
                Some((file, offset, offsets)) if (Place { offset, ..self.after }) <= until => {
                    self.after.offset = offset;
                    offsets.pop_front();
                    match frame::read_at::<Entry>(file, offset) {
                        Some((entry, _)) if entry.stream_id == self.stream_id => return Ok(Some((self.after, entry))),
                        _ => tracing::warn!(
                            "{} is damaged at byte {offset}",
                            self.store.log_file_path(self.after.log_file).display()
                        ),
                    }
                }
                None if self.after.log_file < until.log_file => {
                    let next = self.store.log_file_numbers()?.into_iter().find(|&number| number > self.after.log_file);
                    self.after = Place { log_file: next.unwrap_or(u64::MAX).min(until.log_file), offset: 0 };
                }
                _ => break,
            }
        }
        Ok(None)
    }

    fn look_ahead(&self) -> Result<Option<(File, VecDeque<u64>)>> {
        let file = match File::open(self.store.log_file_path(self.after.log_file)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let offsets = self.store.offsets(self.after.log_file, file.metadata()?.len(), &self.stream_id)?;
        let ahead = offsets.into_iter().map(u64::from).filter(|&offset| offset > self.after.offset);
        Ok(Some((file, ahead.collect())))
    }
}
