//! The tarball, the wheel and `cargo install`. They are built unoptimised here, and share their dependencies.

mod python;

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, json_of, line_of, source_of};
use crate::manual::Page;
use serde_json::json;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use syclscope_tests::components::ship::{OLD_GLIBC, WHEEL_TOOLS, cargo_for_old_glibc, old_glibc_target};
use syclscope_tests::{cargo, in_ci, output_of, repository, target_directory};

const VERSION: &str = env!("CARGO_PKG_VERSION");

struct Packages {
    wheel: PathBuf,
}

fn documented(start: &str) -> String {
    Page::read("docs/install.md").command(start).to_owned()
}

fn packages() -> Option<&'static Packages> {
    static BUILT: OnceLock<Packages> = OnceLock::new();
    OLD_GLIBC.available().and(WHEEL_TOOLS.available())?;
    Some(BUILT.get_or_init(|| {
        // Not `target/dist`, where an unoptimised build could be taken for a release.
        let dist = old_glibc_target().join("dist");
        let _ = fs::remove_dir_all(&dist);
        let command = documented("cargo xtask package");
        output_of(cargo().args(command.split(' ').skip(1)).args(["--debug", "--output"]).arg(&dist));
        Packages { wheel: dist.join(format!("syclscope-{VERSION}-py3-none-manylinux_2_28_x86_64.whl")) }
    }))
}

impl Packages {
    /// Returns the prefix.
    fn unpack(&self, sandbox: &Sandbox) -> PathBuf {
        self.run(sandbox, &documented("tar "));
        sandbox.path(&format!("syclscope-{VERSION}-x86_64-linux"))
    }

    /// Installs the wheel into a new environment of this Python, and returns its prefix.
    fn install(&self, sandbox: &Sandbox, python: &Path) -> PathBuf {
        output_of(sandbox.command(python).args(["-m", "venv", "venv"]));
        self.run(sandbox, &format!("venv/bin/{} --no-index", documented("pip install")));
        sandbox.path("venv")
    }

    fn run(&self, sandbox: &Sandbox, command: &str) {
        let script = command.replace("target/dist", "\"$0\"");
        output_of(sandbox.command("sh").args(["-c", &script]).arg(self.wheel.parent().unwrap()));
    }
}

/// A shell to which the checkout and its build folder are empty.
fn shell_away_from_the_checkout(sandbox: &Sandbox, prefix: &Path, script: &str) -> Command {
    let hide = r#"set -e; mount -t tmpfs none "$1"; mount -t tmpfs none "$2"; PATH=$3:$PATH; "#;
    let mut shell = sandbox.command("unshare");
    shell.args(["--map-root-user", "--mount", "sh", "-c", &format!("{hide}{script}"), "sh"]);
    shell.arg(target_directory()).arg(repository()).arg(prefix.join("bin"));
    shell
}

fn assert_run_and_env_work(sandbox: &Sandbox, prefix: &Path) {
    let Some(setup) = Setup::any() else { return };
    let shell = |script| {
        let mut shell = shell_away_from_the_checkout(sandbox, prefix, script);
        setup.apply(&mut shell);
        shell
    };
    if !in_ci() && !shell("true").status().is_ok_and(|status| status.success()) {
        return eprintln!("left out: what needs a mount namespace");
    }
    for program in ["usm", "endings"] {
        fs::copy(setup.program(&format!("{program}.cpp")), sandbox.path(program)).unwrap();
    }

    let report = json_of(&mut shell("syclscope run --json report -- ./usm; cat report"));
    let process = &report["processes"][0];
    assert_has!(process, {"end": "exited", "incomplete": false, "live_bytes": 3 * 4096 + 77});
    let leak = process["findings"].as_array().unwrap().iter().find(|finding| finding["bytes"] == 3 * 4096).unwrap();
    assert_has!(leak["stack"][0], {"function": "load", "line": line_of("usm.cpp", "load")});

    let daemon = Daemon::start(sandbox, &[]);
    let mut program = Puppet::start(&mut shell(r#"eval "$(syclscope env)"; exec ./endings obey"#));
    program.allocate(2, 1000);
    let pid = program.pid();
    assert_eq!(program.finish(), "");
    daemon.wait_for(pid, json!({"end": "exited", "incomplete": false, "live_bytes": 1000}));
}

fn assert_has_its_files(prefix: &Path, library: &str) {
    for (file, texts) in [
        ("include/syclscope.h", &["syclscope_mark"][..]),
        ("share/doc/syclscope/LICENSE", &["Apache License"]),
        // The last is the C library's own, from deep inside the crate.
        ("share/doc/syclscope/THIRD-PARTY-NOTICES", &["\ntokio v", "Tokio Contributors", "For Zstandard software"]),
        ("share/man/man1/syclscope.1", &[".TH", "collector"]),
        ("share/bash-completion/completions/syclscope", &["complete -F"]),
        ("share/zsh/site-functions/_syclscope", &["#compdef syclscope"]),
        ("share/fish/vendor_completions.d/syclscope.fish", &["complete -c syclscope"]),
        ("share/syclscope/query.proto", &["service QueryService"]),
        ("lib/systemd/system/syclscope.service", &["ExecStart="]),
    ] {
        let content = fs::read_to_string(prefix.join(file)).unwrap();
        assert!(texts.iter().all(|text| content.contains(text)), "{file} lacks one of {texts:?}");
    }
    let exports =
        output_of(Sandbox::new().command(prefix.join("share/syclscope/slurm/task-prolog")).env("LC_ALL", "C"));
    assert!(exports.contains(&format!("LD_PRELOAD={}/{library}\n", prefix.display())), "{exports}");
}

#[test]
fn the_tarball_works_where_it_is_unpacked() {
    let (Some(packages), sandbox) = (packages(), Sandbox::new()) else { return };
    let prefix = packages.unpack(&sandbox);
    assert_run_and_env_work(&sandbox, &prefix);
    assert_has_its_files(&prefix, "lib/libsyclscope.so");
}

#[test]
fn the_wheel_works_once_pip_has_installed_it() {
    let (Some(packages), sandbox) = (packages(), Sandbox::new()) else { return };
    let prefix = packages.install(&sandbox, Path::new("python3"));
    assert_run_and_env_work(&sandbox, &prefix);
    assert_has_its_files(&prefix, "bin/libsyclscope.so");
}

#[test]
fn cargo_install_from_git_brings_the_library() {
    // First, since it builds in the same directory.
    let (Some(_), sandbox) = (packages(), Sandbox::new()) else { return };
    let source = old_glibc_target().join("source.git");
    commit_the_working_tree(&source);
    let mut install = cargo_for_old_glibc();
    // The cargo that runs us has set it, from the checkout's configuration.
    install.env_remove("SYCLSCOPE_EMBED_LIBRARY");
    let command = documented("cargo install");
    assert_eq!(Page::read("README.md").command("cargo install"), command);
    install.args(command.split(' ').skip(1).map(|word| word.replace("$PWD", source.to_str().unwrap())));
    output_of(install.args(["--debug", "--root"]).arg(sandbox.path("cargo")));

    // The ranks of a job all find the library missing at once.
    let rank = || output_of(sandbox.command(sandbox.path("cargo/bin/syclscope")).arg("env"));
    let exports = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(rank)).map(|rank| rank.join().unwrap()));
    assert!(exports.iter().all(|other| *other == exports[0]));
    assert_run_and_env_work(&sandbox, &sandbox.path("cargo"));
}

/// The same files give the same commit, which cargo need not build again.
fn commit_the_working_tree(destination: &Path) {
    let _ = fs::remove_dir_all(destination);
    for arguments in [&["init"][..], &["add", "--all"], &["commit", "--message=Test"]] {
        let mut git = Command::new("git");
        git.current_dir(repository()).env("GIT_DIR", destination).env("GIT_WORK_TREE", repository());
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env_remove("GIT_INDEX_FILE");
        git.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2026-01-01T00:00:00Z")));
        output_of(git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]).args(arguments));
    }
}

#[test]
fn the_packages_need_nothing_newer_than_glibc_2_28() {
    let (Some(packages), sandbox) = (packages(), Sandbox::new()) else { return };
    let audit = output_of(Command::new(WHEEL_TOOLS.prefix().join("bin/auditwheel")).arg("show").arg(&packages.wheel));
    let oldest = audit.split_once("\"manylinux_2_").and_then(|(_, rest)| rest.split_once('_')?.0.parse::<u8>().ok());
    assert!(oldest.is_some_and(|minor| minor <= 28), "{audit}");

    let prefix = packages.unpack(&sandbox);
    let [syclscope, library] = ["bin/syclscope", "lib/libsyclscope.so"].map(|file| prefix.join(file));
    let dynamic = output_of(Command::new("readelf").arg("--dynamic").args([&syclscope, &library]));
    assert!(dynamic.contains("(NEEDED)") && !dynamic.contains("PATH)"), "a run path is left: {dynamic}");

    let mut compiler = sandbox.command(OLD_GLIBC.prefix().join("bin/x86_64-conda-linux-gnu-gcc"));
    compiler.arg(source_of("keeps_a_block.c")).arg("-I").arg(prefix.join("include"));
    output_of(compiler.args(["-ldl", "-o", "old"]));
    // The second directory has libgcc_s.
    let [glibc, gcc] = ["x86_64-conda-linux-gnu/sysroot/lib64", "lib"].map(|path| OLD_GLIBC.prefix().join(path));
    let loader = glibc.join("ld-2.28.so");
    let libraries = ["--inhibit-cache", "--library-path", &format!("{}:{}", glibc.display(), gcc.display())];
    let mut run = sandbox.command(&loader);
    // Started by its loader, a program cannot tell where it is.
    run.env("SYCLSCOPE_LIBRARY", library).args(libraries).arg(syclscope).args(["run", "--json", "report", "--"]);
    assert_eq!(output_of(run.arg(&loader).args(libraries).arg("./old")), "2.28\n");
    let report = sandbox.read_json("report");
    assert_has!(report, {"processes": [{"end": "exited", "live_bytes": 512, "marks": [{"name": "start"}]}]});
}
