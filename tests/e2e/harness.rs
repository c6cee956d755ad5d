//! Runs the product as a user would, away from the user's own state and sockets.

mod daemon;
mod drivers;
mod json;
mod process;
mod sandbox;
mod setup;
mod text;

pub use daemon::Daemon;
pub use drivers::{COMPOSITE, TWO_CARDS, TWO_TILES, driver_bytes, read_driver_log};
pub use json::{ABSENT, check, has, json_lines, json_of};
pub use process::{Puppet, Spawned, send_signal};
pub use sandbox::Sandbox;
pub use setup::{Run, Setup, record_python};
pub use text::{assert_says, single_spaced};

use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};
use syclscope_tests::repository;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;

pub fn source_of(program: &str) -> PathBuf {
    repository().join("tests/programs").join(program)
}

/// The line of a test program that ends in `@name`.
pub fn line_of(program: &str, name: &str) -> usize {
    let source = fs::read_to_string(source_of(program)).unwrap();
    1 + source.lines().position(|line| line.ends_with(&format!("@{name}"))).unwrap()
}

/// What a frame on that line must have, for `assert_has!`.
pub fn frame_at(program: &str, name: &str) -> Value {
    json!({"line": line_of(program, name)})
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

#[track_caller]
pub fn assert_fails(command: &mut Command, words: &str) {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains(words), "{command:?} ended with {}: {said}", output.status);
}

/// Asserts that a command ends with `status`, and says one line that has `words`.
#[track_caller]
pub fn assert_fails_in_one_line(command: &mut Command, status: i32, words: &str) {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let is_clear = said.lines().count() == 1 && said.contains(words);
    assert!(output.status.code() == Some(status) && is_clear, "{command:?} ended with {}: {said}", output.status);
}
