//! What Intel's out-of-tree i915, which Data Center GPU Max systems use, charges to a process.
//!
//! It has no memory keys in fdinfo. Each `open` of a card has a directory in sysfs instead, which counts the buffers
//! that can lie in the card's memory. It tells nothing of tiles, nor of the system's memory.

use crate::DriverCharge;
use std::fs;
use std::path::{Path, PathBuf};

/// The clients of one card.
pub struct Clients {
    pci_address: String,
    /// The thread that last made a context in each client, and the client's bytes.
    bytes_by_thread: Vec<(u32, u64)>,
}

impl Clients {
    /// Reads a card's clients. `sysfs` is where `/sys` is mounted. The list is empty under any other driver.
    pub fn read(sysfs: &Path, pci_address: &str) -> Self {
        let minors = entries(&sysfs.join("bus/pci/devices").join(pci_address).join("drm"));
        let clients = minors.iter().flat_map(|minor| entries(&minor.join("clients")));
        Self { pci_address: pci_address.into(), bytes_by_thread: clients.filter_map(|path| client(&path)).collect() }
    }

    /// `process` is a `/proc/PID` directory.
    pub fn charged_to(&self, process: &Path) -> Option<DriverCharge> {
        let own = self.bytes_by_thread.iter().filter(|(thread, _)| process.join(format!("task/{thread}")).exists());
        let device_bytes = own.map(|&(_, bytes)| bytes).reduce(u64::saturating_add)?;
        let pci_address = self.pci_address.clone();
        has_the_nodes_pids(process).then(|| DriverCharge { pci_address, device_bytes, ..DriverCharge::default() })
    }
}

/// Whether the process's `/proc` uses the node's PIDs. The driver reports those, and in a container's `/proc` the same
/// numbers are other threads.
fn has_the_nodes_pids(process: &Path) -> bool {
    let namespace = |process: &Path| fs::read_link(process.join("ns/pid")).ok();
    let hosts = format!("pid:[{}]", crate::HOST_PID_NAMESPACE);
    [process, &process.with_file_name("1")].into_iter().filter_map(namespace).any(|it| it == Path::new(&hosts))
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Reads a client's thread id and bytes. A closed client has its PID in angle brackets, and so gives `None`.
fn client(directory: &Path) -> Option<(u32, u64)> {
    let number = |file: &str| fs::read_to_string(directory.join(file)).ok()?.trim().parse::<u64>().ok();
    let bytes = |kind: &str| number(&format!("total_device_memory_buffer_objects/{kind}_bytes"));
    // Add imported buffers, to match the totals that other drivers give in fdinfo.
    Some((number("pid")?.try_into().ok()?, bytes("created")?.saturating_add(bytes("imported").unwrap_or(0))))
}
