//! Devices, buffers, and the handles of every layer.

pub(crate) mod buffers;
pub(crate) mod devices;
pub(crate) mod handles;
pub(crate) mod overheads;
mod readings;
mod samples;
pub(crate) mod table;

pub use devices::Gpu;
