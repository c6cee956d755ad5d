//! 200,000 leaked call paths: every view is bounded in its memory and in its output.

use crate::assert_has;
use crate::harness::{Daemon, Sandbox, Setup, json_of};
use serde_json::json;
use std::fs;
use std::process::{Command, Stdio};
use syclscope_tests::{memory_kibibytes, output_of, product};

const PATHS: u64 = 200_000;
const MAX_KIBIBYTES: u64 = 256 << 10;
/// Runs a command, and then prints the most memory that it or a child had.
const MEASURE: &str = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=open('out', 'w'))
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";

fn measured(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.command("python3");
    command.args(["-c", MEASURE]).arg(product("syclscope")).args(arguments).stdin(Stdio::null());
    command
}

#[track_caller]
fn assert_small(command: &mut Command) {
    let kibibytes: u64 = output_of(command).trim().parse().unwrap();
    assert!(kibibytes < MAX_KIBIBYTES, "{command:?} took {kibibytes} KiB");
}

#[test]
fn they_are_recorded_shown_exported_and_reported_in_256_mib_each() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let sandbox = Sandbox::new();
    assert_small(setup.apply(&mut measured(&sandbox, &["run"])).arg(setup.program("burst.cpp")).arg(PATHS.to_string()));
    let leak = json!({"kind": "leak", "count": PATHS, "bytes": 16 * PATHS, "call_paths": PATHS});
    let mut process = json_of(&mut sandbox.syclscope(&["show", "--json"]))["processes"][0].take();
    // On a slow machine it runs for long enough to grow too.
    process["findings"].as_array_mut().unwrap().retain(|finding| finding["kind"] != "growth");
    assert_has!(process, {"dropped_events": 0, "findings": [leak], "held_at_peak": [{"count": PATHS}]});

    assert_small(&mut measured(&sandbox, &["show"]));
    assert!(fs::read_to_string(sandbox.path("out")).unwrap().lines().count() < 150);
    assert_small(&mut measured(&sandbox, &["report", "--output", "r.html"]));
    assert!(sandbox.path("r.html").metadata().unwrap().len() < 5_000_000);
    assert!(fs::read_to_string(sandbox.path("r.html")).unwrap().contains("for advice in a report"));
    for format in ["pprof", "perfetto", "parquet", "csv", "pytorch"] {
        assert_small(&mut measured(&sandbox, &["export", "--format", format, "--output", "/dev/null"]));
    }
}

#[test]
fn a_daemon_drops_none_and_many_queries_at_once_take_turns() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut program = setup.program_under_env(&sandbox, "burst.cpp", &[&PATHS.to_string()]);
    let mut program = program.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    assert!(program.wait().unwrap().success());
    daemon.wait_for(program.id(), json!({"end": "exited", "allocations": PATHS, "dropped_events": 0}));
    let ask = |_| daemon.cli(&["export", "--format", "pprof", "--output", "/dev/null"]).spawn().unwrap();
    Vec::from_iter((0..6).map(ask)).into_iter().for_each(|mut query| assert!(query.wait().unwrap().success()));
    // A client with gRPC's default limit gets its answers too.
    assert_has!(daemon.query("GetProfile", json!({"process": {"pid": program.id()}}))[0], {"holders": [{"callPaths": PATHS.to_string()}]});
    let kibibytes = memory_kibibytes(daemon.pid(), "VmHWM");
    // Each takes 80 MiB while it is worked out. Answers that are on their way come on top of the one at work.
    assert!(kibibytes < MAX_KIBIBYTES * 3 / 2, "the daemon took {kibibytes} KiB");
}
