//! `libsyclscope.so`: records what a program does with device memory, and judges none of it.
//!
//! The library must never crash, hang or change the program. Its entry points run their work under [`guard::contain`],
//! so a fault stops the recording and prints one line on standard error.

#[macro_use]
mod layout;

mod annotations;
mod blind_spots;
mod clock;
mod definitions;
mod exit;
mod guard;
mod identity;
mod kokkos;
mod level_zero;
mod locations;
mod names;
mod os;
mod preload;
mod pytorch;
mod recorder;
mod sampling;
mod sender;
mod ur;
mod uses;
mod xpti;
