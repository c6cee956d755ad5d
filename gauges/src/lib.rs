//! Memory figures that are read from outside a program: what the kernel driver charges to a process, and how full
//! a device is.

pub mod fdinfo;
pub mod sysman;

pub use fdinfo::{Charge, charged};
pub use sysman::{Sysman, Usage};
