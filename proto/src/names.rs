//! How the API's enums and numbers are spelt for people: in text, JSON, flags and labels.

use crate::v1::{End, FindingKind, Hook, Layer, MemoryKind, ObjectKind};
use jiff::{Span, SpanRelativeTo};
use nix::sys::signal::Signal;
use serde::{Serialize, Serializer};
use std::time::Duration;

/// An enum whose values have lower-case names such as `held_at_death`.
pub trait Named: TryFrom<i32> {
    fn name(&self) -> String;

    /// In any letter case.
    fn parse(name: &str) -> Option<Self> {
        Self::all().find(|value| value.name().eq_ignore_ascii_case(name))
    }

    /// Every value but the unspecified one.
    fn all() -> impl Iterator<Item = Self> {
        (1..).map_while(|number| Self::try_from(number).ok())
    }
}

macro_rules! named {
    ($($enum:ty => $prefix:literal),*) => {$(
        impl Named for $enum {
            fn name(&self) -> String {
                self.as_str_name().trim_start_matches($prefix).to_ascii_lowercase()
            }
        }
    )*};
}

named!(End => "END_", FindingKind => "FINDING_KIND_", MemoryKind => "MEMORY_KIND_", ObjectKind => "OBJECT_KIND_", Layer => "LAYER_", Hook => "HOOK_");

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
pub fn signal(number: u32) -> Option<&'static str> {
    Signal::try_from(number as i32).ok().map(Signal::as_str)
}

pub(crate) fn name<E: Named, S: Serializer>(
    number: &(impl Copy + Into<Option<i32>> + Serialize),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    if !serializer.is_human_readable() {
        return number.serialize(serializer);
    }
    let value = (*number).into().filter(|&number| number != 0).and_then(|number| E::try_from(number).ok());
    value.map(|value| value.name()).serialize(serializer)
}

/// Device addresses exceed 2^53, which many JSON readers would round.
pub(crate) fn hex<S: Serializer>(
    address: &(impl Copy + Into<Option<u64>> + Serialize),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    if !serializer.is_human_readable() {
        return address.serialize(serializer);
    }
    let address: Option<u64> = (*address).into();
    match address {
        Some(address) => serializer.collect_str(&format_args!("{address:#x}")),
        None => serializer.serialize_none(),
    }
}
