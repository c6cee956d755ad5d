//! The reasons why the gates of `run` and `diff` may not pass a recording, though it shows nothing wrong.

use nix::sys::signal::Signal;
use syclscope_proto::v1::{End, Process};
use syclscope_wording::processes::ending;

/// Says so if the end of this process is not in the recording.
pub fn unfinished(process: &Process) -> Option<String> {
    (process.end() == End::Running).then(|| format!("process {} is still running", process.pid))
}

/// Why the recording of this process may lack something.
pub fn doubt(process: &Process) -> Option<String> {
    let pid = process.pid;
    if process.incomplete {
        return Some(format!("the recording of process {pid} is incomplete"));
    }
    process.doubts.first().map(|doubt| format!("process {pid} was not seen in full: {}", doubt.trim_end_matches('.')))
}

/// How the process ended, if it did not get to the end of its work. `all` are the processes of its recording.
pub fn failure(process: &Process, all: &[Process]) -> Option<String> {
    // It is normal for a pool's worker to end with `_exit` or SIGTERM, and for a launcher to end with `exec`. If the
    // parent, or the program that the launcher became, was recorded too, then its end is the one that counts.
    let has_successor_or_parent = || {
        let mut others = all.iter().filter(|other| other.id != process.id && other.host == process.host);
        others.any(|other| other.pid == process.parent_pid || other.pid == process.pid)
    };
    let has_failed = match (process.signal, process.exit_code) {
        (Some(signal), _) => signal != Signal::SIGTERM as u32 || !has_successor_or_parent(),
        (None, Some(status)) => status != 0,
        (None, None) => process.end() == End::Abrupt && !has_successor_or_parent(),
    };
    has_failed.then(|| format!("process {} did not end well: {}", process.pid, ending(process)))
}
