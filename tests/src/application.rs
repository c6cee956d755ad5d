//! Other people's programs, and where each of them runs.

use crate::components::applications::{JAX, LLAMA_CPP, SCIKIT_LEARN};
use crate::{Component, Device, IntelGpu, Runtime, repository};
use std::env;
use std::process::Command;

#[derive(Clone, Copy, Debug)]
pub struct Application {
    pub name: &'static str,
    /// Its Python, and its runtime.
    pub component: Component,
    release: &'static str,
    pub device: Device,
    /// In `tests/programs`.
    pub script: &'static str,
    variables: &'static [(&'static str, &'static str)],
}

impl Application {
    pub const LLAMA_CPP: Self = Self {
        name: "llama-cpp",
        component: LLAMA_CPP,
        release: "2025.3.3",
        device: Device::Intel(IntelGpu::Battlemage, 2),
        script: "app_llama.py",
        // With no hardware, mapping virtual memory fails.
        variables: &[("GGML_SYCL_ENABLE_VMM", "0")],
    };
    pub const JAX: Self = Self {
        name: "jax",
        component: JAX,
        release: "2025.1",
        device: Device::Intel(IntelGpu::Max, 1),
        script: "app_jax.py",
        variables: &[],
    };
    pub const DPNP: Self = Self {
        name: "dpnp",
        component: Component::DPNP,
        release: "2026.2",
        device: Device::Intel(IntelGpu::Max, 2),
        script: "app_dpnp.py",
        variables: &[],
    };
    /// Its fits throw on the garbage that a driver with no hardware gives them.
    pub const SCIKIT_LEARN: Self = Self {
        name: "scikit-learn-intelex",
        component: SCIKIT_LEARN,
        release: "2026.2",
        device: Device::Cpu,
        script: "app_sklearn.py",
        variables: &[],
    };
    pub const ALL: [Self; 4] = [Self::LLAMA_CPP, Self::JAX, Self::DPNP, Self::SCIKIT_LEARN];

    pub const fn on(self, device: Device) -> Self {
        Self { device, ..self }
    }

    pub fn needs(&self) -> Vec<Component> {
        let driver = [Component::LEVEL_ZERO, Component::INTEL_DRIVER].into_iter();
        driver.filter(|_| self.device != Device::Cpu).chain([self.component]).collect()
    }

    /// None if something that it needs is not installed.
    pub fn runtime(&self) -> Option<Runtime> {
        let is_ready = self.needs().iter().all(|component| component.available().is_some());
        is_ready.then(|| Runtime { release: self.release, prefix: self.component.prefix() })
    }

    /// Adds the application to a command that starts its arguments, such as `syclscope run`.
    pub fn add_to<'a>(&self, runtime: &Runtime, command: &'a mut Command) -> &'a mut Command {
        self.add_python_to(runtime, command).arg(repository().join("tests/programs").join(self.script))
    }

    /// The same without its script.
    pub fn add_python_to<'a>(&self, runtime: &Runtime, command: &'a mut Command) -> &'a mut Command {
        runtime.on(self.device, command).envs(self.variables.iter().copied());
        // Not every wheel has a run path to the runtime.
        let for_device = command.get_envs().find_map(|(name, value)| value.filter(|_| name == "LD_LIBRARY_PATH"));
        let libraries = env::join_paths(env::split_paths(for_device.unwrap()).chain([runtime.library("")])).unwrap();
        command.env("LD_LIBRARY_PATH", libraries);
        command.arg(self.device.runnable(&runtime.prefix.join("bin/python")))
    }
}
