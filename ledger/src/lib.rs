//! Who holds what in one process, and what is wrong with it: a pure function of its records.
//!
//! Invariants:
//! - It has no I/O and no clock, which `clippy.toml` enforces. So the live view, a restart and an offline report agree.
//! - Records come from other processes, so any record in any order must leave the ledger usable.
//! - Checkpoints store a ledger by the names of its fields. A new field needs a default, and a renamed one an alias.
//!
//! The terms that the whole crate uses:
//! - An *origin* is the stack and source location that a record carries. A *site* is our small number for one origin.
//! - A *space* is a device, or pinned host memory. An *account* is one kind of memory in one space.
//! - A *holding* is what one site holds in one account. A *holder* is a row that users see: the holdings of one line.
//! - A *slab* is memory from the driver. A *segment* is memory that a pool of the program's own cuts into *blocks*.
//! - *Storage* is the memory behind a SYCL buffer or image. It has a handle, and perhaps no known address.
//! - *Work* is a launch, a copy, a fill or another command. It is *in flight* until a recorded wait shows its end.
//! - A *gap* is a place where events were lost. A *stretch* is the records between two checkpoints.
//! - A *replay* of a ledger applies stored records again, to answer a question about the past. A replay of a graph is
//!   one run of that graph.

#![forbid(unsafe_code)]

pub mod advice;
mod caches;
pub mod digest;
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
