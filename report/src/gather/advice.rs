//! The advice about a process.

use anyhow::{Context, Result};
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::{AdviseRequest, Focus, Process, ProcessAdvice, Rules};
use tonic::{Code, Status};

/// Bounds the memory that making a page takes. It is enough for about 100,000 live allocations.
const WORKING_BYTES: u64 = 128 << 20;
/// Advice needs a replay of every event, and so many take about a second.
const MOST_EVENTS: u64 = 5_000_000;

/// For the whole run, whichever moments `focus` names.
pub async fn of(client: QueryClient, process: &Process, rules: &Rules, focus: &Focus) -> Result<ProcessAdvice> {
    // With no memory to work in, the collector gives only the answers that need no replay.
    let (working_bytes, excess) =
        if process.events > MOST_EVENTS { (0, "events") } else { (WORKING_BYTES, "call paths or live allocations") };
    let mut advice = advice_for(client, process, rules, Some(working_bytes), &|_| {}).await.or_else(|error| {
        let note = match error.downcast_ref().map(Status::code) {
            Some(Code::Unimplemented) => "This collector is too old to give advice.".into(),
            Some(Code::OutOfRange) => {
                format!("It has too many {excess} for advice in a report. Run `syclscope advise {}`.", process.pid)
            }
            _ => return Err(error),
        };
        Ok(ProcessAdvice { notes: vec![note], ..Default::default() })
    })?;
    advice.devices.retain(|device| focus.device.is_none_or(|index| index == device.index));
    Ok(advice)
}

/// `progress` is told what fraction of the replay is done.
pub async fn advice_for(
    mut client: QueryClient,
    process: &Process,
    rules: &Rules,
    max_working_bytes: Option<u64>,
    progress: &dyn Fn(f64),
) -> Result<ProcessAdvice> {
    let request = AdviseRequest { process: process.selector(), rules: Some(rules.clone()), max_working_bytes };
    let mut messages = client.advise(request).await?.into_inner();
    loop {
        let message = messages.message().await?.context("the collector sent no advice")?;
        progress(message.progress);
        if let Some(advice) = message.advice {
            return Ok(advice);
        }
    }
}
