//! What builds and checks the packages, and the files of `deploy/`.

use crate::{Component, cargo, target_directory};
use std::path::PathBuf;
use std::process::Command;

/// RHEL 8's C library, and a compiler that links against it.
pub const OLD_GLIBC: Component = Component::conda("glibc-2.28", &["sysroot_linux-64=2.28", "gcc_impl_linux-64"]);
pub const WHEEL_TOOLS: Component = Component::pip("packaging", &["wheel", "auditwheel"]);
pub const MYPY: Component = Component::pip("mypy", &["mypy==2.5.0"]);
/// Beside dpnp, so that the manual's `python3` has both.
pub const GRPC_PYTHON: Component = Component {
    name: "grpc-python",
    packages: &["grpcio-tools==1.86.1", "mypy-protobuf==5.1.0", "mypy==2.5.0", "types-grpcio", "types-protobuf"],
    ..Component::DPCPP_2026
};
pub const JUPYTER: Component = Component::pip("jupyter", &["ipykernel"]);
pub const DEPLOY_CHECKERS: Component =
    Component::conda("deploy-checkers", &["kubernetes-helm", "docker-compose", "shellcheck"]);
pub const KUBERNETES_VALIDATE: Component = Component::pip("kubernetes-validate", &["kubernetes-validate"]);
pub const SYSTEMD: Component = Component::debian(
    "systemd",
    &["systemd", "libsystemd-shared", "libapparmor1", "libip4tc2", "libkmod2", "libseccomp2"],
);
pub const SLURM: Component = Component::debian(
    "slurm",
    &["slurmd", "slurmctld", "slurm-client", "slurm-wlm-basic-plugins", "libslurm38", "libmunge2", "libhwloc15"],
);

pub const ALL: &[Component] =
    &[OLD_GLIBC, WHEEL_TOOLS, MYPY, GRPC_PYTHON, JUPYTER, DEPLOY_CHECKERS, KUBERNETES_VALIDATE, SYSTEMD, SLURM];

/// Where packages are compiled. Another linker would make cargo build all of `target` again.
pub fn old_glibc_target() -> PathBuf {
    target_directory().join(OLD_GLIBC.name)
}

/// A cargo whose C code and links use [`OLD_GLIBC`].
pub fn cargo_for_old_glibc() -> Command {
    let compiler = OLD_GLIBC.prefix().join("bin/x86_64-conda-linux-gnu-gcc");
    let mut cargo = cargo();
    cargo.env("CARGO_TARGET_DIR", old_glibc_target());
    cargo.env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", &compiler).env("CC_x86_64_unknown_linux_gnu", &compiler);
    // An unoptimised build is for the tests, where these would only cost time.
    cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
    cargo
}
