//! One node with a collector, a Prometheus, and a workload that has each kind of trouble.

use super::prometheus::Prometheus;
use crate::harness::{Daemon, Puppet, Sandbox, Setup};
use crate::wire::{Simulated, simulate};
use nix::sys::signal::Signal;
use std::process::Command;

pub const DEVICE_BYTES: u64 = 8 << 30;
pub const DRIVER_BYTES: u64 = 40 << 20;

pub struct Cluster<'a> {
    pub prometheus: Prometheus,
    pub daemon: Daemon<'a>,
    /// `trainer.cpp`, as rank 3 of job 4711 in the pod train-0.
    pub trainer: Puppet,
    pub killed_pid: u32,
}

impl<'a> Cluster<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Option<Self> {
        let setup = Setup::any_soft_gpu()?;
        let on_the_gpu = |command: &mut Command| {
            setup.apply(command).env("SOFT_GPU_SHARED_STATE", sandbox.path("gpu"));
            command.env("SOFT_GPU_MEMORY", DEVICE_BYTES.to_string());
        };
        let mut command = setup.program_under_env(sandbox, "trainer.cpp", &[]);
        let daemon =
            Daemon::start_with(sandbox, |collector| on_the_gpu(collector.env("SYCLSCOPE_PROC", sandbox.path("proc"))));
        let prometheus = Prometheus::start(sandbox, &daemon.metrics)?;

        // In this order, so that an alert about the first would not come after the victim's.
        let [_, killed_pid] = [Signal::SIGTERM, Signal::SIGKILL].map(|signal| {
            let mut puppet = daemon.connected_puppet(&setup);
            puppet.process.signal(signal);
            puppet.pid()
        });
        simulate(&daemon.endpoint, [Simulated { number: 1, executable: "lossy".into(), lost_events: 5, ends: true }]);
        on_the_gpu(command.envs([
            ("SLURM_JOB_ID", "4711"),
            ("PMI_RANK", "3"),
            ("POD_NAME", "train-0"),
            ("POD_NAMESPACE", "ml"),
        ]));
        let trainer = Puppet::start(&mut command);
        sandbox.charge(trainer.pid(), &format!("drm-total-vram0:\t{DRIVER_BYTES}\n"));
        Some(Self { prometheus, daemon, trainer, killed_pid })
    }
}
