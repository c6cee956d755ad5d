//! The outside software that tests need. `cargo xtask` installs it into a cache.

use std::path::PathBuf;
use std::{env, fs, io};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// Installed in a virtual environment.
    Pip,
    CondaForge,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Component {
    pub name: &'static str,
    /// Its directory in the cache. Components can share one.
    pub directory: &'static str,
    pub source: Source,
    pub packages: &'static [&'static str],
}

pub fn in_ci() -> bool {
    env::var_os("CI").is_some_and(|value| !value.is_empty() && value != "false")
}

impl Component {
    pub const DPCPP_2026: Self = Self {
        name: "dpcpp-2026.2",
        directory: "dpcpp-2026.2",
        source: Source::Pip,
        packages: &["intel-sycl-rt==2026.2.1", "intel-opencl-rt==2026.2.1"],
    };
    pub const DPNP: Self = Self {
        name: "dpnp",
        packages: &["dpnp==0.20.0", "dpctl==0.22.1", "intel-sycl-rt==2026.2.1"],
        ..Self::DPCPP_2026
    };
    pub const PTI: Self =
        Self { name: "intel-pti", directory: "intel-pti", source: Source::Pip, packages: &["intel-pti"] };
    pub const DPCPP_2025: Self = Self {
        name: "dpcpp-2025.3",
        directory: "dpcpp-2025.3",
        source: Source::CondaForge,
        packages: &["dpcpp_linux-64=2025.3.2", "intel-opencl-rt=2025.3.2", "level-zero=1.33.1"],
    };
    pub const CHECKERS: Self = Self {
        name: "checkers",
        directory: "checkers",
        source: Source::CondaForge,
        packages: &["buf", "grpcurl", "cargo-deny"],
    };
    pub const LINTERS: Self = Self { name: "linters", directory: "linters", source: Source::Pip, packages: &["ruff"] };

    pub const ALL: &[Self] =
        &[Self::DPCPP_2026, Self::DPNP, Self::PTI, Self::DPCPP_2025, Self::CHECKERS, Self::LINTERS];

    pub fn prefix(&self) -> PathBuf {
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
        cache.expect("set HOME or XDG_CACHE_HOME").join("syclscope").join(self.directory)
    }

    fn receipt(&self) -> PathBuf {
        self.prefix().join(format!("installed-{}", self.name))
    }

    pub fn is_installed(&self) -> bool {
        fs::read_to_string(self.receipt()).is_ok_and(|receipt| receipt == self.packages.join(" "))
    }

    pub fn mark_installed(&self) -> io::Result<()> {
        fs::write(self.receipt(), self.packages.join(" "))
    }

    /// Its prefix. Without it a test is left out, except in CI, where it fails.
    pub fn available(&self) -> Option<PathBuf> {
        if self.is_installed() {
            return Some(self.prefix());
        }
        assert!(!in_ci(), "{} is not installed; run `cargo xtask test`", self.name);
        eprintln!("left out: what needs {}", self.name);
        None
    }
}
