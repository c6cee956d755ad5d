//! Devices, buffers, and the handles of every layer.

pub(crate) mod buffers;
pub(crate) mod devices;
pub(crate) mod handles;
mod layers;
pub(crate) mod overheads;
mod samples;
pub(crate) mod table;

pub use devices::Gpu;
