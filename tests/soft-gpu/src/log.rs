//! The driver's own record of memory, which tests compare with what syclscope reports.

use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;

use crate::config::CONFIG;
use crate::device::Device;

static LOG: LazyLock<Option<File>> = LazyLock::new(|| {
    let path = CONFIG.log.as_ref()?;
    let file = File::options().create(true).append(true).open(path);
    Some(file.unwrap_or_else(|error| panic!("cannot open {}: {error}", path.display())))
});

/// Appends one line in one write, so that processes can share the file and a kill loses nothing.
pub fn record(call: &str, device: Option<&Device>, kind: &str, size: usize, address: usize) {
    let Some(mut file) = LOG.as_ref() else { return };
    let pid = std::process::id();
    let device = device.map_or("null".to_owned(), |device| device.index.to_string());
    let line = format!(
        "{{\"pid\":{pid},\"call\":\"{call}\",\"device\":{device},\"type\":\"{kind}\",\
         \"size\":{size},\"address\":{address}}}\n"
    );
    file.write_all(line.as_bytes()).expect("SOFT_GPU_LOG is writable");
}
