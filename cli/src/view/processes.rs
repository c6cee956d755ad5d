//! A line for each process.

use super::state;
use syclscope_proto::names::{size, time};
use syclscope_proto::v1::Process;

pub fn table(processes: &[Process]) -> String {
    let row = |process: &Process| {
        let totals = process.totals.unwrap_or_default();
        vec![
            process.pid.to_string(),
            process.executable.clone(),
            state(process),
            size(totals.live_bytes),
            size(totals.peak_bytes),
            size(process.reserved_bytes),
            totals.allocations.to_string(),
            process.buffers.unwrap_or_default().created.to_string(),
            time(process.duration_micros),
        ]
    };
    super::table(
        &[">PID", "EXECUTABLE", "STATE", ">LIVE", ">PEAK", ">RESERVED", ">ALLOCATIONS", ">BUFFERS", ">TIME"],
        processes.iter().map(row),
        "",
    )
}
