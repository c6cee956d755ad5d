//! Runs the product as a user would, away from the user's own state and sockets.

mod daemon;
mod json;
mod process;
mod sandbox;
mod setup;

pub use daemon::Daemon;
pub use json::{check, has, json_lines};
pub use process::{Puppet, Spawned};
pub use sandbox::Sandbox;
pub use setup::{Run, Setup};

use std::time::{Duration, Instant};
use std::{fs, thread};
use syclscope_tests::repository;

/// The line of a test program that ends in `@name`.
pub fn line_of(program: &str, name: &str) -> usize {
    let source = fs::read_to_string(repository().join("tests/programs").join(program)).unwrap();
    1 + source.lines().position(|line| line.ends_with(&format!("@{name}"))).unwrap()
}

/// Waits for what is bound to happen. The limit only keeps a failure from hanging.
#[track_caller]
pub fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_millis(20));
    }
}
