//! Keeps the newest few of something, so that memory does not grow with the length of a run.

use std::collections::VecDeque;

/// Appends `newest` to a window of `limit` items, and returns the oldest if it had to make room.
#[inline]
pub fn push<T>(window: &mut VecDeque<T>, limit: usize, newest: T) -> Option<T> {
    let oldest = if window.len() == limit { window.pop_front() } else { None };
    window.push_back(newest);
    oldest
}
