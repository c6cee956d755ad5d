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
/// The version of the format of this file, and of the outbox beside it.
const FORMAT: u32 = 1;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Position<ProcessState: Default> {
    /// The page token from which Query lists the processes that have not been looked at yet.
    pub token: String,
    /// The highest version that any row has had.
    pub version: u64,
    /// The processes that were last forwarded as running.
    pub running: BTreeSet<String>,
    /// The processes to look at again, though they do not run.
    #[serde(rename = "doubts")]
    pub rechecks: BTreeMap<String, Recheck>,
    /// What the destination remembers of the processes above.
    #[serde(rename = "memories")]
    pub states: BTreeMap<String, ProcessState>,
}

/// The position as it is on disk.
pub struct StoredPosition<ProcessState: Default> {
    path: PathBuf,
    position: Option<Position<ProcessState>>,
}

#[derive(Deserialize, Serialize)]
struct Contents<P> {
    format: u32,
    #[serde(flatten)]
    position: P,
}

/// A process to look at again: it could not be read, or it may only have fallen silent.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Recheck {
    /// How many cycles have passed since it was last forwarded.
    pub cycles: u32,
    /// How it had ended then. `None` if it could not be read.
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

impl<ProcessState: Clone + Default + PartialEq + Serialize + DeserializeOwned> StoredPosition<ProcessState> {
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

    pub fn get(&self) -> Position<ProcessState> {
        self.position.clone().unwrap_or_default()
    }

    /// Writes only a position that has changed, so that an idle node leaves its disk alone.
    pub fn replace(&mut self, position: &Position<ProcessState>) -> Result<()> {
        if self.position.as_ref() != Some(position) {
            let text = serde_json::to_vec(&Contents { format: FORMAT, position })?;
            block_in_place(|| files::replace(&self.path, &text, true))
                .with_context(|| format!("cannot write {}", self.path.display()))?;
            self.position = Some(position.clone());
        }
        Ok(())
    }
}
