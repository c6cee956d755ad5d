//! The advice about a process.

use anyhow::{Context, Result};
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::{AdviseRequest, Focus, Process, ProcessAdvice, Rules};
use tonic::{Code, Status};

/// For the whole run, whichever moments `focus` names.
pub async fn of(client: QueryClient, process: &Process, rules: &Rules, focus: &Focus) -> Result<ProcessAdvice> {
    let mut advice = match advice_for(client, process, rules, &|_| {}).await {
        Err(error) if error.downcast_ref().is_some_and(|status: &Status| status.code() == Code::Unimplemented) => {
            ProcessAdvice { notes: vec!["This collector is too old to give advice.".into()], ..Default::default() }
        }
        answer => answer?,
    };
    advice.devices.retain(|device| focus.device.is_none_or(|index| index == device.index));
    Ok(advice)
}

/// `progress` is told what fraction of the replay is done.
pub async fn advice_for(
    mut client: QueryClient,
    process: &Process,
    rules: &Rules,
    progress: &dyn Fn(f64),
) -> Result<ProcessAdvice> {
    let request = AdviseRequest { process: process.selector(), rules: Some(rules.clone()) };
    let mut messages = client.advise(request).await?.into_inner();
    loop {
        let message = messages.message().await?.context("the collector sent no advice")?;
        progress(message.progress);
        if let Some(advice) = message.advice {
            return Ok(advice);
        }
    }
}
