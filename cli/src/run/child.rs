//! Starts the program so that its signals work as they would without us in between.

use nix::libc;
use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};

/// What people and batch systems send to a job.
const PASSED_ON: [Signal; 8] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGXCPU,
];

/// Holds signals back from this process, so that it lives to tell how the program ended.
pub struct Signals {
    pending: SignalFd,
    original_mask: SigSet,
    original_on_child: SigHandler,
}

impl Signals {
    /// Comes before any thread starts, since threads inherit the mask.
    pub fn hold() -> io::Result<Self> {
        let held = SigSet::from_iter(PASSED_ON) | Signal::SIGCHLD;
        let original_mask = held.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: no handler is installed. If it were left ignored, the exit status would be lost.
        let original_on_child = unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        Ok(Self { pending: SignalFd::with_flags(&held, SfdFlags::SFD_CLOEXEC)?, original_mask, original_on_child })
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let (mask, on_child) = (self.original_mask, self.original_on_child);
        // SAFETY: both calls may be made between fork and exec, and an inherited handler is
        // either the default or "ignore".
        unsafe {
            command.pre_exec(move || {
                signal::signal(Signal::SIGCHLD, on_child)?;
                Ok(mask.thread_set_mask()?)
            });
        }
        command.spawn()
    }

    /// Passes signals on until the child ends.
    pub fn wait_for(self, child: &mut Child) -> io::Result<ExitStatus> {
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            // What the terminal sends has reached the child already.
            let from_a_process = self.pending.read_signal()?.filter(|info| info.ssi_code != libc::SI_KERNEL);
            let signal = from_a_process.and_then(|info| Signal::try_from(info.ssi_signo as i32).ok());
            if let Some(signal) = signal.filter(|&signal| signal != Signal::SIGCHLD) {
                let _ = signal::kill(Pid::from_raw(child.id() as i32), signal);
            }
        };
        Ok(status)
    }
}
