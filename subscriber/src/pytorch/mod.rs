//! Sees inside PyTorch's XPU cache, by standing in for three of its functions. Each passes its call on to the real one.
//!
//! They are C++ functions that one of PyTorch's libraries calls in another, so a preloaded library can define them.

pub mod backward;
mod original;
pub mod tensors;
