//! The two ways in from the SYCL runtime. Both end in [`streams`].

mod abi;
mod direct;
mod dispatcher;
mod handover;
mod plain;
mod scope;
mod streams;

#[cfg(test)]
pub use abi::conditions;
pub use scope::origin;
