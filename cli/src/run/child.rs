//! Starts the program so that its signals work as they would without us in between.

use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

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

    /// Passes on the signals that were sent to us alone, until the child ends.
    pub fn wait_for(self, child: &mut Child) -> io::Result<ExitStatus> {
        let mut witness = Witness::start();
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let Some(info) = self.pending.read_signal()? else { continue };
            let Some(signal) = Signal::try_from(info.ssi_signo as i32).ok().filter(|&signal| signal != Signal::SIGCHLD)
            else {
                continue;
            };
            if witness.as_ref().is_some_and(|witness| witness.also_got(signal)) {
                witness = Witness::start();
            } else if witness.is_some() || info.ssi_code != nix::libc::SI_KERNEL {
                let _ = signal::kill(Pid::from_raw(child.id() as i32), signal);
            }
        }
    }
}

/// An idle process beside the program. A signal that it gets too went to the whole group or job, as
/// a terminal's or Slurm's does, and passing it on would make the program get it twice.
struct Witness(Child);

impl Witness {
    /// How long a batch system may take between one process of a job and the next.
    const PATIENCE: Duration = Duration::from_millis(20);

    /// It inherits our mask, so its signals stay pending. It ends with its input, also if we are killed.
    fn start() -> Option<Self> {
        Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok().map(Self)
    }

    fn also_got(&self, signal: Signal) -> bool {
        std::thread::sleep(Self::PATIENCE);
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap_or_default();
        let pending =
            status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("ShdPnd:")?.trim(), 16).ok());
        pending.is_some_and(|pending| pending >> (signal as u32 - 1) & 1 != 0)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
