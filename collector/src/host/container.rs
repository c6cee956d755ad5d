//! Tells which container a process is in. Any PID namespace but the collector's counts as one.

use super::procfs::{self, Status};
use foldhash::HashMap;
use nix::time::ClockId;
use serde::{Deserialize, Serialize};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, SystemTime};
use syclscope_proto::v1::Identity;

/// `/proc` counts time in hundredths of a second.
const MILLIS_PER_TICK: u64 = 10;

/// Identifies a container. The kernel reuses the inode of an ended PID namespace, so the key also includes the boot id
/// and the start time of the namespace's first process. The key stays the same when the collector restarts.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Container(pub u64);

impl Container {
    /// The collector's own namespace.
    pub const NONE: Self = Self(0);
    /// A namespace that the collector cannot inspect, because it has ended or lies outside the collector's own.
    pub const UNSEEN: Self = Self(1);

    /// `None` if the process is gone, or may not be looked at.
    pub fn of_process(pid: u32) -> Option<Self> {
        if !procfs::is_ours() || Status::of(pid)?.numbers("NSpid").len() == 1 {
            return Some(Self::NONE);
        }
        let namespace = namespace_of(pid)?;
        Some(Self::new(namespace, start_of(namespace)?))
    }

    /// The container that a process says it is in. A false claim only exposes that process's own recording.
    pub fn claimed_by(identity: &Identity) -> Self {
        let namespace = identity.pid_namespace;
        if namespace == 0 || Some(namespace) == namespace_of("self") {
            return Self::NONE;
        }
        let began = SystemTime::UNIX_EPOCH + Duration::from_micros(identity.start_unix_micros);
        // A namespace that is younger than the process is a different one that reuses the inode.
        let start = start_of(namespace).filter(|&ticks| time_of(ticks).is_some_and(|made| made <= began));
        start.map_or(Self::UNSEEN, |ticks| Self::new(namespace, ticks))
    }

    /// Whether this value identifies one particular container.
    pub fn is_known(self) -> bool {
        self != Self::NONE && self != Self::UNSEEN
    }

    fn new(namespace: u64, start_ticks: u64) -> Self {
        static BOOT: LazyLock<u64> = LazyLock::new(|| {
            let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
            uuid::Uuid::parse_str(id.trim()).unwrap_or_default().as_u64_pair().0
        });
        Self(*BOOT ^ start_ticks.rotate_left(32) ^ namespace)
    }
}

/// Whether no process of the machine is hidden from the collector.
pub fn sees_all_processes() -> bool {
    namespace_of("self") == Some(syclscope_host_probes::HOST_PID_NAMESPACE)
}

fn namespace_of(process: impl std::fmt::Display) -> Option<u64> {
    fs::metadata(format!("/proc/{process}/ns/pid")).ok().map(|namespace| namespace.ino())
}

/// When the first process of a live namespace started, in ticks since the boot.
fn start_of(namespace: u64) -> Option<u64> {
    // Caches each namespace's first PID. Inodes are reused, so the map grows only with the number of namespaces that
    // exist at one time.
    static FIRST_PROCESSES: LazyLock<Mutex<HashMap<u64, u32>>> = LazyLock::new(Mutex::default);
    let start_if_first = |pid: u32| {
        (namespace_of(pid)? == namespace && Status::of(pid)?.numbers("NSpid").last() == Some(&1)).then_some(())?;
        let stat = procfs::text(pid, "stat")?;
        Some((pid, stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?))
    };
    let known = FIRST_PROCESSES.lock().unwrap().get(&namespace).copied();
    let (pid, ticks) = known.and_then(start_if_first).or_else(|| procfs::pids().find_map(start_if_first))?;
    FIRST_PROCESSES.lock().unwrap().insert(namespace, pid);
    Some(ticks)
}

/// Converts ticks since the boot to wall-clock time. The result is never later than the true time.
fn time_of(ticks: u64) -> Option<SystemTime> {
    let (now, uptime) = (SystemTime::now(), Duration::from(ClockId::CLOCK_BOOTTIME.now().ok()?));
    Some(now.checked_sub(uptime)? + Duration::from_millis(ticks * MILLIS_PER_TICK))
}
