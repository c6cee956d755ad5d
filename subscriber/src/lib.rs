//! `libsyclscope.so`: records what a program does with device memory, and judges none of it.
//!
//! It is a guest. Every way in goes through [`guard::contain`], and trouble costs the program one
//! line on standard error.

#[macro_use]
mod layout;

mod annotations;
mod blind_spots;
mod clock;
mod definitions;
mod guard;
mod identity;
mod kokkos;
mod level_zero;
mod names;
mod os;
mod preload;
mod pytorch;
mod recorder;
mod sampling;
mod scope;
mod sender;
mod ur;
mod uses;
mod xpti;
