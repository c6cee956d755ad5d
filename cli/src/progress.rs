//! Shows on a terminal that long work is going on.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Quicker work shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);
const STEPS: u64 = 1000;

/// A line on standard error, which is erased when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    /// Dropping the sender ends the thread.
    painter: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are fixed").tick_chars(r"-\|/ ").progress_chars("=> ")
}

impl Progress {
    pub fn start(what: &str) -> Self {
        let bar = ProgressBar::hidden().with_style(style("{msg} {spinner} {elapsed}")).with_message(what.to_owned());
        let (shown, (alive, dropped)) = (bar.clone(), mpsc::channel());
        let paint = move || {
            let goes_on = |time| dropped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if goes_on(PATIENCE) {
                shown.set_draw_target(ProgressDrawTarget::stderr());
                while goes_on(TICK) {
                    shown.tick();
                }
            }
        };
        let painter = io::stderr().is_terminal().then(|| thread::Builder::new().spawn(paint).ok()).flatten();
        Self { bar, painter: painter.map(|painter| (alive, painter)) }
    }

    pub fn set(&self, fraction: f64) {
        if self.bar.length().is_none() {
            self.bar.set_length(STEPS);
            self.bar.set_style(style("{msg} [{wide_bar}] {percent:>3}%"));
        }
        self.bar.set_position((fraction * STEPS as f64) as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((alive, painter)) = self.painter.take() {
            drop(alive);
            let _ = painter.join();
        }
        self.bar.finish_and_clear();
    }
}

/// Does `work`, which says what fraction of it is done as it goes, if it knows.
pub fn while_working<T>(what: &str, work: impl FnOnce(&(dyn Fn(f64) + Sync)) -> T) -> T {
    let progress = Progress::start(what);
    work(&|fraction| progress.set(fraction))
}

/// Waits for `work`, whose length is not known.
pub async fn while_waiting<T>(what: &str, work: impl Future<Output = T>) -> T {
    let _progress = Progress::start(what);
    work.await
}
