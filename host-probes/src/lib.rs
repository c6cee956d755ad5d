//! What is read from outside a program: what the kernel driver charges to a process, how full a device is, and how a
//! process ended.

pub mod exits;
pub mod fdinfo;
pub mod i915_clients;
pub mod sysman;

pub use exits::{Exits, Watch};
pub use fdinfo::{DriverCharge, charged};
pub use i915_clients::Clients;
pub use sysman::{Sysman, Unreadable, Usage};

/// `PROC_PID_INIT_INO`: the kernel's fixed inode for the PID namespace that it boots with.
pub const HOST_PID_NAMESPACE: u64 = 0xefff_fffc;
