//! Asks the collectors in a task of its own, so that a slow collector never delays a key press.

use crate::process::describe;
use crate::source::{PATIENCE, Source};
use crate::view::printable;
use anyhow::{Result, anyhow};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use syclscope_proto::v1::{
    Focus, GetProcessRequest, GetTimelineRequest, GetTimelineResponse, ListProcessesRequest, MemoryKind, Process,
    ProcessSelector,
};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tonic::{Code, Response, Status};

const PERIOD: Duration = Duration::from_secs(1);

/// The processes on the screen, by their ids. Only they are asked about.
#[derive(Clone, Default, PartialEq)]
pub struct Wanted {
    pub focus: Focus,
    pub timelines: Vec<String>,
    pub in_full: Option<String>,
}

#[derive(Default)]
pub struct Snapshot {
    /// Counts the periods. It is 0 before the first answer.
    pub tick: u64,
    pub collectors: usize,
    pub processes: Vec<Process>,
    pub timelines: HashMap<String, GetTimelineResponse>,
    /// The id of the opened process, and the process with its holders and findings if any collector knows it.
    pub in_full: Option<(String, Option<Process>)>,
    pub trouble: Option<String>,
}

type Snapshots = watch::Sender<Arc<Snapshot>>;

/// Goes on until it fails.
pub async fn run(stored: Option<Source>, wanted: watch::Receiver<Wanted>, snapshots: Snapshots) -> Result<()> {
    match stored {
        Some(source) => browse(source, wanted, snapshots).await,
        None => follow(wanted, snapshots).await,
    }
}

async fn browse(mut source: Source, mut wanted: watch::Receiver<Wanted>, snapshots: Snapshots) -> Result<()> {
    let processes = source.list(None, None).await?;
    loop {
        let now = wanted.borrow_and_update().clone();
        let snapshot = details(&mut source, processes.clone(), &now).await?;
        snapshots.send_replace(Arc::new(Snapshot { tick: 1, collectors: 1, ..snapshot }));
        wanted.changed().await?;
    }
}

async fn follow(mut wanted: watch::Receiver<Wanted>, snapshots: Snapshots) -> Result<()> {
    let (mut ticks, mut tick) = (interval(PERIOD), 0);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            _ = ticks.tick() => tick += 1,
            changed = wanted.changed() => changed?,
        }
        let now = wanted.borrow_and_update().clone();
        let mut all =
            Snapshot { tick: tick.max(1), in_full: now.in_full.clone().map(|id| (id, None)), ..Snapshot::default() };
        // Anew each time, since runs come and go.
        let asked = Source::live().await?.into_iter().map(|source| timeout(PATIENCE, running(source, now.clone())));
        for answer in asked.collect::<JoinSet<_>>().join_all().await {
            all.collectors += 1;
            match answer.unwrap_or_else(|_| Err(anyhow!("it does not answer; is a `syclscope run` suspended?"))) {
                Ok(one) => all.add(one),
                Err(error) => {
                    all.trouble = Some(format!("A collector is left out: {}", printable(&describe(&error))));
                }
            }
        }
        snapshots.send_replace(Arc::new(all));
    }
}

impl Snapshot {
    fn add(&mut self, other: Self) {
        self.processes.extend(other.processes);
        self.timelines.extend(other.timelines);
        if matches!(other.in_full, Some((_, Some(_)))) {
            self.in_full = other.in_full;
        }
    }
}

async fn running(mut source: Source, wanted: Wanted) -> Result<Snapshot> {
    let request = ListProcessesRequest { running: true, page_size: u32::MAX, ..Default::default() };
    let processes = source.client.list_processes(request).await?.into_inner().processes;
    details(&mut source, processes, &wanted).await
}

async fn details(source: &mut Source, mut processes: Vec<Process>, wanted: &Wanted) -> Result<Snapshot> {
    let focus = &wanted.focus;
    processes.retain(|process| focus.device.is_none_or(|index| (index as usize) < process.devices.len()));
    for process in &mut processes {
        focus.narrow(process);
        // The overview shows the devices' peaks. With `--kind host` there are none, so the host's is shown as one.
        process.peaks.iter_mut().for_each(|peak| peak.host &= focus.kind() != MemoryKind::Host);
    }
    let mut snapshot = Snapshot { processes, ..Snapshot::default() };
    let is_here = |id: &&String| snapshot.processes.iter().any(|process| process.id == **id);
    // The one that is open is asked for even if it is not listed, since it may have ended.
    for id in wanted.timelines.iter().filter(is_here).chain(&wanted.in_full) {
        let request = GetTimelineRequest { process: ProcessSelector::by_id(id), focus: focus.if_any() };
        let timeline = if_known(source.client.get_timeline(request).await)?;
        snapshot.timelines.extend(timeline.map(|timeline| (id.clone(), timeline)));
    }
    if let Some(id) = &wanted.in_full {
        let request = GetProcessRequest { process: ProcessSelector::by_id(id), rules: None, focus: focus.if_any() };
        let answer = source.client.get_process(request).await;
        snapshot.in_full = Some((id.clone(), if_known(answer)?.and_then(|answer| answer.process)));
    }
    Ok(snapshot)
}

fn if_known<T>(answer: Result<Response<T>, Status>) -> Result<Option<T>> {
    match answer {
        Err(status) if status.code() == Code::NotFound => Ok(None),
        answer => Ok(Some(answer?.into_inner())),
    }
}
