//! The sockets that a collector serves, who may use them, and how much.

pub mod access;
pub mod connections;
pub mod credentials;
pub mod lazy_service;
pub mod limits;
pub mod listen;
pub mod refusals;
pub mod server;
pub mod status;
pub mod upkeep;
pub mod usage;
