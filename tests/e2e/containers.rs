//! Programs in containers, which are namespaces here, under one collector for their node.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, assert_fails, eventually, json_lines, json_of};
use serde_json::Value;
use syclscope_tests::output_of;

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
