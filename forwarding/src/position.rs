//! How far forwarding has got. All that comes before it is in the outbox or at the destination.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use syclscope_private_files as files;
use syclscope_proto::v1::Process;
use tokio::task::block_in_place;

const FILE: &str = "position.json";
/// Of this file, and of the outbox beside it.
const FORMAT: u32 = 1;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Position<Memory: Default> {
    /// Lists the processes that have yet to be looked at.
    pub token: String,
    /// No row has had a higher one.
    pub version: u64,
    /// The processes that were last forwarded as running.
    pub running: BTreeSet<String>,
    pub doubts: BTreeMap<String, Doubt>,
    /// What the destination remembers of the processes above.
    pub memories: BTreeMap<String, Memory>,
}

/// The position as it is on disk.
pub struct StoredPosition<Memory: Default> {
    path: PathBuf,
    position: Option<Position<Memory>>,
}

#[derive(Deserialize, Serialize)]
struct Contents<P> {
    format: u32,
    #[serde(flatten)]
    position: P,
}

/// A process to look at again: it could not be read, or it may only have fallen silent.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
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

impl<Memory: Clone + Default + PartialEq + Serialize + DeserializeOwned> StoredPosition<Memory> {
    pub fn load(directory: &Path) -> Result<Self> {
        let path = directory.join(FILE);
        let text = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self { path, position: None }),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let Contents { format, position } = serde_json::from_slice(&text)
            .with_context(|| format!("{} is damaged; remove it to begin anew", path.display()))?;
        ensure!(format == FORMAT, "{} has format {format}, and this release reads {FORMAT}", path.display());
        Ok(Self { path, position: Some(position) })
    }

    pub fn is_new(&self) -> bool {
        self.position.is_none()
    }

    pub fn get(&self) -> Position<Memory> {
        self.position.clone().unwrap_or_default()
    }

    /// An idle node writes nothing.
    pub fn replace(&mut self, position: &Position<Memory>) -> Result<()> {
        if self.position.as_ref() != Some(position) {
            let text = serde_json::to_vec(&Contents { format: FORMAT, position })?;
            block_in_place(|| files::replace(&self.path, &text, true))
                .with_context(|| format!("cannot write {}", self.path.display()))?;
            self.position = Some(position.clone());
        }
        Ok(())
    }
}
