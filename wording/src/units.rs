//! Numbers, sizes, times, signals and file names as text.

use jiff::{Span, SpanRelativeTo};
use nix::sys::signal::Signal;
use std::time::Duration;
use syclscope_proto::names::Named;

/// `1,024`
pub fn number(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}

/// `2 buffers`, `3 processes`
pub fn counted(count: u64, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { plural })
}

/// `held at death`
pub fn spaced(value: impl Named) -> String {
    value.name().replace('_', " ")
}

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

/// `SIGKILL`, `signal 34`
pub fn signal(number: u32) -> String {
    signal_name(number).map_or_else(|| format!("signal {number}"), String::from)
}
