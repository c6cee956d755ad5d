//! Whatever a program does, and wherever it runs, the library neither harms it nor miscounts.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Run, Sandbox, Setup, Spawned, eventually, line_of, record_python, send_signal};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::fs;
use syclscope_tests::components::guest::OPEN_MPI;
use syclscope_tests::{output_of, product};

/// Turns a hang into a failure.
const TIME_LIMIT: [&str; 4] = ["timeout", "-s", "KILL", "120"];
const NEW_PID_NAMESPACE: [&str; 5] = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"];

fn guest(setup: &Setup, arguments: &[&str]) -> Run {
    let run = setup.record_with(|run| run.args(TIME_LIMIT).arg(setup.program("guest.cpp")).args(arguments));
    assert_eq!(run.status, 0);
    run
}

fn python(script: &str, arguments: &[&str]) -> Option<Run> {
    record_python(&TIME_LIMIT, script, arguments).inspect(|run| assert_eq!(run.status, 0))
}

fn leaked(bytes: u64) -> Value {
    json!([{"kind": "leak", "count": 1, "bytes": bytes, "call_site": {"line": line_of("guest.cpp", "taken")}}])
}

#[test]
fn every_call_that_returned_before_a_sudden_death_is_recorded() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let (daemon, counter) = (Daemon::start(&sandbox, &[]), sandbox.path("count"));
    let check = |process: &Value| {
        let returned = u64::from_ne_bytes(fs::read(&counter).unwrap().try_into().unwrap());
        let [allocations, frees] = ["allocations", "frees"].map(|field| process[field].as_u64().unwrap());
        // Each of the other three threads may have been inside a call.
        assert!((returned..=returned + 3).contains(&allocations), "{returned} returned: {process}");
        assert!((1..=4).contains(&(allocations - frees)) && process["incomplete"] == false, "{process}");
        assert!(process["findings"].as_array().unwrap().iter().any(|finding| finding["kind"] == "held_at_death"));
        fs::remove_file(&counter).unwrap();
    };
    for (how, signal) in [("kill", Some(9)), ("abort", Some(6)), ("segfault", Some(11)), ("_exit", None)] {
        let arguments = ["die-busy", how, counter.to_str().unwrap()];
        let run = setup.record("guest.cpp", &arguments);
        assert_has!(run.report["processes"], [{"end": if signal.is_some() { "killed" } else { "abrupt" }, "signal": signal}]);
        check(&run.processes()[0]);
        assert_eq!(
            fs::read_dir(run.sandbox.path("syclscope")).unwrap().count(),
            2,
            "more than `runs` and `pruned` is left"
        );

        let mut child = setup.program_under_env(&sandbox, "guest.cpp", &arguments).spawn().unwrap();
        assert!(!child.wait().unwrap().success());
        // It is deleted only when all of it is stored.
        eventually(|| (sandbox.journals() == 0).then_some(()));
        check(&daemon.wait_for(child.id(), json!({})));
    }
}

#[test]
fn a_child_that_is_forked_before_sycl_starts_is_recorded() {
    for setup in Setup::on_cpu() {
        for what in ["fork-early", "fork-after-mark"] {
            let mut seen = guest(&setup, &[what]).processes().to_vec();
            seen.sort_by_key(|process| process["live_bytes"].as_u64());
            assert_has!(json!(seen), [
                {"end": "exited", "allocations": 1, "findings": leaked(100)},
                {"end": "exited", "allocations": 1, "findings": leaked(200), "parent_pid": seen[0]["pid"]},
            ]);
        }
    }
}

#[test]
fn a_child_that_is_forked_later_answers_for_its_own_allocations_only() {
    for setup in Setup::all_and_intel_driver() {
        let run = guest(&setup, &["fork-late", "3"]);
        let (parent, name) = (&run.processes()[0], &run.processes()[0]["devices"][0]["name"]);
        assert_has!(run.report["processes"], [
            {"allocations": 1, "frees": 0, "findings": leaked(100)},
            {"allocations": 4, "frees": 3, "findings": leaked(200), "parent_pid": parent["pid"], "devices": [{"name": name}]},
            {"allocations": 1, "frees": 0, "findings": leaked(400), "level_zero_hook": parent["level_zero_hook"]},
        ]);
        assert_eq!(run.notes_with("It was forked"), 2);
    }
}

#[test]
fn a_forked_child_has_a_sender_of_its_own() {
    let Some(setup) = Setup::any() else { return };
    // More than a journal holds.
    let run = guest(&setup, &["fork-late", "1000000"]);
    assert_has!(run.processes()[1], {"allocations": 1_000_001, "dropped_events": 0});
}

#[test]
fn forks_at_awkward_moments_do_no_harm() {
    for setup in Setup::on_cpu().filter(|setup| !setup.plain) {
        assert_has!(guest(&setup, &["fork-unannounced"]).process(), {"allocations": 1, "frees": 1});
        let run = guest(&setup, &["fork-storm"]);
        assert_eq!(run.processes().len(), 21);
        for child in &run.processes()[1..] {
            assert_has!(child, {"end": "abrupt", "allocations": 1, "live_bytes": 200, "buffers": {"created": 0}});
        }
    }
}

#[test]
fn many_threads_and_calls_during_exit_count_once() {
    for setup in Setup::on_cpu().chain(Setup::on_intel_driver()) {
        assert_has!(guest(&setup, &["many-threads"]).process(), {"allocations": 601, "frees": 601});
        assert_has!(guest(&setup, &["during-exit"]).process(), {"end": "exited", "allocations": 4, "frees": 4, "findings": []});
    }
}

#[test]
fn each_multiprocessing_worker_is_a_process() {
    for arguments in [&["fork"][..], &["fork", "late"], &["spawn", "late"], &["forkserver", "late"]] {
        let Some(run) = python("workers.py", arguments) else { return };
        let on_device = |process: &Value| {
            let row = process["memory"].as_array()?.iter().find(|row| row["kind"] == "device")?;
            let [peak, allocations, frees] = ["peak_bytes", "allocations", "frees"].map(|field| row[field].as_u64());
            assert_eq!((allocations, frees), (Some(5), Some(5)));
            peak
        };
        let mut peaks: Vec<_> = run.processes().iter().filter_map(on_device).collect();
        peaks.sort_unstable();
        assert_eq!(peaks, [500, 5000, 10_000, 15_000][2 - arguments.len()..], "{arguments:?}");
    }
}

#[test]
fn a_stack_is_taken_while_another_thread_holds_the_loaders_lock() {
    let Some(run) = python("loader_callback.py", &[]) else { return };
    let events = run.events(&["--kind", "alloc"]);
    let stack = &events.as_array().unwrap().iter().find(|event| event["bytes"] == 777).unwrap()["stack"];
    assert!(stack.as_array().unwrap().iter().any(|frame| frame["line"] == line_of("loader_callback.py", "allocated")));
}

#[test]
fn processes_with_one_pid_are_told_apart() {
    let Some(setup) = Setup::any() else { return };
    let script = r#""$@" leak & "$@" clean; wait; "$@" _exit"#;
    let run = setup.record_with(|run| {
        run.args(["sh", "-c", script, "-"]).args(NEW_PID_NAMESPACE).arg(setup.program("endings.cpp"))
    });
    let mut seen: Vec<_> =
        run.processes().iter().map(|process| format!("{} {}", process["end"], process["live_bytes"])).collect();
    seen.sort();
    assert_eq!(seen, [r#""abrupt" 1000"#, r#""exited" 0"#, r#""exited" 1000"#]);
}

#[test]
fn mpirun_gives_a_process_for_each_rank() {
    let (Some(setup), Some(mpi)) = (Setup::any(), OPEN_MPI.available()) else { return };
    let run = setup.record_with(|run| {
        run.args(TIME_LIMIT).arg(mpi.join("bin/mpirun")).args(["--allow-run-as-root", "--oversubscribe", "-n", "4"]);
        run.arg(setup.program("usm.cpp"))
    });
    let mut seen = run.processes().to_vec();
    seen.sort_by_key(|process| process["job"]["rank"].as_u64());
    let expected = (0..4).map(|rank| json!({"job": {"rank": rank, "ranks": 4}, "end": "exited", "allocations": 7}));
    assert_has!(json!(seen), Value::from_iter(expected));
}

#[test]
fn our_threads_take_no_signal() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let puppet = Puppet::under_env(&setup, &sandbox);
    let masks = eventually(|| {
        let threads = fs::read_dir(format!("/proc/{}/task", puppet.pid())).unwrap().flatten();
        let ours = threads.flat_map(|thread| fs::read_to_string(thread.path().join("status")));
        let masks: Vec<_> = ours
            .filter(|status| status.starts_with("Name:\tsyclscope"))
            .filter_map(|status| u64::from_str_radix(&status.split_once("SigBlk:\t")?.1[..16], 16).ok())
            .collect();
        (masks.len() >= 2).then_some(masks)
    });
    // SIGKILL, SIGSTOP and the C library's own two cannot be blocked.
    assert!(
        masks.iter().all(|mask| !mask == [9, 19, 32, 33].map(|signal| 1 << (signal - 1)).iter().sum::<u64>()),
        "{masks:x?}"
    );
}

#[test]
fn our_own_writes_raise_no_signal() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    // We complain of the endpoint, into a pipe that nobody reads.
    let mut program = setup.under_env(&sandbox, "export SYCLSCOPE_ENDPOINT=nonsense;");
    output_of(program.arg(setup.program("endings.cpp")).arg("clean").stderr(std::io::pipe().unwrap().1));

    // Neither the journal nor the Level Zero layer fits.
    let Some(setup) = Setup::any_soft_gpu() else { return };
    output_of(setup.under_env(&sandbox, "ulimit -f 1;").arg(setup.program("endings.cpp")).arg("clean"));
}

#[test]
fn a_program_with_no_standard_streams_finds_a_collector_that_starts_later() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let mut program = setup.under_env(&sandbox, "exec <&- >&- 2>&-;");
    let program = Spawned(program.arg(setup.program("guest.cpp")).arg("pause").spawn().unwrap());
    eventually(|| (sandbox.journals() == 1).then_some(()));
    Daemon::start(&sandbox, &[]).wait_for(program.0.id(), json!({"end": "running", "allocations": 1}));
}

#[test]
fn a_full_tmpfs_drops_events_and_raises_no_sigbus() {
    let Some(setup) = Setup::any() else { return };
    for fills_first in [true, false] {
        let sandbox = Sandbox::new();
        fs::create_dir(sandbox.path("tiny")).unwrap();
        // The FIFOs let the test fill the file system, which it cannot see, once the journal is there.
        let fill = "cat /dev/zero >tiny/filler 2>/dev/null";
        let script = format!(
            r#"mount -t tmpfs -o size=8m none tiny; mkfifo go full
               (read word <go; {fill} || echo >full) >/dev/null 2>&1 &
               {} exec "$@""#,
            if fills_first { format!("{fill} || true;") } else { String::new() }
        );
        let mut program = setup.under_env(&sandbox, "");
        program.env("SYCLSCOPE_ENDPOINT", "unix:tiny/socket");
        program.args(["unshare", "--map-root-user", "--mount", "sh", "-ec", &script, "-"]);
        let mut puppet = Puppet::start(program.arg(setup.program("endings.cpp")).arg("obey"));
        fs::write(sandbox.path("go"), "\n").unwrap();
        fs::read(sandbox.path("full")).unwrap();
        puppet.allocate(50_000, 64);
        let said = puppet.finish();
        assert!(said.contains(if fills_first { "cannot keep a journal" } else { "the journal is full" }), "{said}");
    }
}

#[test]
fn a_stopped_collector_and_a_full_journal_keep_no_program_waiting() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut connected = daemon.connected_puppet(&setup);
    daemon.suspend();
    let pid = connected.pid();
    // More than a journal holds.
    connected.allocate(1_000_000, 64);
    assert!(connected.finish().contains("the journal is full"));

    daemon.resume();
    daemon.wait_for(pid, json!({"end": "exited", "incomplete": true}));
}

#[test]
fn an_exit_does_not_wait_for_a_stopped_collector_over_tcp() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::over_tcp(&sandbox);
    let mut program = setup.under_env(&sandbox, "");
    program.env("SYCLSCOPE_ENDPOINT", &daemon.endpoint).env("SYCLSCOPE_INGEST_TOKEN_FILE", "ingest");
    // Far more than the second that is promised, and less than the sender waits for an answer.
    program.args(["timeout", "-s", "KILL", "45"]).arg(setup.program("endings.cpp")).arg("obey");
    let mut puppet = Puppet::start(&mut program);
    daemon.suspend();
    puppet.allocate(1000, 64);
    puppet.finish();
}

#[test]
fn run_works_as_a_containers_first_process() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    // The orphan is reaped by nobody but `run`, and until then it can be signalled.
    let script = r#"orphan=$(/bin/sh -c '/bin/sleep 0.1 >&- & echo $!')
                    while kill -0 $orphan 2>&-; do /bin/sleep 0.05; done; exec "$0" obey"#;
    let mut container = sandbox.command(NEW_PID_NAMESPACE[0]);
    container.args(&NEW_PID_NAMESPACE[1..]).args(["env", "PATH=/nowhere"]).arg(product("syclscope"));
    container.args(["run", "--json", "report.json", "/bin/sh", "-c", script]).arg(setup.program("endings.cpp"));
    let mut puppet = Puppet::start(setup.apply(&mut container));

    let first = fs::read_to_string(format!("/proc/{0}/task/{0}/children", puppet.pid())).unwrap();
    let _input = puppet.process.0.stdin.take();
    send_signal(first.trim().parse().unwrap(), Signal::SIGTERM);
    assert_eq!(puppet.process.0.wait().unwrap().code(), Some(143));
    assert_has!(sandbox.read_json("report.json")["processes"], [{"end": "killed", "signal": 15, "live_bytes": 1000}]);
}
