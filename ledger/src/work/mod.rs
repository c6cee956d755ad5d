//! Work that is given to a device: fills, copies and graphs.

pub(crate) mod graphs;
mod replays;
mod transfers;
