//! How far forwarding has got. All that comes before it is in the outbox or in ClickHouse.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;
use syclscope_private_files as files;
use syclscope_proto::v1::Process;

const FILE: &str = "position.json";
/// Of this file, and of the outbox beside it.
const FORMAT: u32 = 1;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Position {
    pub format: u32,
    /// Lists the processes that have yet to be looked at.
    pub token: String,
    /// No row has had a higher one.
    pub version: u64,
    /// The processes that were last forwarded as running.
    pub running: BTreeSet<String>,
    pub doubts: BTreeMap<String, Doubt>,
}

/// A process to look at again: it could not be read, or it may only have fallen silent.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Doubt {
    pub cycles: u32,
    pub sent: Option<Ending>,
}

/// What changes when a process that seemed to have ended speaks again.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub struct Ending {
    events: u64,
    end: i32,
    incomplete: bool,
}

impl Ending {
    pub fn of(&Process { events, end, incomplete, .. }: &Process) -> Self {
        Self { events, end, incomplete }
    }
}

impl Position {
    pub fn load(directory: &Path) -> Result<Self> {
        let path = directory.join(FILE);
        let text = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self { format: FORMAT, ..Self::default() }),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let position: Self = serde_json::from_slice(&text)
            .with_context(|| format!("{} is damaged; remove it to send all again", path.display()))?;
        let format = position.format;
        ensure!(format == FORMAT, "{} has format {format}, and this release reads {FORMAT}", path.display());
        Ok(position)
    }

    pub fn save(&self, directory: &Path) -> Result<()> {
        let path = directory.join(FILE);
        files::replace(&path, &serde_json::to_vec(self)?, true)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
