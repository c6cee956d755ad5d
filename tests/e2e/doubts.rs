//! A recording that may have missed findings says so, with the remedy. One that has missed none does not.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Run, Sandbox, Setup, eventually, json_lines};
use crate::modes::relabel_runtime;
use serde_json::{Value, json};
use std::fs;
use syclscope_tests::{Component, Runtime, output_of};

#[track_caller]
fn assert_doubts(process: &Value, words: &str) {
    let doubts = process["doubts"].as_array().unwrap();
    assert!(doubts.len() == 1 && doubts[0].as_str().unwrap().contains(words), "{process}");
}

/// The events that nobody saw have no number, and what looks live is no leak.
#[track_caller]
fn assert_blind(run: &Run, cause: &str, words: &str) {
    assert_eq!(run.status, 0);
    assert_has!(run.report["processes"], [{"incomplete": true, "dropped_events": 0, "losses": [{"cause": cause}], "findings": []}]);
    assert_doubts(&run.processes()[0], words);
}

#[test]
fn healthy_recordings_and_harmless_notes_raise_none() {
    for setup in Setup::all_and_intel_driver() {
        let run = setup.record("guest.cpp", &["fork-late", "1"]);
        assert_has!(run.report["processes"], [{"doubts": []}, {"doubts": []}, {"doubts": []}]);
    }
}

#[test]
fn when_ur_tells_of_no_call() {
    for setup in Setup::on_cpu() {
        assert_blind(&setup.record("losses.cpp", &["no-tracing-layer"]), "unheard", "UR_LAYER_TRACING");
    }
}

#[test]
fn when_xpti_never_starts() {
    for setup in Setup::all_and_intel_driver().filter(|setup| !setup.plain) {
        let run = setup.record_with(|run| {
            run.args(["env", "XPTI_FRAMEWORK_DISPATCHER=absent.so"]).arg(setup.program("endings.cpp")).arg("leak")
        });
        assert_blind(&run, "unheard", "SYCL ran without telling syclscope");
    }
}

#[test]
fn a_process_that_is_switched_off_stays_out() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = setup.record_with(|run| run.args(["env", "XPTI_TRACE_ENABLE=0"]).arg(setup.program("usm.cpp")));
    assert_has!(run.report["processes"], []);
}

#[test]
fn on_an_untested_release() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    relabel_runtime(&setup, &sandbox, "2031.1.0");
    let run = setup.record_with(|run| run.env("LD_LIBRARY_PATH", sandbox.path("")).arg(setup.program("usm.cpp")));
    assert_doubts(run.process(), "use DPC++ 2025.0 to");
}

#[test]
fn with_two_releases_in_one_process() {
    let (Some(setup), Some(other)) = (Setup::any(), Runtime::v2025()) else { return };
    let run = setup.record("losses.cpp", &["beside-another-runtime", other.library("libsycl.so.8").to_str().unwrap()]);
    assert_blind(&run, "stopped", "two releases");
}

#[test]
fn without_the_layer_only_if_the_program_calls_level_zero_itself() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let Some(native) = setup.runtime.build_for_level_zero("tests/programs/level_zero.cpp", &[]) else { return };
    for hook in ["tracer", "off"] {
        let record = |program| setup.record_with(|run| run.env("SYCLSCOPE_LEVEL_ZERO", hook).arg(program).arg("leak"));
        assert_has!(record(setup.program("endings.cpp")).process(), {"doubts": [], "findings": [{"kind": "leak"}]});
        assert_doubts(record(native.clone()).process(), "calls Level Zero itself");
    }
}

#[test]
fn when_level_zero_takes_no_hook() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    // A loader with no tracing layer beside it.
    let sandbox = Sandbox::new();
    for name in ["libze_loader.so.1", "libstdc++.so.6", "libgcc_s.so.1"] {
        fs::copy(Component::LEVEL_ZERO.prefix().join("lib").join(name), sandbox.path(name)).unwrap();
    }
    let run = setup.record_with(|run| {
        run.env("LD_LIBRARY_PATH", sandbox.path("")).args(["env", "-u", "LD_PRELOAD"]);
        run.arg(setup.program("endings.cpp")).arg("clean")
    });
    assert_doubts(run.process(), "neither syclscope's layer nor its tracer");
}

#[test]
fn when_a_collector_refuses_events_that_it_cannot_fetch_later() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    sandbox.configure_tcp(false);
    let configuration = fs::read_to_string(sandbox.path("c.toml")).unwrap() + "\n[limits]\nlive_allocations = 1";
    fs::write(sandbox.path("c.toml"), configuration).unwrap();
    let daemon = Daemon::start(&sandbox, &["--config", "c.toml"]);
    let mut program = setup.program_under_env(&sandbox, "endings.cpp", &["obey"]);
    program.env("SYCLSCOPE_ENDPOINT", &daemon.endpoint).env("SYCLSCOPE_INGEST_TOKEN_FILE", "ingest");
    let _program = Puppet::start(&mut program);
    let process = eventually(|| {
        let listed = output_of(daemon.cli(&["ps", "--json"]).env("SYCLSCOPE_QUERY_TOKEN_FILE", "query"));
        let process = json_lines(&listed)[0]["processes"].get(0)?.clone();
        (process["doubts"] != json!([])).then_some(process)
    });
    assert_doubts(&process, "live_allocations under [limits]");
}
