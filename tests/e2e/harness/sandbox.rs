//! The files and variables of one test.

use serde_json::Value;
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use syclscope_tests::{output_of, product, repository};

const INGEST_TOKEN: &str = "for-programs-0123456789";
const QUERY_TOKEN: &str = "for-readers-0123456789";

/// A temporary folder that is a test's working directory, and stands in for the user's state and runtime directories.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a copy of a recording of `tests/fixtures` as `data`.
    pub fn with_fixture(name: &str) -> Self {
        let sandbox = Self::new();
        output_of(sandbox.command("cp").arg("-r").arg(repository().join("tests/fixtures").join(name)).arg("data"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    #[track_caller]
    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("XDG_STATE_HOME", self.0.path()).env("XDG_RUNTIME_DIR", self.0.path()).current_dir(self.0.path());
        for inherited in [
            "SYCLSCOPE_ENDPOINT",
            "XPTI_SUBSCRIBERS",
            "XPTI_FRAMEWORK_DISPATCHER",
            "UR_ENABLE_LAYERS",
            "LD_LIBRARY_PATH",
            "LD_PRELOAD",
            "KOKKOS_TOOLS_LIBS",
            "KOKKOS_PROFILE_LIBRARY",
        ] {
            command.env_remove(inherited);
        }
        command
    }

    pub fn syclscope(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(product("syclscope"));
        command.args(arguments);
        command
    }

    /// How many journals wait in the default collector's spool.
    pub fn journals(&self) -> usize {
        fs::read_dir(self.path("syclscope/collector.sock.spool")).map_or(0, Iterator::count)
    }

    /// Writes the kernel driver's `fdinfo` for a process, with these lines of totals. A collector reads it if its
    /// `SYCLSCOPE_PROC` is the sandbox's folder `proc`.
    pub fn charge(&self, pid: u32, totals: &str) {
        let draft = self.path("draft").join(pid.to_string());
        fs::create_dir_all(draft.join("fdinfo")).unwrap();
        std::os::unix::fs::symlink(format!("/proc/{pid}/maps"), draft.join("maps")).unwrap();
        let fdinfo = format!("drm-driver:\txe\ndrm-client-id:\t7\ndrm-pdev:\t0000:03:00.0\n{totals}");
        fs::write(draft.join("fdinfo/5"), fdinfo).unwrap();
        fs::rename(self.path("draft"), self.path("proc")).unwrap();
    }

    /// Writes the tokens, a certificate for loopback, and a `c.toml` that names them.
    pub fn configure_tcp(&self, with_tls: bool) {
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let tls = if with_tls { "certificate_file = 'certificate.pem'\nkey_file = 'key.pem'" } else { "" };
        let tokens = "ingest_token_file = 'ingest'\nquery_token_file = 'query'";
        for (name, text) in [
            ("ingest", format!("{INGEST_TOKEN}\n")),
            ("query", format!("\u{feff}{QUERY_TOKEN}\r\n")),
            ("certificate.pem", certified.cert.pem()),
            ("key.pem", certified.signing_key.serialize_pem()),
            ("c.toml", format!("listen = '127.0.0.1:0'\n[tcp]\n{tokens}\n{tls}")),
        ] {
            fs::write(self.path(name), text).unwrap();
        }
    }
}
