//! What the collector learns from the node itself, and adds to the recordings.

pub mod container;
mod explained;
pub mod local_process;
pub mod loopback;
pub mod pins;
pub mod procfs;
pub mod sampler;

/// The machine that this collector serves.
pub fn node_name() -> String {
    syclscope_endpoint::job::node_here().unwrap_or_else(host_name)
}

pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into()
}
