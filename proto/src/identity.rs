//! Names a process and its machine where the PID and the host name are ambiguous, as they are in a container.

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
    /// The node's name, or else the host name. An older recording, or a process behind TCP, may have only the latter.
    pub fn node_or_host(&self) -> &str {
        if self.node.is_empty() { &self.host } else { &self.node }
    }
}
