//! PyTorch's CPU build, on an allocator of ours that makes the XPU allocator's calls.

use crate::components::applications::PYTORCH;
use crate::{Component, Runtime, product, repository};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub struct PyTorch {
    pub runtime: Runtime,
    prefix: PathBuf,
}

impl PyTorch {
    pub const COMPONENT: Component = PYTORCH;

    pub fn installed() -> Option<Self> {
        Some(Self { runtime: Runtime::v2026()?, prefix: PYTORCH.available()? })
    }

    pub fn python(&self) -> PathBuf {
        self.prefix.join("bin/python")
    }

    /// Lets the command's Python import `soft_xpu`, with these of its options, and the checkout's `syclscope`.
    pub fn prepare<'a>(&self, command: &'a mut Command, options: &str) -> &'a mut Command {
        let path = env::var_os("PATH").unwrap_or_default();
        command
            .envs([("SOFT_XPU_AS", options), ("PYTHONDONTWRITEBYTECODE", "1"), ("OMP_NUM_THREADS", "1")])
            .env("SOFT_XPU", self.allocator())
            .env("PYTHONPATH", env::join_paths(Self::modules()).unwrap())
            .env("PATH", env::join_paths([product("")].into_iter().chain(env::split_paths(&path))).unwrap())
    }

    /// The same for a script that does not import it. `folder` gets the module that does.
    pub fn prepare_for_any_script<'a>(&self, command: &'a mut Command, folder: &Path) -> &'a mut Command {
        fs::write(folder.join("sitecustomize.py"), "import soft_xpu\n").unwrap();
        let modules = env::join_paths(Self::modules().into_iter().chain([folder.into()])).unwrap();
        self.prepare(command, "uses_worker").env("PYTHONPATH", modules)
    }

    fn modules() -> [PathBuf; 2] {
        ["tests/programs/pytorch", "python"].map(|folder| repository().join(folder))
    }

    /// With no debug information, like the one in PyTorch's wheel.
    fn allocator(&self) -> PathBuf {
        let (prefix, sycl) = (self.prefix.display(), self.runtime.library(""));
        let flags = [
            format!("-I{prefix}/include"),
            format!("{prefix}/lib/libc10.so"),
            format!("-L{}", sycl.display()),
            format!("-Wl,-rpath,{prefix}/lib:{}", sycl.display()),
        ];
        let flags = Vec::from_iter(flags.iter().map(String::as_str).chain(["-lsycl", "-std=c++20", "-g0"]));
        self.runtime.build_library("tests/programs/pytorch/libc10_xpu.so.cpp", &flags)
    }
}
