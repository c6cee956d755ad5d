//! Loads the release build of the library into real programs, on Intel's real runtimes.

mod command_line;
mod daemon;
mod endings;
mod findings;
mod harness;
mod level_zero;
mod marks;
mod modes;
mod programs;
mod query;
mod stacks;
