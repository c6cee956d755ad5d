//! Sizes, times, signals and file names as text.

use jiff::{Span, SpanRelativeTo};
use nix::sys::signal::Signal;
use std::time::Duration;

/// `libsycl.so.8`, without its directory.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `4 KiB`
pub fn size(bytes: u64) -> String {
    humansize::format_size(bytes, humansize::BINARY.decimal_places(1))
}

/// `1.25 s`, `2h 5m`
pub fn time(micros: u64) -> String {
    match micros / 1_000_000 {
        0..100 => format!("{:.2} s", micros as f64 / 1e6),
        seconds => format!("{:#}", jiff::SignedDuration::from_secs(seconds as i64)),
    }
}

/// `90s`, `12h` or `7d`. It is above zero.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let signed = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = signed.ok().filter(|signed| signed.is_positive()).map(|signed| signed.unsigned_abs());
    duration.ok_or("expected a length of time above zero, such as 90s, 12h or 7d")
}

/// `SIGKILL`. A real-time signal has no name.
pub fn signal_name(number: u32) -> Option<&'static str> {
    Signal::try_from(number as i32).ok().map(Signal::as_str)
}
