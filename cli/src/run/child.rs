//! Starts the program so that its signals work as they would without us in between.

mod witness;

use crate::signals::SENT_TO_JOBS;
use nix::libc;
use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use witness::Witness;

/// Holds signals back from this process, so that it lives to tell how the program ended.
pub struct Signals {
    pending: SignalFd,
    witness: Witness,
    original_mask: SigSet,
    original_on_child: SigHandler,
}

impl Signals {
    /// Comes before any thread starts or file is opened, since threads inherit the mask and the witness the files.
    pub fn hold() -> io::Result<Self> {
        let held = SigSet::from_iter(SENT_TO_JOBS) | Signal::SIGCHLD;
        let original_mask = held.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: no handler is installed. If it were left ignored, the exit status would be lost.
        let original_on_child = unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let witness = Witness::start()?;
        Ok(Self {
            pending: SignalFd::with_flags(&held, SfdFlags::SFD_CLOEXEC)?,
            witness,
            original_mask,
            original_on_child,
        })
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
        // The program cannot have got what came before it.
        self.witness.forget();
        command.spawn()
    }

    /// Passes on the signals that were sent to us alone, until the child ends.
    pub fn wait_for(self, child: &mut Child) -> io::Result<ExitStatus> {
        let child = Pid::from_raw(child.id() as i32);
        loop {
            // As a container's PID 1 we also inherit every orphan.
            while let Some((pid, status)) = reap()? {
                if pid == child {
                    return Ok(status);
                }
            }
            let signal = self.pending.read_signal()?.and_then(|info| Signal::try_from(info.ssi_signo as i32).ok());
            if let Some(signal) = signal.filter(|&signal| signal != Signal::SIGCHLD && !self.witness.also_got(signal)) {
                let _ = signal::kill(child, signal);
            }
        }
    }
}

/// Lets Ctrl-C end what is left of the run. One that is pending was meant for the program.
pub fn allow_interrupt() -> io::Result<()> {
    // SAFETY: no handler is installed: the one that was there is the default or "ignore".
    unsafe { signal::signal(Signal::SIGINT, signal::signal(Signal::SIGINT, SigHandler::SigIgn)?) }?;
    Ok(SigSet::from(Signal::SIGINT).thread_unblock()?)
}

/// Any child that has ended. `nix` would lose a status with a real-time signal.
fn reap() -> io::Result<Option<(Pid, ExitStatus)>> {
    let mut status = 0;
    // SAFETY: the status is ours to write.
    let pid = nix::errno::Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) })?;
    Ok((pid != 0).then(|| (Pid::from_raw(pid), ExitStatus::from_raw(status))))
}
