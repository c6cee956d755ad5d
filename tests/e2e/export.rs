//! `syclscope export`, read back with each ecosystem's own reader.

use crate::assert_has;
use crate::harness::{
    Daemon, MIB, Puppet, Run, Sandbox, Setup, Spawned, assert_fails_in_one_line, eventually, has, json_of, send_signal,
};
use nix::sys::signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::fs;
use syclscope_tests::components::views::{GO, READERS};
use syclscope_tests::{output_of, product, repository};

fn leaky() -> Option<Run> {
    let setup = Setup::any_soft_gpu()?;
    Some(setup.record_path(&setup.runtime.build("examples/leaky.cpp", &[]), &[]))
}

/// Exports to a file that is named after its format. `query` is SQL over Parquet's `rows`.
fn read_back(sandbox: &Sandbox, format: &str, query: &[&str]) -> Option<Value> {
    output_of(&mut sandbox.syclscope(&["export", "--format", format, "--output", format]));
    let mut python = sandbox.command(READERS.available()?.join("bin/python"));
    python.arg(repository().join("tests/e2e/export/read.py")).args([format, format]).args(query);
    Some(json_of(&mut python))
}

fn matching(items: &Value, pattern: Value) -> Vec<&Value> {
    items.as_array().unwrap().iter().filter(|item| has(item, &pattern)).collect()
}

#[test]
fn pprof_has_each_measure_by_line() {
    let (Some(run), Some(go)) = (leaky(), GO.available()) else { return };
    output_of(&mut run.sandbox.syclscope(&["export", "--format", "pprof", "--output", "heap.pb.gz"]));
    assert!(fs::read(run.sandbox.path("heap.pb.gz")).unwrap().starts_with(&[0x1f, 0x8b]));
    let pprof = |flags: &[&str]| {
        let mut pprof = run.sandbox.command(go.join("bin/go"));
        pprof.env("HOME", run.sandbox.path("")).env("GOTOOLCHAIN", "local").args(["tool", "pprof"]);
        let output = pprof.args(flags).arg("heap.pb.gz").output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        String::from_utf8(output.stdout).unwrap()
    };
    let (process, pid) = (run.process(), format!("-tagfocus=pid=^{}$", run.process()["pid"]));
    for (flag, total, line, flat) in [
        (pid.as_str(), format!("{}B", process["live_bytes"]), 19, format!("{}B", 3 * MIB)),
        ("-sample_index=peak_space", format!("{}B", process["peak_bytes"]), 7, format!("{}B", 16 * MIB)),
        ("-sample_index=alloc_space", format!("{}B", 31 * MIB + 4), 19, format!("{}B", 12 * MIB)),
        ("-sample_index=alloc_objects", process["allocations"].to_string(), 19, "12".into()),
        ("-sample_index=inuse_objects", "4".into(), 28, "1".into()),
    ] {
        let top =
            pprof(&["-top", "-lines", "-nodefraction=0", flag, if flat.ends_with('B') { "-unit=B" } else { "-flat" }]);
        let row = top.lines().find(|row| row.contains(&format!("examples/leaky.cpp:{line}")));
        assert!(top.contains(&format!("100% of {total} total")), "{top}");
        assert_eq!(row.and_then(|row| row.split_whitespace().next()), Some(flat.as_str()), "{top}");
    }
    let traces = pprof(&["-traces"]);
    let (_, callers) = traces.split_once("3MB   run_step").unwrap_or_else(|| panic!("{traces}"));
    assert!(callers.lines().nth(1).unwrap().trim().starts_with("main"), "{traces}");
}

#[test]
fn perfetto_has_counters_lifetimes_and_findings() {
    let Some(run) = leaky() else { return };
    let Some(trace) = read_back(&run.sandbox, "perfetto", &[]) else { return };
    let process = run.process();
    let values = |track: &str| -> Vec<u64> {
        let (_, values) =
            trace["counters"].as_object().unwrap().iter().find(|(name, _)| name.ends_with(track)).unwrap();
        serde_json::from_value(values.clone()).unwrap()
    };
    assert_eq!(process["peak_bytes"], *values("Live bytes").iter().max().unwrap());
    assert_eq!(process["live_bytes"], *values("Live bytes").last().unwrap());
    assert!(values("Reserved bytes").into_iter().max() > Some(16 * MIB));
    assert_eq!(values("leaky.cpp:19").last(), Some(&(3 * MIB)));

    assert_eq!(matching(&trace["slices"], json!({"pid": process["pid"], "process": "leaky"})).len(), 26);
    let scratch = matching(&trace["slices"], json!({"name": "run_step", "bytes": MIB, "kind": "device", "device": 0}));
    assert_eq!(scratch.iter().filter(|slice| slice["end_nanos"].is_null()).count(), 3);
    let [stack, freed_by] = ["stack", "freed_by"].map(|key| scratch[0][key].as_str().unwrap());
    assert!(stack.contains("leaky.cpp:19\nmain at ") && freed_by.contains("leaky.cpp:22"), "{stack} {freed_by}");
    let peak_nanos = process["peak_micros"].as_u64().unwrap() * 1000;
    for moment in [json!({"name": "leak", "bytes": 3 * MIB}), json!({"name": "peak", "nanos": peak_nanos})] {
        assert_eq!(matching(&trace["instants"], moment).len(), 1);
    }
}

#[test]
fn lifetimes_that_overlap_get_lanes_and_lanes_are_reused() {
    let Some(setup) = Setup::any() else { return };
    let run = setup.record("loop.cpp", &["mixed", "2000", "2"]);
    let Some(trace) = read_back(&run.sandbox, "perfetto", &[]) else { return };
    let slices = trace["slices"].as_array().unwrap();
    assert_eq!(run.process()["allocations"], slices.len());
    // Two threads hold 16 each, and lifetimes that only touch can share a lane.
    let lanes: HashSet<_> = slices.iter().map(|slice| (slice["track"].as_str(), slice["lane"].as_u64())).collect();
    // The line's callers can be holders of their own, each with its track.
    let of_track = |track| lanes.iter().filter(|lane| lane.0 == track).count();
    assert!(lanes.iter().all(|&(track, _)| track.is_some() && of_track(track) <= 33), "{lanes:?}");
}

#[test]
fn csv_and_parquet_have_the_same_row_for_each_allocation() {
    let Some(run) = leaky() else { return };
    let [Some(csv), Some(parquet)] = ["csv", "parquet"].map(|format| read_back(&run.sandbox, format, &[])) else {
        return;
    };
    assert_eq!(matching(&parquet, json!({"pid": run.process()["pid"], "executable": "leaky", "job": null})).len(), 26);
    let scratch = |more: Value| {
        let rows = matching(&parquet, json!({"function": "run_step", "line": 19, "bytes": MIB, "kind": "device"}));
        rows.into_iter().filter(|row| has(row, &more)).count()
    };
    assert_eq!([scratch(json!({"freed_micros": null})), scratch(json!({"freed_line": 22}))], [3, 9]);
    assert_eq!(matching(&parquet, json!({"kind": "buffer", "buffer_id": 12})).len(), 1);
    let mut as_text = parquet;
    for (column, value) in as_text.as_array_mut().unwrap().iter_mut().flat_map(|row| row.as_object_mut().unwrap()) {
        *value = match &*value {
            Value::Number(address) if column == "address" => format!("{:#x}", address.as_u64().unwrap()).into(),
            Value::Number(number) => number.to_string().into(),
            other => other.as_str().unwrap_or_default().into(),
        };
    }
    assert_eq!(csv, as_text);
}

#[test]
fn parquet_spans_row_groups() {
    let Some(setup) = Setup::any() else { return };
    let run = setup.record("loop.cpp", &["usm", "70000", "1"]);
    let query =
        "select count(freed_micros) n, sum(bytes) bytes, min(process_start::timestamp) > '2020-01-01' dated from rows";
    let Some(sums) = read_back(&run.sandbox, "parquet", &[query]) else { return };
    assert_has!(sums, [{"n": 71_000, "bytes": 71_000 * 256, "dated": true}]);
}

#[test]
fn a_programs_name_stays_text() {
    let Some(setup) = Setup::any() else { return };
    let (sandbox, name) = (Sandbox::new(), "=1+1,\"größe\"\n@2");
    output_of(sandbox.command("cp").arg(setup.program("usm.cpp")).arg(name));
    let run = setup.record_path(&sandbox.path(name), &[]);
    for (format, expected) in [("csv", "'=1+1,\"größe\"\\n@2"), ("parquet", name)] {
        let Some(rows) = read_back(&run.sandbox, format, &[]) else { return };
        assert_eq!(rows[0]["executable"], expected);
    }
    assert!(fs::read_to_string(run.sandbox.path("csv")).unwrap().starts_with('\u{feff}'));
}

#[test]
fn a_running_process_is_exported_alone_by_its_pid() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let [mut chosen, other] = [(); 2].map(|()| Puppet::sending_to(&setup, &sandbox, &daemon.endpoint));
    chosen.allocate(3, 777);
    daemon.wait_for(chosen.pid(), json!({"allocations": 4}));
    daemon.wait_for(other.pid(), json!({"allocations": 1}));
    let lines =
        |pid: &[&str]| output_of(daemon.cli(&["export", "--format", "csv", "-o", "-"]).args(pid)).lines().count();
    assert_eq!([lines(&[&chosen.pid().to_string()]), lines(&[])], [1 + 4, 1 + 5]);
}

#[test]
fn a_failed_export_leaves_what_was_there() {
    let Some(run) = leaky() else { return };
    let directory = run.sandbox.path("out");
    fs::create_dir(&directory).unwrap();
    fs::write(directory.join("old"), "precious").unwrap();
    for (script, words) in [
        // Writes fail after the first block, as on a full disk.
        ("trap '' XFSZ; ulimit -f 1; $0 export --format csv -o out/old", "File too large"),
        ("trap '' XFSZ; ulimit -f 1; $0 export --format parquet -o out/new", "File too large"),
        ("trap '' XFSZ; ulimit -f 1; $0 report -o out/old", "File too large"),
        ("$0 export --format csv -o out/old 1", "no recorded process has PID 1"),
        ("$0 export --format csv -o out/old --data-dir out", "holds no recording"),
        ("$0 export --format csv -o out/no/such", "cannot write out/no/such"),
        ("$0 export --format csv -o out", "Is a directory"),
    ] {
        assert_fails_in_one_line(run.sandbox.command("sh").args(["-c", script]).arg(product("syclscope")), 1, words);
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1, "{script}");
        assert_eq!(fs::read_to_string(directory.join("old")).unwrap(), "precious");
    }
}

#[test]
fn an_export_that_is_stopped_leaves_nothing() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("out")).unwrap();
    // A collector that never answers.
    let _silent = std::os::unix::net::UnixListener::bind(sandbox.path("silent.sock")).unwrap();
    let files = || fs::read_dir(sandbox.path("out")).unwrap().count();
    let start = |prelude: &str| {
        let mut export = sandbox.command("env");
        export.args(["--default-signal", prelude]).arg(product("syclscope"));
        export.args(["export", "--format", "csv", "-o", "out/rows.csv"]).env("SYCLSCOPE_ENDPOINT", "unix:silent.sock");
        let export = Spawned(export.spawn().unwrap());
        eventually(|| (files() == 1).then_some(()));
        export
    };
    for signal in [SIGINT, SIGHUP, SIGTERM, SIGQUIT, SIGXCPU] {
        assert_eq!((start("--").signal(signal).code(), files()), (Some(128 + signal as i32), 0));
    }
    // As under `nohup`.
    let mut export = start("--ignore-signal=HUP");
    send_signal(export.0.id(), SIGHUP);
    assert_eq!((export.signal(SIGTERM).code(), files()), (Some(143), 0));
}
