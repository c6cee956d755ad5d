//! All that syclscope says of sizes, times, places, holders and findings, once for every view.

pub mod advice;
pub mod caches;
pub mod devices;
pub mod digits;
mod escape;
pub mod findings;
pub mod fragmentation;
pub mod frames;
pub mod holders;
pub mod losses;
pub mod marks;
pub mod processes;
pub mod ranks;
pub mod tensors;
pub mod transfers;
mod units;
pub mod work;

pub use escape::{printable, printable_json};
pub use units::{counted, file_name, number, parse_duration, signal, signal_name, size, spaced, time};
