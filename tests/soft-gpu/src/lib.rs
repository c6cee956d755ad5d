//! A software Level Zero driver for tests. `README.md` says what is real and how to configure it.
//!
//! Entry points keep their C names and state their contract in their types: a handle is an
//! `Option<&T>`, a handle being destroyed an `Option<Box<T>>`, and a result parameter an
//! [`Out`](ffi::Out). Global state is never dropped, because runtimes call in from exit handlers.

#![allow(non_snake_case)]

#[macro_use]
mod ffi;

mod accounts;
mod arena;
mod backing;
mod command;
mod command_list;
mod config;
mod device;
mod device_properties;
mod dispatch;
mod driver;
mod event;
mod graph;
mod image;
mod ipc;
mod kernel;
mod log;
mod memory;
mod pages;
mod pool;
mod queue;
mod spirv;
mod sysman;
mod usage;
mod virtual_memory;
