//! What the collector learns from the node itself, and adds to the recordings.

mod explained;
pub mod local_process;
pub mod pins;
pub mod sampler;
