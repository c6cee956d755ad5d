//! Programs in containers, which are namespaces here, under one collector for their node.

use crate::access::{OWNER, READER, as_user, node_collector, scraping, shared_sandbox, with_our_files};
use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, assert_fails, eventually, has, json_lines, json_of};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};
use syclscope_tests::{output_of, product};

const SPOOL: &str = "c.sock.spool";

/// Root's container, with the mounts of `deploy/helm/workload.yaml`. Its first process is `endings obey`.
struct Pod<'a> {
    program: Puppet,
    sandbox: &'a Sandbox,
}

impl<'a> Pod<'a> {
    fn start(setup: &Setup, sandbox: &'a Sandbox, name: &str) -> Self {
        let script = format!(r#"mkdir -p {SPOOL}/$0; mount --bind {SPOOL}/$0 {SPOOL}; POD_NAME=$0 exec "$1" obey"#);
        let mut pod = setup.under_env(sandbox, "");
        pod.env("SYCLSCOPE_ENDPOINT", "unix:c.sock").args(["unshare", "--pid", "--mount-proc", "--kill-child"]);
        Self {
            program: Puppet::start(pod.args(["sh", "-ec", &script, name]).arg(setup.program("endings.cpp"))),
            sandbox,
        }
    }

    /// As `kubectl exec` does. There `$0` is `syclscope`.
    fn exec(&self, script: &str) -> Command {
        let first = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.program.pid())).unwrap();
        let mut command = self.sandbox.command("nsenter");
        command
            .args(["--pid", "--mount", "--wd", "--target", first.trim(), "bash", "-c", script])
            .arg(product("syclscope"));
        command.env("SYCLSCOPE_ENDPOINT", "unix:c.sock");
        command
    }

    fn sees(&self) -> Value {
        json_of(&mut self.exec("$0 show --json"))["processes"].take()
    }
}

fn wait_for_all(daemon: &Daemon, expected: Value) -> Value {
    eventually(|| {
        Some(json_of(&mut daemon.cli(&["show", "--json"]))["processes"].take()).filter(|all| has(all, &expected))
    })
}

#[test]
fn root_in_a_pod_reaches_only_its_own_recordings_journals_and_metrics() {
    let (Some(setup), Some(sandbox)) = (Setup::any(), shared_sandbox()) else { return };
    let daemon = node_collector(&sandbox);
    let _on_the_node = Puppet::sending_to(&setup, &sandbox, &daemon.endpoint);
    let [mut ours, _theirs] = ["ours", "theirs"].map(|name| Pod::start(&setup, &sandbox, name));
    let all = wait_for_all(&daemon, json!([{"allocations": 1}, {"allocations": 1}, {"allocations": 1}]));

    assert_has!(ours.sees(), [{"job": {"pod": "ours"}, "held_now": [{"call_site": {"function": "main"}}]}]);
    let as_reader = format!("setpriv --groups={} $0 ps --json", READER + 1000);
    assert_has!(json_of(&mut ours.exec(&as_reader)), {"processes": [{"id": all[1]["id"]}]});
    let their_id = all[2]["id"].as_str().unwrap();
    assert_fails(&mut ours.exec(&format!("$0 events {their_id}")), "no recorded process");
    assert_fails(&mut ours.exec(&format!("$0 mark --pid {their_id} foreign")), "nothing was marked");
    let journals = output_of(&mut ours.exec(&format!("find {SPOOL} -type f")));
    assert_eq!(journals, format!("{SPOOL}/{}.journal\n", all[1]["id"].as_str().unwrap()));
    let page = output_of(&mut ours.exec(&scraping(&daemon)));
    assert!(page.contains(r#""ours""#) && !page.contains("theirs") && page.contains("scrape_restricted 1"), "{page}");

    output_of(&mut ours.exec("$0 mark own"));
    // The collector can have this only from the pod's folder.
    daemon.suspend();
    ours.program.allocate(1, 70);
    ours.program.process.signal(Signal::SIGKILL);
    daemon.resume();
    let killed = json!({"marks": [{"name": "own"}], "live_bytes": 1070, "findings": [{"kind": "held_at_death"}, {}], "incomplete": false});
    wait_for_all(&daemon, json!([{"marks": []}, killed, {"marks": []}]));
}

#[test]
fn a_pod_keeps_its_recordings_through_an_outage_and_the_next_pod_does_not_get_them() {
    let (Some(setup), Some(sandbox)) = (Setup::any(), shared_sandbox()) else { return };
    node_collector(&sandbox).process.signal(Signal::SIGTERM);
    Pod::start(&setup, &sandbox, "earlier").program.finish();
    // The kernel is now free to give it the inode of the earlier one's namespace.
    let later = Pod::start(&setup, &sandbox, "later");
    let mut daemon = node_collector(&sandbox);
    for _ in 0..2 {
        wait_for_all(&daemon, json!([{"end": "exited"}, {"allocations": 1}]));
        assert_has!(later.sees(), [{"job": {"pod": "later"}}]);
        daemon.process.signal(Signal::SIGTERM);
        daemon = node_collector(&sandbox);
    }
}

#[test]
fn a_pods_folder_is_removed_once_it_is_mounted_nowhere() {
    let Some(sandbox) = shared_sandbox() else { return };
    for folder in ["ended", "idle"].map(|name| sandbox.path(SPOOL).join(name)) {
        fs::create_dir_all(&folder).unwrap();
        File::open(folder).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    }
    let script = format!("mount --bind {SPOOL}/idle {SPOOL}; echo ready; read -r line");
    let _idle = Puppet::start(sandbox.command("unshare").args(["--mount", "sh", "-ec", &script]));
    // It makes its first round before it stops.
    node_collector(&sandbox).process.signal(Signal::SIGTERM);
    let sees_all = fs::read_link("/proc/self/ns/pid").unwrap().as_os_str() == "pid:[4026531836]";
    assert_eq!(["ended", "idle"].map(|name| sandbox.path(SPOOL).join(name).exists()), [!sees_all, true]);
}

#[test]
fn a_user_on_the_node_sees_and_marks_what_runs_in_their_container() {
    let (Some(setup), Some(sandbox)) = (Setup::any(), shared_sandbox()) else { return };
    let daemon = node_collector(&sandbox);
    // Apptainer keeps the user's id, and with `--containall` has a PID namespace.
    let mut user = as_user(&sandbox, OWNER);
    setup.recording(with_our_files(&mut user, &daemon, "sh"), r#"exec "$1" obey"#).arg(setup.program("endings.cpp"));
    let mut contained = sandbox.command("unshare");
    contained.args(["--pid", "--mount-proc", "--kill-child"]).arg(user.get_program()).args(user.get_args());
    let job = Puppet::start(contained.envs(user.get_envs().filter_map(|(name, value)| Some((name, value?)))));
    daemon.wait_for(1, json!({"uid": OWNER, "allocations": 1}));
    let cli = |arguments: &[&str]| {
        json_of(with_our_files(&mut as_user(&sandbox, OWNER), &daemon, product("syclscope")).args(arguments))
    };
    cli(&["mark", "outside"]);
    job.finish();
    assert_has!(cli(&["show", "--json"]), {"processes": [{"pid": 1, "marks": [{"name": "outside"}]}]});
}

#[test]
fn processes_that_share_a_pid_are_named_by_their_ids_and_have_their_node() {
    let (Some(setup), sandbox) = (Setup::any(), Sandbox::new()) else { return };
    let daemon = Daemon::start_with(&sandbox, |collector| _ = collector.env("SYCLSCOPE_NODE", "gpu-7"));
    let _pods = [("pod-a", 10), ("pod-b", 20)].map(|(name, bytes)| {
        let mut pod = setup.under_env(&sandbox, "");
        pod.args(["unshare", "--map-root-user", "--uts", "--pid", "--kill-child"]);
        pod.args(["sh", "-ec", r#"hostname "$0"; exec "$1" obey"#, name]).arg(setup.program("endings.cpp"));
        let mut pod = Puppet::start(pod.env("SYCLSCOPE_NODE", "another"));
        pod.allocate(1, bytes);
        pod
    });
    let listed = eventually(|| {
        let listed = json_of(&mut daemon.cli(&["ps", "--json"]))["processes"].take();
        (listed[0]["allocations"] == 2 && listed[1]["allocations"] == 2).then_some(listed)
    });
    assert_has!(listed, [{"pid": 1, "host": "pod-a", "node": "gpu-7"}, {"pid": 1, "host": "pod-b", "node": "gpu-7"}]);

    let id = &listed[0]["id"].as_str().unwrap()[..12];
    assert!(output_of(&mut daemon.cli(&["ps"])).contains(id));
    let shown = output_of(&mut daemon.cli(&["show", id]));
    assert!(shown.contains(id) && shown.contains("on gpu-7 in pod-a") && !shown.contains("pod-b"), "{shown}");
    let events = json_lines(&output_of(&mut daemon.cli(&["events", id, "--kind", "alloc", "--json"])));
    assert_has!(events, [{"bytes": 1000}, {"bytes": 10}]);
    let exported = output_of(&mut daemon.cli(&["export", id, "--format", "csv", "--output", "-"]));
    assert!(exported.contains("pod-a") && !exported.contains("pod-b"), "{exported}");

    assert_fails(&mut daemon.cli(&["mark", "--pid", "1", "which"]), "2 running processes have PID 1");
    output_of(&mut daemon.cli(&["mark", "--pid", id, "first"]));
    let both: Value = json_of(&mut daemon.cli(&["show", "1", "--json"]));
    assert_has!(both, {"processes": [{"marks": [{"name": "first"}]}, {"marks": []}]});
    assert_fails(&mut daemon.cli(&["show", "0123456789ab"]), "no recorded process has id 0123456789ab");
}
