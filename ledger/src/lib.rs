//! Who holds what in one process, and what is wrong with it: a pure function of its records.
//!
//! It has no I/O and no clock, which `clippy.toml` enforces. So the live view, a restart and an offline report cannot
//! disagree. Records come from other processes, so any record in any order must leave the ledger usable.
//!
//! Checkpoints hold a ledger by the names of its fields, so those are a stored format: a new one needs a default, and
//! a renamed one an alias.

#![forbid(unsafe_code)]

pub mod advice;
mod caches;
pub mod events;
pub mod findings;
pub mod format1;
mod inquiry;
mod ledger;
mod losses;
mod marks;
pub mod memory;
mod names;
pub mod objects;
mod purposes;
mod results;
pub mod segment_pictures;
pub mod stacks;
mod stretch;
mod summary;
#[cfg(test)]
mod tests;
mod trends;
pub mod window;
mod work;

pub use inquiry::Inquiry;
pub use ledger::{Ledger, Moment, Records};
pub use marks::FoundMark;
pub use results::result_name;
pub use stretch::{Position, StretchSummary};
pub use work::uses::{Use, Used, Via};
