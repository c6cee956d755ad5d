//! The two ways in which the SYCL runtime's notifications reach us: [`direct`] and [`plain`]. Both end in [`streams`].

mod abi;
mod direct;
mod dispatcher;
mod handover;
pub mod neighbours;
mod plain;
mod streams;

#[cfg(test)]
pub use abi::conditions;
pub use direct::answer_off;
pub use handover::{is_switched_on, would_stand_in};
