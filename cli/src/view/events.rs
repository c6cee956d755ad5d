//! A line for each event.

use super::{Place, printable};
use std::io::{self, Write};
use syclscope_proto::names::Named;
use syclscope_proto::v1::Event;

pub fn write_line(out: &mut impl Write, event: &Event) -> io::Result<()> {
    let (seconds, micros) = (event.time_micros / 1_000_000, event.time_micros % 1_000_000);
    write!(out, "{seconds:>4}.{micros:06} {}/{} {:<15}", event.pid, event.thread, printable(&event.kind))?;
    if let Some(id) = event.buffer_id {
        write!(out, " buffer={id}")?;
    }
    if let Some(buffer) = &event.buffer {
        if buffer.parent_id.is_some() {
            write!(out, " view={}", buffer.id)?;
        }
        write!(out, " {}{:?}", printable(&buffer.element_type), buffer.range)?;
    }
    for (name, pointer) in [("address", event.address), ("handle", event.handle)] {
        pointer.map_or(Ok(()), |pointer| write!(out, " {name}={pointer:#x}"))?;
    }
    if event.memory_kind.is_some() {
        write!(out, " memory={}", event.memory_kind().name())?;
    }
    let (device, result) = (event.device.map(u64::from), event.result.map(u64::from));
    for (name, number) in
        [("bytes", event.bytes), ("alignment", event.alignment), ("device", device), ("result", result)]
    {
        number.map_or(Ok(()), |number| write!(out, " {name}={number}"))?;
    }
    if let Some(detail) = &event.detail {
        write!(out, " ({})", printable(detail))?;
    }
    match event.stack.first() {
        Some(frame) => writeln!(out, "  {}", Place(frame)),
        None => writeln!(out),
    }
}
