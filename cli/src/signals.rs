//! Hears when a command should stop.

use nix::libc;
use nix::sys::signal::{SigSet, Signal};
use std::io;
use std::task::Poll;
use tokio::signal::unix::{SignalKind, signal};

/// What people and batch systems send to a job.
pub const SENT_TO_JOBS: [Signal; 8] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGXCPU,
];

/// The signals that would end this process now. Those that are blocked, or ignored as under `nohup`, would not.
pub fn those_that_would_end_us() -> Vec<SignalKind> {
    let blocked = SigSet::thread_get_mask().unwrap_or(SigSet::empty());
    // SAFETY: the action is only read, into a struct that is valid when zeroed.
    let is_ignored = |signal: Signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    };
    let all = SENT_TO_JOBS.into_iter().chain([Signal::SIGXFSZ]);
    let ending = all.filter(|&signal| !blocked.contains(signal) && !is_ignored(signal));
    ending.map(|signal| SignalKind::from_raw(signal as i32)).collect()
}

/// From now on these signals do not end the process, so that it can clean up. Gives the exit status for the first.
pub fn stopped_by(kinds: &[SignalKind]) -> io::Result<impl Future<Output = u8> + use<>> {
    let mut signals: Vec<_> = kinds.iter().map(|&kind| Ok((kind, signal(kind)?))).collect::<io::Result<_>>()?;
    Ok(std::future::poll_fn(move |context| {
        let heard = signals.iter_mut().find_map(|(kind, signal)| signal.poll_recv(context).is_ready().then_some(*kind));
        heard.map_or(Poll::Pending, |kind| Poll::Ready(128 + kind.as_raw_value() as u8))
    }))
}
