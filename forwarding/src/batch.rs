//! Rows on their way to the outbox.

use serde::Serialize;
use std::collections::BTreeMap;

/// JSON lines for each table.
#[derive(Default)]
pub struct Batch(BTreeMap<&'static str, Vec<u8>>);

impl Batch {
    pub fn add(&mut self, table: &'static str, row: &impl Serialize) {
        let rows = self.0.entry(table).or_default();
        serde_json::to_writer(&mut *rows, row).expect("rows are plain structures");
        rows.push(b'\n');
    }

    pub fn bytes(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// The tables that have rows.
    pub fn into_tables(self) -> BTreeMap<&'static str, Vec<u8>> {
        self.0
    }
}
