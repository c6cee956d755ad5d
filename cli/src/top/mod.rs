//! `syclscope top`. `feed` asks, `state` remembers and takes the keys, and the pages draw.

mod devices;
mod feed;
mod overview;
mod process;
mod screen;
mod state;
mod widgets;

use crate::focus::MemoryArgs;
use crate::source::Source;
use anyhow::{Result, ensure};
use ratatui::crossterm::event::{self, Event};
use screen::Screen;
use state::{Outcome, State};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use tokio::signal::unix::SignalKind;
use tokio::sync::{mpsc, watch};

/// Watch processes and devices in the terminal
#[derive(clap::Args)]
#[command(after_help = "\
Enter opens a process and then a holder's stack, Esc goes back, and q quits.

Examples:
  syclscope top
  syclscope top --device 1 --kind device
  syclscope top --data-dir ./recording")]
pub struct Args {
    /// Browse this recording [default: what runs under the collector, and under your `syclscope run`s]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    memory: MemoryArgs,
}

/// Returns the exit status.
pub async fn run(args: Args) -> Result<u8> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb"),
        "top needs a terminal; use `ssh -t` or `srun --pty`, or in a script `syclscope ps`"
    );
    let stored = match &args.data_dir {
        Some(directory) => Some(Source::find(Some(directory)).await?),
        None => None,
    };
    let mut state = State::new(stored.is_none(), args.memory.focus()?);
    let (wanted, snapshots) = (watch::Sender::new(state.wanted()), watch::Sender::new(Default::default()));
    let mut latest = snapshots.subscribe();
    let mut feed = tokio::spawn(feed::run(stored, wanted.subscribe(), snapshots));
    let signals = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()];
    let mut stopped = std::pin::pin!(crate::signals::stopped_by(&signals)?);

    let mut screen = Screen::enter()?;
    let mut events = terminal_events()?;
    loop {
        screen.draw(&mut state)?;
        let now = state.wanted();
        wanted.send_if_modified(|before| std::mem::replace(before, now.clone()) != now);
        tokio::select! {
            status = &mut stopped => return Ok(status),
            failed = &mut feed => return failed?.map(|()| 0),
            Ok(()) = latest.changed() => state.update(latest.borrow_and_update().clone()),
            Some(event) = events.recv() => if let Event::Key(key) = event? {
                match state.press(key) {
                    Outcome::Stay => {}
                    Outcome::Repaint => screen.clear()?,
                    Outcome::Suspend => screen.suspend()?,
                    Outcome::Quit => return Ok(0),
                }
            },
        }
    }
}

fn terminal_events() -> io::Result<mpsc::Receiver<io::Result<Event>>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::Builder::new().spawn(move || while sender.blocking_send(event::read()).is_ok() {})?;
    Ok(receiver)
}
