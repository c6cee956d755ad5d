//! What every command needs of its own process: a runtime, descriptors, and standard error.

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::io::{self, Write};
use syclscope_wording::printable;

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // The default is a thread for each core. A node may have hundreds, and the recorded programs need them.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// Each recorded program takes several descriptors, and the usual soft limit is 1,024.
pub fn raise_descriptor_limit() {
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
}

/// The words of an error. For a collector's refusal they are its message alone, without gRPC's code and metadata.
pub fn describe(error: &anyhow::Error) -> String {
    error.downcast_ref::<tonic::Status>().map_or_else(|| format!("{error:#}"), |status| status.message().into())
}

/// One line on standard error.
pub fn say(message: &str) {
    let _ = writeln!(io::stderr(), "syclscope: {}", printable(message));
}
