//! Finds the exit status of a process that is not our child, for which `wait` does not work.

mod connector;
mod recent;

use connector::{Connector, Heard};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::SystemTime;

/// Learns exit statuses in the two ways that the kernel offers: a pidfd since Linux 6.15, and the process connector.
pub struct Exits {
    connector: Option<Arc<Connector>>,
}

/// Watches one process. It is not confused by a later process with the same PID.
pub struct Watch {
    pidfd: Option<OwnedFd>,
    heard: Option<Arc<Heard>>,
}

impl Exits {
    /// Where the kernel offers neither way, no status is ever known.
    pub fn start() -> Self {
        Self { connector: Connector::start().ok() }
    }

    /// `pid` is in our PID namespace, and must not have been reaped yet.
    pub fn watch(&self, pid: u32) -> Watch {
        Watch { heard: self.connector.as_ref().map(|connector| connector.watch(pid)), pidfd: open_pidfd(pid) }
    }

    /// Whether [`Self::of_unwatched`] can come to know of a process that started at this time.
    pub fn was_listening_at(&self, started: SystemTime) -> bool {
        self.connector.as_ref().is_some_and(|connector| connector.began <= started)
    }

    /// The status of a process that ended before it could be watched. `pid` and `parent` are as that process saw them.
    pub fn of_unwatched(&self, pid: u32, parent: u32, started: SystemTime) -> Option<ExitStatus> {
        self.connector.as_ref()?.recent().status(pid, parent, started, SystemTime::now()).map(ExitStatus::from_raw)
    }
}

impl Watch {
    /// Never blocks. The status comes a moment after the process has let go of its memory and files, and at the
    /// latest when its parent has reaped it.
    pub fn status(&self) -> Option<ExitStatus> {
        self.pidfd.as_ref().and_then(status_of).or_else(|| self.heard.as_ref()?.status()).map(ExitStatus::from_raw)
    }
}

fn open_pidfd(pid: u32) -> Option<OwnedFd> {
    pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()
}

fn status_of(pidfd: &OwnedFd) -> Option<i32> {
    let exit = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: the struct is plain data, and the request holds its size.
    unsafe {
        let mut info: libc::pidfd_info = std::mem::zeroed();
        info.mask = exit;
        let answered = libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info) == 0;
        (answered && info.mask & exit != 0).then_some(info.exit_code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};
    use std::time::{Duration, Instant};

    /// Ways for a process to end. The test first lets a thread exit normally, which must not count as the process's
    /// end.
    const ENDINGS: [&str; 4] = ["os._exit(0)", "os._exit(7)", "os.kill(os.getpid(), 9)", "os.kill(os.getpid(), 15)"];

    fn agrees_with_wait(watch: impl Fn(u32) -> Watch) {
        for ending in ENDINGS {
            let script = format!(
                "import os, sys, threading; t = threading.Thread(); t.start(); t.join(); print(flush=True); sys.stdin.read(); {ending}"
            );
            let mut python = Command::new("python3");
            let mut child = python.args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let watch = watch(child.id());
            BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
            assert_eq!(watch.status(), None);
            let (status, began) = (child.wait().unwrap(), Instant::now());
            while watch.status().is_none() && began.elapsed() < Duration::from_secs(60) {
                std::thread::sleep(Duration::from_millis(5));
            }
            assert_eq!(watch.status(), Some(status), "{ending}");
        }
    }

    #[test]
    fn a_pidfd_tells_the_status() {
        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
        let version: Vec<u32> = release.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
        if version < vec![6, 15] {
            return eprintln!("left out: what needs Linux 6.15");
        }
        agrees_with_wait(|pid| Exits { connector: None }.watch(pid));
    }

    #[test]
    fn the_connector_tells_the_status() {
        match Connector::start() {
            Ok(connector) => agrees_with_wait(|pid| Watch { pidfd: None, heard: Some(connector.watch(pid)) }),
            Err(error) => {
                assert!(!syclscope_tests::in_ci(), "no process connector: {error}");
                eprintln!("left out: what needs the process connector: {error}");
            }
        }
    }

    #[test]
    fn a_process_that_does_not_exist_has_no_status() {
        assert_eq!(Exits::start().watch(i32::MAX as u32).status(), None);
    }
}
