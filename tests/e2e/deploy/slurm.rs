//! The scripts by themselves, with the variables and the output protocol of slurm.conf(5), and under a real Slurm.

use super::collector::{endpoint, start_unit};
use super::{deployed, recording_variables};
use crate::harness::{Sandbox, eventually, json_of};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output};
use syclscope_tests::components::ship::{DEPLOY_CHECKERS, SLURM};
use syclscope_tests::{in_ci, output_of, product};

const NOBODY: u32 = 65534;
const SCRIPTS: [&str; 2] = ["slurm/task-prolog", "slurm/epilog"];

/// A node with syclscope installed in the sandbox, which every user can read.
struct Node {
    sandbox: Sandbox,
    endpoint: String,
}

impl Node {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o755)).unwrap();
        // Not by `fs::copy`: a child of another test could inherit the open file, and make it busy.
        let install = |from: PathBuf, to: &str| output_of(sandbox.command("install").arg("-D").arg(from).arg(to));
        install(product("syclscope"), "bin/syclscope");
        install(product("libsyclscope.so"), "lib/libsyclscope.so");
        for script in SCRIPTS {
            install(deployed(script), &format!("share/syclscope/{script}"));
        }
        Self { endpoint: endpoint(&sandbox), sandbox }
    }

    /// Slurm gives its scripts no `PATH`.
    fn script(&self, name: &str) -> Command {
        let mut script = Command::new(self.sandbox.path("share/syclscope/slurm").join(name));
        script.env_clear().env("SYCLSCOPE_ENDPOINT", &self.endpoint);
        script
    }

    /// The `NAME=value` of each line that the task prolog prints.
    fn task_prolog(&self, variables: &[(&str, &str)]) -> Vec<String> {
        let printed = output_of(self.script("task-prolog").envs(variables.iter().copied()));
        printed.lines().map(|line| line.strip_prefix("export ").unwrap().to_owned()).collect()
    }

    /// For a job that was submitted from the sandbox's `home`, with this `--output`.
    fn epilog(&self, job: &str, output: Option<&str>) -> Output {
        let mut epilog = self.script("epilog");
        epilog.envs(["SLURM_JOB_UID", "SLURM_JOB_GID"].map(|name| (name, NOBODY.to_string())));
        epilog
            .env("SLURM_JOB_WORK_DIR", self.sandbox.path("home"))
            .envs(output.map(|output| ("SLURM_JOB_STDOUT", output)));
        let ended = epilog
            .env("SLURM_JOB_ID", job)
            .env("SLURMD_NODENAME", "gpu01")
            .env("SLURM_JOB_USER", "nobody")
            .output()
            .unwrap();
        assert!(ended.status.success(), "the node would be drained");
        ended
    }

    /// The runtimes are in root's cache, so the user's program is one that needs none.
    fn build_app(&self) {
        let mut compiler = self.sandbox.command("gcc");
        compiler.arg(deployed("../tests/programs/keeps_a_block.c")).arg("-I").arg(deployed("../include"));
        output_of(compiler.args(["-g", "-ldl", "-o", "app"]));
    }

    fn files_in(&self, directory: &str) -> Vec<String> {
        let files = fs::read_dir(self.sandbox.path(directory)).unwrap();
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
    }
}

#[test]
fn shellcheck_passes_the_scripts() {
    let Some(prefix) = DEPLOY_CHECKERS.available() else { return };
    output_of(
        Command::new(prefix.join("bin/shellcheck"))
            .args(SCRIPTS.map(deployed))
            .arg(deployed("container/make-settings")),
    );
}

#[test]
fn the_task_prolog_exports_values_unquoted_and_never_fails_a_task() {
    let node = Node::new();
    let library = node.sandbox.path("lib/libsyclscope.so").display().to_string();
    assert_eq!(node.task_prolog(&[]), recording_variables(&node.sandbox, &node.endpoint, &library));

    let theirs = "/their tool's $(export x).so";
    let exports = node.task_prolog(&[("XPTI_SUBSCRIBERS", theirs), ("PATH", "/nowhere")]);
    assert!(exports.contains(&format!("XPTI_SUBSCRIBERS={theirs},{library}")), "{exports:?}");

    assert_eq!(node.task_prolog(&[("SYCLSCOPE_SLURM", "off")]), [""; 0]);
    fs::remove_file(library).unwrap();
    assert_eq!(node.task_prolog(&[]), [""; 0]);
}

#[test]
fn the_epilog_leaves_the_summary_as_the_jobs_user() {
    let node = Node::new();
    if !nix::unistd::geteuid().is_root() {
        assert!(!in_ci(), "this test needs root");
        return eprintln!("left out: what needs root");
    }
    let sandbox = &node.sandbox;
    for (directory, owner) in [("home", NOBODY), ("my results", NOBODY), ("of root", 0)] {
        fs::create_dir(sandbox.path(directory)).unwrap();
        chown(sandbox.path(directory), Some(owner), Some(owner)).unwrap();
    }
    let complains = |ended: Output| String::from_utf8_lossy(&ended.stderr).contains("no summary of job 41");
    assert!(complains(node.epilog("41", Some("../my results/%j.out"))), "there is no collector yet");

    let as_user = |program: &str| {
        let mut command = sandbox.command(sandbox.path(program));
        command.uid(NOBODY).gid(NOBODY).env("SYCLSCOPE_ENDPOINT", &node.endpoint);
        command
    };
    let _collector = start_unit(sandbox);

    node.build_app();
    for job in ["41", "42"] {
        let exports = node.task_prolog(&[("SLURM_JOB_ID", job)]);
        let variables = exports.iter().map(|export| export.split_once('=').unwrap());
        output_of(as_user("app").env("SLURM_JOB_ID", job).envs(variables));
    }
    eventually(|| output_of(as_user("bin/syclscope").args(["ps", "--job", "41"])).contains("app").then_some(()));

    // What is in the summary's place is replaced, not written through.
    let (summary, precious) = (sandbox.path("my results/syclscope-41-gpu01.txt"), sandbox.path("home/precious"));
    fs::write(&precious, "kept").unwrap();
    chown(&precious, Some(NOBODY), None).unwrap();
    symlink(&precious, &summary).unwrap();
    assert!(!complains(node.epilog("41", Some("../my results/%j.out"))));
    let text = fs::read_to_string(&summary).unwrap();
    assert!(text.matches("app (pid").count() == 1 && text.contains("keeps_a_block.c:"), "{text}");
    assert_eq!(fs::symlink_metadata(&summary).unwrap().uid(), NOBODY);
    assert_eq!(fs::read_to_string(precious).unwrap(), "kept");

    assert!(complains(node.epilog("41", sandbox.path("of root/job.out").to_str())));
    assert_eq!(node.files_in("of root"), [""; 0]);
    // A job that used no SYCL.
    assert_eq!(node.epilog("43", Some("../my results/%j.out")).stderr, b"");
    assert_eq!(node.files_in("my results"), ["syclscope-41-gpu01.txt"]);

    fs::create_dir(sandbox.path("home/nobody-42")).unwrap();
    chown(sandbox.path("home/nobody-42"), Some(NOBODY), None).unwrap();
    let summaries = ["home", "home/nobody-42"].map(|directory| sandbox.path(directory).join("syclscope-42-gpu01.txt"));
    for (output, written) in [
        (None, [true, false]),
        (Some("%u-%j/out"), [false, true]),
        (Some("%x/out"), [true, false]),
        (Some("/dev/null"), [false, false]),
    ] {
        assert_eq!(node.epilog("42", output).stderr, b"");
        assert_eq!(summaries.each_ref().map(|summary| fs::remove_file(summary).is_ok()), written, "{output:?}");
    }
}

#[test]
fn under_slurm_each_step_has_its_ranks_and_the_epilog_completes_a_killed_run() {
    let (Some(slurm), Some(_)) = (SLURM.available(), crate::access::shared_sandbox()) else { return };
    let node = Node::new();
    node.build_app();
    let mut cluster = node.sandbox.command("timeout");
    cluster.args(["--signal=KILL", "300", "unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]);
    output_of(cluster.arg(deployed("../tests/e2e/deploy/one-node-slurm")).arg(slurm));

    let summary = fs::read_to_string(node.sandbox.path("home/syclscope-1-gpu01.txt")).unwrap();
    assert!(
        summary.contains("job 1 (step 0): 2 of 2 ranks") && summary.contains("job 1 (step 1): 1 of 2 ranks"),
        "{summary}"
    );
    let killed = json_of(&mut node.sandbox.syclscope(&["show", "--json", "--data-dir", "home/killed"]));
    crate::assert_has!(killed, {"processes": [{"job": {"id": "2"}, "live_bytes": 512, "incomplete": false}]});
}
