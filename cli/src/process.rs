//! What every command needs of its own process: a runtime, descriptors, and standard error.

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::io::{self, Write};
use syclscope_wording::printable;

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // Few, since a node may have hundreds of cores, and they are the programs'.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// Each program takes several, and the usual soft limit is 1,024.
pub fn raise_descriptor_limit() {
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
}

/// One line on standard error.
pub fn say(message: &str) {
    let _ = writeln!(io::stderr(), "syclscope: {}", printable(message));
}
