//! Query's answers as text for people, and as JSON.

pub mod advice;
pub mod details;
pub mod diff;
pub mod events;
mod facts;
pub mod findings;
pub mod fit;
pub mod holders;
mod in_flight;
pub mod jobs;
mod layers;
mod marks;
pub mod moment;
pub mod output;
pub mod owner;
pub mod processes;
mod style;
pub mod summary;
mod tables;
pub mod text;

pub use output::{emit, json, json_of, wants_colour};
pub use syclscope_wording::{counted, printable};
pub use text::{headline, state, table, table_without_empty_columns};
