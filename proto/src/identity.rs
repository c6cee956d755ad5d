//! What names a process where its PID and host name do not: in a container both are the container's.

use crate::v1::{Identity, Process};

/// How much of a process's id is shown, and how much a command needs. No PID has as many digits.
pub const SHORT_ID_DIGITS: usize = 12;

impl Process {
    /// The start of its id. Commands take it wherever they take a PID.
    pub fn short_id(&self) -> &str {
        self.id.get(..SHORT_ID_DIGITS).unwrap_or(&self.id)
    }
}

impl Identity {
    /// An older recording, or a process behind TCP, may have only its host name.
    pub fn node_or_host(&self) -> &str {
        if self.node.is_empty() { &self.host } else { &self.node }
    }
}
