//! Runs the child under a private collector, one step at a time, and reads what the collector makes of it.

use super::child::{self, Plan, Reply};
use crate::args::ModeArgs;
use crate::environment;
use crate::pid_or_id::PidOrId;
use crate::sockets::Sockets;
use crate::source::Source;
use anyhow::{Context, Result, bail};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use syclscope_collector::{Recording, Sampler, Server, Settings};
use syclscope_proto::v1::{End, Process};
use tokio::time::sleep;

/// For all of the child's steps together. A broken GPU may hang it.
const WAIT_FOR_CHILD: Duration = Duration::from_secs(40);
/// For what the child has done to reach the collector.
const WAIT_FOR_EVENTS: Duration = Duration::from_secs(10);
const BETWEEN_READINGS: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(20);

/// Two readings while the child stands still. What differs between them is some other program's doing.
pub type Readings = [Process; 2];

pub struct Recorded {
    child: Child,
    replies: Receiver<Reply>,
    deadline: Instant,
    sampler: Sampler,
    source: Source,
    server: Server,
    recording: Arc<Recording>,
    _files: (Sockets, tempfile::TempDir),
}

impl Recorded {
    pub async fn start() -> Result<Self> {
        let (sockets, directory) = (Sockets::new()?, tempfile::tempdir()?);
        let variables = environment::variables(&sockets.endpoint(), &ModeArgs::default())?;
        let recording = Recording::open(directory.path(), None)?;
        sockets.name_recording(directory.path())?;
        let server = Server::start(recording.clone(), &[sockets.endpoint()], Settings::private()).await?;
        let source = Source::of(recording.clone()).await?;

        let mut command = Command::new(std::env::current_exe()?);
        command.arg(child::ARGUMENT).envs(variables).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot start a second syclscope")?;
        let (lines, (sender, replies)) = (child.stdout.take().map(BufReader::new), mpsc::channel());
        std::thread::spawn(move || {
            let lines = lines.into_iter().flat_map(|lines| lines.split(b'\n')).map_while(Result::ok);
            lines.filter_map(|line| serde_json::from_slice(&line).ok()).try_for_each(|reply| sender.send(reply))
        });
        let (deadline, sampler) = (Instant::now() + WAIT_FOR_CHILD, Sampler::default());
        Ok(Self { child, replies, deadline, sampler, source, server, recording, _files: (sockets, directory) })
    }

    pub fn plan(&mut self) -> Result<Plan> {
        let Reply::Ready(plan) = self.reply()? else { bail!("the test program ended early; report this as a bug") };
        Ok(plan)
    }

    /// Returns once the child has taken its next step.
    pub fn go_on(&mut self) -> Result<()> {
        // If it has died, the missing reply says how.
        let _ = self.child.stdin.as_mut().map(|input| input.write_all(b"\n"));
        self.reply().map(drop)
    }

    fn reply(&mut self) -> Result<Reply> {
        match self.replies.recv_timeout(self.deadline.saturating_duration_since(Instant::now())) {
            Ok(Reply::Failed(error)) => bail!(error),
            Ok(reply) => Ok(reply),
            Err(RecvTimeoutError::Timeout) => bail!(
                "Level Zero did not answer in {} seconds; check that other programs run on this GPU",
                WAIT_FOR_CHILD.as_secs()
            ),
            Err(RecvTimeoutError::Disconnected) => bail!(
                "the test program died ({}); if other Level Zero programs run here, paste this into a bug report",
                self.child.wait()?
            ),
        }
    }

    /// Takes both readings once this many allocations have arrived, or the wait is over. Gives `None` if the child is not
    /// recorded at all.
    pub async fn readings(&mut self, allocations: u64) -> Result<Option<Readings>> {
        let has_all = |process: &Process| process.totals.unwrap_or_default().allocations >= allocations;
        self.wait_until(has_all).await?;
        let first = self.reading().await?;
        sleep(BETWEEN_READINGS).await;
        Ok(first.zip(self.reading().await?).map(Into::into))
    }

    pub async fn at_its_end(&mut self) -> Result<Option<Process>> {
        self.wait_until(|process| process.end() == End::Exited && process.reserved_bytes == 0).await?;
        self.process().await
    }

    async fn reading(&mut self) -> Result<Option<Process>> {
        self.sampler.sample_all(&self.recording)?;
        self.process().await
    }

    async fn wait_until(&mut self, is_met: impl Fn(&Process) -> bool) -> Result<()> {
        let deadline = Instant::now() + WAIT_FOR_EVENTS;
        while !self.process().await?.is_some_and(|process| is_met(&process)) && Instant::now() < deadline {
            sleep(POLL).await;
        }
        Ok(())
    }

    async fn process(&mut self) -> Result<Option<Process>> {
        Ok(self.source.list(Some(PidOrId::Pid(self.child.id())), None).await?.pop())
    }

    pub async fn stop(mut self) {
        // It is not waited for: a process that hangs in the kernel driver outlives even this signal.
        let _ = self.child.kill();
        self.server.stop().await;
        self.recording.close();
    }
}
