//! Reads the `/proc` of the collector's own PID namespace.

use std::fs;

pub fn pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Whether `/proc` numbers processes as this process does. It does not after `unshare --pid` without a mount.
pub fn is_ours() -> bool {
    fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == std::process::id().to_string().as_str())
}

/// Reads `/proc/PID/FILE`. The conversion is lossy, because the file may hold a program name that is not UTF-8.
pub fn text(pid: u32, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned())
}

/// `/proc/PID/status`
pub struct Status(String);

impl Status {
    pub fn of(pid: u32) -> Option<Self> {
        text(pid, "status").map(Self)
    }

    pub fn numbers(&self, key: &str) -> Vec<u32> {
        let line = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        line.unwrap_or_default().split_whitespace().filter_map(|number| number.parse().ok()).collect()
    }
}
