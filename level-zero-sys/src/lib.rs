//! The Level Zero declarations that syclscope uses, under their C names.
//!
//! Nothing is linked: callers find functions at run time, in the loader or in its dispatch tables,
//! which [`CORE_TABLES`] and [`with_core_tables!`] describe. `tests/headers.rs` checks the structs,
//! constants, function types and slots against the public headers.

#![no_std]
#![allow(non_camel_case_types, non_snake_case)]

#[macro_use]
#[doc(hidden)]
pub mod declared;

mod constants;
mod functions;
mod image;
mod result;
mod structs;
mod table_lists;
mod tables;

pub use constants::*;
pub use functions::*;
pub use result::*;
pub use structs::*;
pub use tables::*;
