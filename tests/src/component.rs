//! The outside software that tests need. `cargo xtask` installs it into a cache.

use std::path::PathBuf;
use std::{env, fs, io};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// Installed in a virtual environment.
    Pip,
    /// The same, with this component's Python in place of the machine's.
    PipFor(&'static Component),
    CondaForge,
    /// Unpacked, not installed.
    Debian,
    /// Unpacked with all that they need, down to the C library.
    DebianUnstable,
    /// The program on `PATH` that has the component's name. Without one, Debian's packages are unpacked, with those
    /// that they need and this machine lacks.
    PathOrDebian,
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
    pub const DPCPP_2026: Self = Self::pip("dpcpp-2026.2", &["intel-sycl-rt==2026.2.1", "intel-opencl-rt==2026.2.1"]);
    pub const DPNP: Self = Self {
        name: "dpnp",
        packages: &["dpnp==0.20.0", "dpctl==0.22.1", "intel-sycl-rt==2026.2.1"],
        ..Self::DPCPP_2026
    };
    pub const PTI: Self = Self::pip("intel-pti", &["intel-pti"]);
    pub const DPCPP_2025: Self =
        Self::conda("dpcpp-2025.3", &["dpcpp_linux-64=2025.3.2", "intel-opencl-rt=2025.3.2", "level-zero=1.33.1"]);
    pub const CHECKERS: Self = Self::conda("checkers", &["buf", "grpcurl", "cargo-deny"]);
    pub const LINTERS: Self = Self::pip("linters", &["ruff==0.17.8"]);

    pub const LEVEL_ZERO: Self = Self::conda("level-zero", &["level-zero=1.33.1"]);
    pub const LEVEL_ZERO_HEADERS: Self = Self::debian("level-zero-headers", &["libze-dev"]);
    /// Intel's GPU driver, its compiler, its headers, and what moves a program to its C library.
    pub const INTEL_DRIVER: Self = Self {
        source: Source::DebianUnstable,
        ..Self::debian(
            "intel-driver",
            &["libze-intel-gpu1", "intel-opencl-icd", "libigc2", "libigdfcl2", "libze-dev", "patchelf"],
        )
    };
    pub const PYTHONS: [Self; 5] = [
        Self::conda("python-3.10", &["python=3.10"]),
        Self::conda("python-3.11", &["python=3.11"]),
        Self::conda("python-3.12", &["python=3.12"]),
        Self::conda("python-3.13", &["python=3.13", "python_abi=*=*_cp313"]),
        Self::conda("python-3.14", &["python=3.14", "python_abi=*=*_cp314"]),
    ];

    pub fn all() -> Vec<Self> {
        let others = [
            Self::DPCPP_2026,
            Self::DPNP,
            Self::PTI,
            Self::DPCPP_2025,
            Self::LEVEL_ZERO,
            Self::LEVEL_ZERO_HEADERS,
            Self::INTEL_DRIVER,
            Self::CHECKERS,
            Self::LINTERS,
        ];
        others.into_iter().chain(Self::PYTHONS).chain(crate::components::ALL.concat()).collect()
    }

    pub const fn conda(name: &'static str, packages: &'static [&'static str]) -> Self {
        Self { name, directory: name, source: Source::CondaForge, packages }
    }

    pub const fn pip(name: &'static str, packages: &'static [&'static str]) -> Self {
        Self { name, directory: name, source: Source::Pip, packages }
    }

    pub const fn debian(name: &'static str, packages: &'static [&'static str]) -> Self {
        Self { name, directory: name, source: Source::Debian, packages }
    }

    pub fn prefix(&self) -> PathBuf {
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
        cache.expect("set HOME or XDG_CACHE_HOME").join("syclscope").join(self.directory)
    }

    fn receipt(&self) -> PathBuf {
        self.prefix().join(format!("installed-{}", self.name))
    }

    pub fn on_path(&self) -> Option<PathBuf> {
        let path = env::var_os("PATH").filter(|_| self.source == Source::PathOrDebian)?;
        env::split_paths(&path).map(|directory| directory.join(self.name)).find(|program| program.is_file())
    }

    pub fn is_installed(&self) -> bool {
        self.on_path().is_some()
            || fs::read_to_string(self.receipt()).is_ok_and(|receipt| receipt == self.packages.join(" "))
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

/// The directory that holds `ze_api.h`.
pub fn level_zero_headers() -> Option<PathBuf> {
    Some(Component::LEVEL_ZERO_HEADERS.available()?.join("usr/include/level_zero"))
}
