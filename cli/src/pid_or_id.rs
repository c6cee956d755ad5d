//! How a command line names a process.

use std::fmt;
use std::str::FromStr;
use syclscope_proto::identity::SHORT_ID_DIGITS;
use syclscope_proto::v1::process_selector::By;
use syclscope_proto::v1::{Process, ProcessSelector};

#[derive(Clone, Copy)]
pub enum PidOrId {
    /// Processes in different containers, or on different nodes, may share it.
    Pid(u32),
    /// The start of `Process.id`.
    Id(&'static str),
}

impl PidOrId {
    pub fn names(self, process: &Process) -> bool {
        match self {
            Self::Pid(pid) => process.pid == pid,
            Self::Id(start) => process.id.starts_with(start),
        }
    }

    pub fn selector(self) -> ProcessSelector {
        let by = match self {
            Self::Pid(pid) => By::Pid(pid),
            Self::Id(start) => By::Id(start.into()),
        };
        ProcessSelector { by: Some(by) }
    }
}

impl FromStr for PidOrId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() >= SHORT_ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self::Id(text.to_ascii_lowercase().leak()));
        }
        text.parse()
            .map(Self::Pid)
            .map_err(|_| format!("write a PID, or a process's id of {SHORT_ID_DIGITS} hex digits"))
    }
}

impl fmt::Display for PidOrId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pid(pid) => write!(f, "PID {pid}"),
            Self::Id(start) => write!(f, "id {start}"),
        }
    }
}
