//! Events are not lost where they can be kept, and a loss has its true number, class and cause.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, eventually, has, json_lines, json_of, line_of};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::fs;
use syclscope_tests::{output_of, product};

/// 4 MiB, in the shell's blocks.
const SMALL_JOURNAL: &str = "ulimit -f 8192;";

fn puppet(setup: &Setup, sandbox: &Sandbox, prelude: &str, program: &str, arguments: &[&str]) -> Puppet {
    Puppet::start(setup.under_env(sandbox, prelude).arg(setup.program(program)).args(arguments))
}

/// Waits for the summary of the only process, which unlike `show` costs the same for any number of stacks.
#[track_caller]
fn summary_when(daemon: &Daemon, is_there: impl Fn(&Value) -> bool) -> Value {
    eventually(|| json_of(&mut daemon.cli(&["ps", "--json"]))["processes"].get(0).cloned().filter(&is_there))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn an_unfinished_record_at_exit_does_not_hold_back_the_rest_over_tcp() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::over_tcp(&sandbox);
    let mut program = setup.program_under_env(&sandbox, "losses.cpp", &["unfinished"]);
    program.env("SYCLSCOPE_ENDPOINT", &daemon.endpoint).env("SYCLSCOPE_INGEST_TOKEN_FILE", "ingest");
    output_of(&mut program);
    let process = eventually(|| {
        let mut shown = json_of(daemon.cli(&["show", "--json"]).env("SYCLSCOPE_QUERY_TOKEN_FILE", "query"));
        Some(shown["processes"][0].take()).filter(|process| process["end"] != "running")
    });
    assert_has!(process, {"end": "exited", "allocations": 101, "frees": 101, "incomplete": false, "findings": []});
}

#[test]
fn a_process_that_cannot_start_the_sender_is_recorded_all_the_same() {
    let Some(setup) = Setup::any() else { return };
    let run = setup.record("losses.cpp", &["no-sender"]);
    assert_has!(run.process(), {"end": "exited", "allocations": 1, "frees": 1});
    assert!(run.stderr.contains("cannot start a thread"));
}

#[test]
fn a_copy_that_crashes_inside_its_call_is_recorded() {
    // The software GPU copies in the calling thread.
    for setup in Setup::on_soft_gpu() {
        let run = setup.record("losses.cpp", &["crashing-copy"]);
        assert_has!(run.processes()[0], {"signal": 11});
        let copies = run.events(&["--kind", "copy"]);
        assert_has!(copies, [{"bytes": 1000}]);
        assert_eq!(copies[0]["stack"][0]["line"], line_of("losses.cpp", "crashed"));
    }
}

#[test]
fn a_refused_fill_is_checked_once_and_is_in_no_total() {
    // The CPU device refuses a fill that does not fit.
    for setup in Setup::on_cpu() {
        assert_has!(setup.record("losses.cpp", &["refused-fill"]).process(), {
            "transfers": {"fills": 1, "fill_bytes": 1000},
            "findings": [{"kind": "out_of_bounds", "count": 1}],
        });
    }
}

#[test]
fn under_pressure_uses_go_first_and_the_leak_is_still_found() {
    const FILLS: u64 = 100_000;
    for setup in Setup::on_soft_gpu().filter(|setup| !setup.plain) {
        let sandbox = Sandbox::new();
        let mut program = puppet(&setup, &sandbox, SMALL_JOURNAL, "losses.cpp", &["many-fills", &FILLS.to_string()]);
        program.allocate(0, 0);
        let pid = program.pid();
        let said = program.finish();
        assert!(said.contains("is nearly full") && !said.contains("is full"), "{said}");

        let process = Daemon::start(&sandbox, &[]).wait_for(pid, json!({"end": "exited"}));
        assert_has!(process, {
            "incomplete": false,
            "allocations": 2,
            "frees": 1,
            "losses": [{"class": "uses", "cause": "journal_full", "events": process["dropped_events"]}],
            "findings": [{"kind": "leak", "bytes": 1000}],
        });
        // Each also made an event, waited for it and released it.
        let missing = FILLS - number(&process["transfers"]["fills"]);
        assert!(missing > 0 && number(&process["dropped_events"]) / 4 == missing, "{missing}: {process}");
    }
}

#[test]
fn a_misuse_before_a_gap_stays() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let mut program = puppet(&setup, &sandbox, SMALL_JOURNAL, "losses.cpp", &["misuse-then-flood", "100000"]);
    program.allocate(0, 0);
    // The first batch that this collector gets has both the misuse and the count of later drops.
    let daemon = Daemon::start(&sandbox, &[]);
    let process = daemon.wait_for(program.pid(), json!({"losses": [{"class": "lifetimes", "cause": "journal_full"}]}));
    assert_has!(process, {"incomplete": true});
    daemon.wait_for(program.pid(), json!({"findings": [{"kind": "use_after_free", "bytes": 300}]}));
}

#[test]
fn stacks_that_find_no_room_do_not_count_as_dropped_events() {
    const PATHS: u64 = 40_000;
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let _program = puppet(&setup, &sandbox, SMALL_JOURNAL, "burst.cpp", &[&PATHS.to_string()]);
    let known = |process: &Value| number(&process["allocations"]) + number(&process["dropped_events"]);
    let daemon = Daemon::start(&sandbox, &[]);
    let process = summary_when(&daemon, |process| known(process) >= PATHS);
    assert!(known(&process) == PATHS && process["dropped_events"] != 0, "{process}");
}

#[test]
fn a_burst_of_new_stacks_fits_into_the_journal() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    // With no collector yet, so that none can be too slow.
    let _program = puppet(&setup, &sandbox, "", "burst.cpp", &["200000"]);
    let daemon = Daemon::start(&sandbox, &[]);
    let process = summary_when(&daemon, |process| process["allocations"] == 200_000 || process["dropped_events"] != 0);
    assert_has!(process, {"allocations": 200_000, "losses": []});
}

#[test]
fn a_collector_that_lacks_the_start_gets_the_stacks_and_the_number_of_events() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let mut first = Daemon::start(&sandbox, &["--data-dir", "first"]);
    let mut program = first.connected_puppet(&setup);
    program.allocate(1, 64);
    let early = summary_when(&first, |process| process["buffers"]["destroyed"] == 1);
    // The journal lets go of a batch before the next is sent.
    program.allocate(1, 64);
    let late = summary_when(&first, |process| process["buffers"]["destroyed"] == 2);
    first.process.signal(Signal::SIGTERM);

    let second = Daemon::start(&sandbox, &["--data-dir", "second"]);
    program.allocate(1, 777);
    let all_events = 2 * number(&late["events"]) - number(&early["events"]);
    let process =
        summary_when(&second, |process| number(&process["events"]) + number(&process["dropped_events"]) >= all_events);
    assert_eq!(number(&process["events"]) + number(&process["dropped_events"]), all_events);
    assert_has!(process, {"losses": [{"cause": "undelivered", "is_upper_bound": false}]});
    eventually(|| {
        let events = json_lines(&output_of(&mut second.cli(&["events", "--json", "--kind", "alloc"])));
        let last = events.as_array()?.iter().find(|event| event["bytes"] == 777)?;
        (last["stack"][0]["line"] == line_of("endings.cpp", "asked")).then_some(())
    });
}

#[test]
fn drops_that_follow_a_refusal_name_the_limit_as_their_cause() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("c.toml"), "[limits]\nlive_allocations = 1").unwrap();
    let daemon = Daemon::start(&sandbox, &["--config", "c.toml"]);
    let mut program = puppet(&setup, &sandbox, SMALL_JOURNAL, "endings.cpp", &["obey"]);
    summary_when(&daemon, |process| process["notes"].to_string().contains("Later events were refused"));
    program.allocate(100_000, 64);
    program.finish();
    let process = summary_when(&daemon, |process| has(process, &json!({"end": "exited"})));
    assert_has!(process, {"incomplete": true, "losses": [{"class": "lifetimes", "cause": "refused"}], "doubts": []});
    assert!(output_of(&mut daemon.cli(&["show"])).replace('\n', " ").contains("past a limit"));
}

#[test]
fn a_full_home_is_named_and_the_run_is_taken_in_once_there_is_room() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let script = r#"mkdir home; mount -t tmpfs -o size=4m none home; export XDG_STATE_HOME=$PWD/home
                    cat /dev/zero >home/filler 2>&-
                    "$0" run --fail-on leak "$1" leak; echo "status $?" >&2
                    rm home/filler; "$0" show --json"#;
    let mut shell = sandbox.command("unshare");
    shell.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(product("syclscope"));
    let output = setup.apply(&mut shell).arg(setup.program("endings.cpp")).output().unwrap();
    let [shown, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    for words in ["could not be stored in", "/home/syclscope/runs/", "--data-dir on another disk", "status 3"] {
        assert!(said.contains(words) && !said.contains("No process"), "{said}");
    }
    assert_has!(json_lines(&shown)[0]["processes"], [{"findings": [{"kind": "leak", "bytes": 1000}]}]);
}

#[test]
fn a_runtime_directory_that_is_too_long_for_a_socket_works() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let long = sandbox.path(&"long".repeat(40));
    fs::create_dir(&long).unwrap();
    let run = setup.record_with(|run| run.env("XDG_RUNTIME_DIR", &long).arg(setup.program("endings.cpp")).arg("leak"));
    assert_has!(run.process(), {"findings": [{"kind": "leak"}]});
    assert!(!run.stderr.contains("collector"));

    // Only the sender's own connection brings the events of a running program.
    let endpoint = format!("unix:{}/socket", long.display());
    let daemon = Daemon::start(&sandbox, &["--listen", &endpoint]);
    let program = Puppet::sending_to(&setup, &sandbox, &endpoint);
    daemon.wait_for(program.pid(), json!({"end": "running", "allocations": 1}));
    assert_eq!(program.finish(), "");
}
