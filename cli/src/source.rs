//! A client of the Query service: the daemon's, or one in this process for a stored recording.

use crate::args::SelectionArgs;
use crate::pid_or_id::PidOrId;
use crate::process::say;
use crate::sockets;
use crate::{focus, progress, state};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use syclscope_collector::{Recording, is_being_written, size_and_time};
use syclscope_endpoint::QueryClient;
use syclscope_endpoint::{Channel, ENDPOINT_VARIABLE, Endpoint, EndpointError};
use syclscope_proto::v1::{Focus, GetProcessRequest, ListProcessesRequest, Process, ProcessSelector, Rules};
use tonic::Status;

/// A `run` that is suspended takes the connection, and never answers.
pub const PATIENCE: Duration = Duration::from_secs(5);

pub struct Source {
    pub client: QueryClient,
    /// Whether new events can still arrive.
    pub is_live: bool,
    /// Known of a live `run`.
    started: Option<SystemTime>,
}

/// The processes that one source has, of those that were asked for.
pub struct Listing {
    pub source: Source,
    pub processes: Vec<Process>,
}

impl Source {
    /// The recording named, else the running collector, else the latest run, live or stored.
    pub async fn find(data_dir: Option<&Path>) -> Result<Self> {
        Ok(Self::search(data_dir, false).await?.swap_remove(0))
    }

    /// What `find` gives, and then the user's other live `run`s.
    pub async fn all(data_dir: Option<&Path>) -> Result<Vec<Self>> {
        Self::search(data_dir, true).await
    }

    async fn search(data_dir: Option<&Path>, wants_all: bool) -> Result<Vec<Self>> {
        if let Some(directory) = data_dir {
            return Ok(vec![Self::stored(directory).await?]);
        }
        sockets::recover_killed_runs();
        let endpoint = Endpoint::from_env()?;
        let failure = match endpoint.connect().await {
            Ok(channel) => {
                let runs = if wants_all { answering(Self::live_runs().await).await } else { Vec::new() };
                return Ok([Self::on(channel, true)].into_iter().chain(runs).collect());
            }
            Err(EndpointError::Transport(error)) => anyhow::Error::from(error),
            Err(fault) => return Err(fault.into()),
        };
        let mut runs = Vec::new();
        if !is_named() {
            runs = answering(Self::live_runs().await).await;
            // A short run beside a long one is the latest, though it is over.
            let is_latest = |run: &Path| {
                runs.first().is_none_or(|live| !is_being_written(run) && Some(size_and_time(run).1) > live.started)
            };
            if let Some(run) = state::latest_run().filter(|run| is_latest(run)) {
                runs.insert(0, Self::stored(&run).await?);
            }
        }
        ensure!(
            !runs.is_empty(),
            "no collector at {endpoint} ({}); start `syclscope collector`, record with `syclscope run`, or name a recording with --data-dir",
            failure.root_cause()
        );
        Ok(runs)
    }

    /// The collectors of the user's `run`s, the latest first.
    async fn live_runs() -> Vec<Self> {
        let mut sources = Vec::new();
        for run in if names_another() { Vec::new() } else { sockets::directories() }.iter().rev() {
            let started = run.metadata().and_then(|status| status.modified()).ok();
            let channel = Endpoint::socket_in(run).connect().await;
            sources.extend(channel.map(|channel| Self { started, ..Self::on(channel, true) }));
        }
        sources
    }

    /// The collector if it is running, and those of the user's `run`s. Some may never answer.
    pub async fn live() -> Result<Vec<Self>> {
        let collector = match Endpoint::from_env()?.connect().await {
            Err(EndpointError::Transport(_)) => None,
            connected => Some(Self::on(connected?, true)),
        };
        Ok(collector.into_iter().chain(Self::live_runs().await).collect())
    }

    async fn stored(directory: &Path) -> Result<Self> {
        sockets::recover_killed_runs();
        Self::of(progress::while_working("Reading the recording", |progress| Recording::read(directory, progress))?)
            .await
    }

    pub async fn of(recording: Arc<Recording>) -> Result<Self> {
        Ok(Self::on(syclscope_collector::connect_in_process(recording).await?, false))
    }

    fn on(channel: Channel, is_live: bool) -> Self {
        Self { client: QueryClient::new(channel).max_decoding_message_size(usize::MAX), is_live, started: None }
    }

    /// Without findings, in the order that the collector first saw them.
    pub async fn list(&mut self, pid: Option<PidOrId>, job: Option<String>) -> Result<Vec<Process>> {
        let mut request = ListProcessesRequest { job: job.unwrap_or_default(), ..Default::default() };
        match pid {
            Some(PidOrId::Pid(pid)) => request.pid = Some(pid),
            Some(PidOrId::Id(start)) => request.id = start.into(),
            None => {}
        }
        let mut processes = Vec::new();
        loop {
            let page = self.client.list_processes(request.clone()).await?.into_inner();
            // A collector of the first release does not filter by id.
            processes.extend(page.processes.into_iter().filter(|process| pid.is_none_or(|pid| pid.names(process))));
            if page.next_page_token.is_empty() {
                return Ok(processes);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// The same processes with their findings, in the order that they started.
    pub async fn in_full(&mut self, listed: impl IntoIterator<Item = Process>, rules: &Rules) -> Result<Vec<Process>> {
        self.in_focus(listed, rules, &Focus::default()).await
    }

    /// The same for `focus`, without those that lack its moments or its device.
    pub async fn in_focus(
        &mut self,
        listed: impl IntoIterator<Item = Process>,
        rules: &Rules,
        focus: &Focus,
    ) -> Result<Vec<Process>> {
        focus::those_that_have_it(self.ask_each(listed, rules, focus).await?)
    }

    /// Each process in full, or why it does not fit `focus`.
    pub async fn ask_each(
        &mut self,
        listed: impl IntoIterator<Item = Process>,
        rules: &Rules,
        focus: &Focus,
    ) -> Result<Vec<Result<Process, Status>>> {
        let (mut answers, focus) = (Vec::new(), focus.if_any());
        for listed in listed {
            let request =
                GetProcessRequest { process: listed.selector(), rules: Some(rules.clone()), focus: focus.clone() };
            answers.push(match self.client.get_process(request).await {
                Err(status) if focus.is_some() && focus::is_lacking(&status) => Err(status),
                answer => Ok(answer?.into_inner().process.context("the collector sent no process")?),
            });
        }
        ensure!(
            focus.is_none() || answers.iter().flatten().all(|process| process.held.is_some()),
            "the collector is too old to choose a moment or a device; restart it, or read its recording with --data-dir"
        );
        Ok(answers)
    }
}

/// Without the `run`s that are suspended, or have just ended.
pub async fn answering(sources: Vec<Source>) -> Vec<Source> {
    let ask = |mut source: Source| async move {
        if source.started.is_some() {
            let request = ListProcessesRequest { page_size: 1, ..Default::default() };
            let answer = tokio::time::timeout(PATIENCE, source.client.list_processes(request)).await;
            answer
                .inspect_err(|_| say("a `syclscope run` does not answer, and is left out; is it suspended?"))
                .ok()?
                .ok()?;
        }
        Some(source)
    };
    let mut kept = Vec::new();
    for question in Vec::from_iter(sources.into_iter().map(ask).map(tokio::spawn)) {
        kept.extend(question.await.ok().flatten());
    }
    kept
}

/// The processes that the command line picks, wherever they are. A PID that none has is an error.
pub async fn listings(data_dir: Option<&Path>, pid: Option<PidOrId>, job: Option<String>) -> Result<Vec<Listing>> {
    let mut listings = Vec::new();
    let list = async |mut source: Source| {
        let processes = source.list(pid, job.clone()).await?;
        anyhow::Ok((!processes.is_empty()).then_some(Listing { source, processes }))
    };
    for source in Source::all(data_dir).await? {
        listings.extend(list(source).await?);
    }
    if let Some(pid) = pid {
        // The user may have the PID from the summary of a run that a collector knows nothing of.
        if let Some(run) = state::latest_run().filter(|_| listings.is_empty() && data_dir.is_none() && !names_another())
        {
            listings.extend(list(Source::stored(&run).await?).await?);
        }
        ensure!(!listings.is_empty(), "no recorded process has {pid}; `syclscope ps` lists them");
    }
    Ok(listings)
}

/// The first of [`listings`], for a command that reads one recording.
pub async fn listing(SelectionArgs { pid, job, data_dir }: &SelectionArgs) -> Result<Listing> {
    let of_job = job.as_ref().map(|job| format!(" in job {job:?}")).unwrap_or_default();
    let first = listings(data_dir.as_deref(), *pid, job.clone()).await?.into_iter().next();
    first.with_context(|| format!("no process{of_job} has been recorded here; `syclscope ps` lists those that have"))
}

/// Who names a collector must not be shown something else. But `syclscope env` names the default one.
fn names_another() -> bool {
    is_named() && Endpoint::from_env().ok() != Endpoint::default_socket().ok()
}

fn is_named() -> bool {
    std::env::var_os(ENDPOINT_VARIABLE).is_some_and(|value| !value.is_empty())
}

pub fn by_pid(pid: Option<PidOrId>) -> Option<ProcessSelector> {
    pid.map(PidOrId::selector)
}
