//! A line for each event.

use super::{Place, printable, stack};
use std::io::{self, Write};
use syclscope_proto::names::Named;
use syclscope_proto::v1::Event;

pub fn write_line(out: &mut impl Write, event: &Event) -> io::Result<()> {
    let (seconds, micros) = (event.time_micros / 1_000_000, event.time_micros % 1_000_000);
    write!(out, "{seconds:>4}.{micros:06} {}/{} {:<15}", event.pid, event.thread, printable(&event.kind))?;
    if let Some(function) = &event.function {
        write!(out, " {}", printable(function))?;
    }
    if event.object_kind.is_some() {
        write!(out, " {} layer={}", event.object_kind().name(), event.layer().name())?;
    }
    if let Some(id) = event.buffer_id {
        write!(out, " buffer={id}")?;
    }
    if let Some(buffer) = &event.buffer {
        if buffer.parent_id.is_some() {
            write!(out, " view={}", buffer.id)?;
        }
        write!(out, " {}{:?}", printable(&buffer.element_type), buffer.range)?;
    }
    for (name, pointer) in [("address", event.address), ("handle", event.handle), ("pool", event.pool)] {
        pointer.map_or(Ok(()), |pointer| write!(out, " {name}={pointer:#x}"))?;
    }
    if event.memory_kind.is_some() {
        write!(out, " memory={}", event.memory_kind().name())?;
    }
    for (name, number) in [
        ("bytes", event.bytes),
        ("alignment", event.alignment),
        ("device", event.device.map(u64::from)),
        ("nanos", event.duration_nanos),
    ] {
        number.map_or(Ok(()), |number| write!(out, " {name}={number}"))?;
    }
    if let Some(error) = &event.error {
        write!(out, " {}", printable(error))?;
    }
    if let Some(detail) = &event.detail {
        write!(out, " ({})", printable(detail))?;
    }
    match &event.stack[..] {
        [frame] => writeln!(out, "  {}", Place(frame)),
        frames => write!(out, "\n{}", stack(frames, usize::MAX)),
    }
}
