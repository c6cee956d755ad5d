//! However a program ends, `run` tells the truth about it and leaves its status alone.

use crate::assert_has;
use crate::harness::{Puppet, Sandbox, Setup, send_signal};
use nix::sys::signal::Signal;
use serde_json::json;
use std::os::unix::process::CommandExt;
use syclscope_tests::Device;

#[test]
fn each_way_to_end() {
    let held = json!([{"kind": "held_at_death", "count": 1, "bytes": 1000}]);
    // Before 2025.3 the OpenCL adapter crashes on a free in a static destructor, with or without us.
    let usual = Setup::all().filter(|setup| (setup.device == Device::Cpu) == (setup.runtime.release >= "2025.3"));
    for setup in usual.chain(Setup::on_intel_driver()) {
        for (how, status, processes) in [
            // The free is in a static destructor.
            ("clean", 0, json!([{"end": "exited", "frees": 1, "findings": []}])),
            ("fail", 7, json!([{"end": "exited", "findings": []}])),
            ("_exit", 0, json!([{"end": "abrupt", "findings": held}])),
            ("kill", 137, json!([{"end": "killed", "signal": 9, "findings": held}])),
            ("abort", 134, json!([{"end": "killed", "signal": 6, "findings": held}])),
            ("segfault", 139, json!([{"end": "killed", "signal": 11, "findings": held}])),
            ("exec", 0, json!([{"end": "abrupt", "findings": held}, {"end": "exited", "findings": []}])),
            ("fork", 0, json!([{"end": "exited", "allocations": 2, "frees": 2, "failed_frees": 0, "findings": []}])),
            ("close", 0, json!([{"end": "exited", "allocations": 50_001, "frees": 50_001, "dropped_events": 0}])),
        ] {
            let run = setup.record("endings.cpp", &[how]);
            assert_eq!(run.status, status, "{how}");
            assert_has!(run.report["processes"], processes);
        }
    }
}

#[test]
fn a_signal_to_run_reaches_the_program() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let mut run = sandbox.syclscope(&["run", "--json", "report.json"]);
    let mut puppet = Puppet::start(setup.apply(&mut run).arg(setup.program("endings.cpp")).arg("obey"));
    assert_eq!(puppet.process.signal(Signal::SIGTERM).code(), Some(143));
    assert_has!(sandbox.read_json("report.json")["processes"], [{"end": "killed", "signal": 15, "live_bytes": 1000}]);
}

#[test]
fn a_signal_to_the_whole_group_reaches_the_program_once() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let mut run = sandbox.syclscope(&["run"]);
    let puppet =
        Puppet::start(setup.apply(&mut run).process_group(0).arg(setup.program("endings.cpp")).arg("count-signals"));
    nix::sys::signal::killpg(nix::unistd::Pid::from_raw(puppet.pid() as i32), Signal::SIGUSR1).unwrap();
    // Time for a second one to come, if it were going to.
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert!(puppet.finish().starts_with("1 signals"));
}

#[test]
fn our_threads_do_not_keep_a_program_whose_main_has_left() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = setup.record_with(|run| {
        run.args(["timeout", "-s", "KILL", "60"]).arg(setup.program("endings.cpp")).arg("pthread_exit")
    });
    assert_has!(run.process(), {"end": "exited", "frees": 1, "findings": []});
    assert_eq!(run.stdout, "still buffered");
}

#[test]
fn the_program_inherits_its_signals_and_descriptors_unchanged() {
    let sandbox = Sandbox::new();
    let probe = "grep SigBlk /proc/self/status; trap -p; ls /proc/self/fd";
    let under = |wrapper: &[&std::ffi::OsStr]| {
        let mut shell = sandbox.command("bash");
        syclscope_tests::output_of(
            shell.args(["-c", r#"trap '' HUP; exec "$@""#, "-"]).args(wrapper).args(["bash", "-c", probe]),
        )
    };
    assert_eq!(under(&[syclscope_tests::product("syclscope").as_os_str(), "run".as_ref()]), under(&[]));
}

#[test]
fn children_are_followed_and_a_survivor_stays_running() {
    let Some(setup) = Setup::any() else { return };
    // The survivor holds the FIFO open until the test has read the report.
    let script = r#"
        "$0" leak & "$0" clean; wait
        mkfifo input ready
        "$0" obey <input >ready 2>/dev/null &
        sleep 600 >input 2>/dev/null &
        echo $!
        read word <ready"#;
    let run = setup.record_with(|run| run.args(["sh", "-c", script]).arg(setup.program("endings.cpp")));
    send_signal(run.stdout.trim().parse().unwrap(), Signal::SIGKILL);
    let processes = run.processes();
    let mut seen: Vec<_> = processes
        .iter()
        .map(|process| (process["end"].as_str().unwrap(), process["live_bytes"].as_u64().unwrap()))
        .collect();
    seen.sort_unstable();
    assert_eq!(seen, [("exited", 0), ("exited", 1000), ("running", 1000)]);
}
