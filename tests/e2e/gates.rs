//! What `diff` and `--fail-on` say of runs that differ, were refused memory, or failed.

use crate::assert_has;
use crate::harness::{MIB, Sandbox, Setup, assert_says, json_lines, line_of, source_of};
use crate::holders::{PROGRAM, on_two_small_gpus};
use serde_json::Value;
use std::fs;
use std::path::Path;
use syclscope_tests::output_of;

const GATE: [&str; 2] = ["--max-peak-increase", "5%"];

/// Two recordings, `a` and `b`.
struct Pair(Sandbox);

impl Pair {
    fn of(a: &[&str], b: &[&str]) -> Option<Self> {
        let (setup, pair) = (Setup::any_soft_gpu()?, Self(Sandbox::new()));
        [("a", a), ("b", b)]
            .iter()
            .for_each(|(name, arguments)| pair.record(&setup, name, &setup.program(PROGRAM), arguments));
        Some(pair)
    }

    fn record(&self, setup: &Setup, name: &str, program: &Path, arguments: &[&str]) {
        let mut run = self.0.syclscope(&["run", "--data-dir", name]);
        on_two_small_gpus(setup.apply(&mut run)).arg(program).args(arguments).output().unwrap();
    }

    /// The status, and all that was said.
    fn diff(&self, arguments: &[&str]) -> (i32, String) {
        let output = self.0.syclscope(&["diff"]).args(arguments).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    fn gate(&self, more: &[&str]) -> (i32, String) {
        self.diff(&[&["./a", "./b"], &GATE[..], more].concat())
    }

    fn json(&self) -> Value {
        json_lines(&self.diff(&["./a", "./b", "--json"]).1)[0].take()
    }
}

#[test]
fn the_line_that_grew_is_named_also_after_a_rebuild_has_moved_it() {
    let Some(pair) = Pair::of(&["two-lines", "10"], &["two-lines", "50"]) else { return };
    let line = line_of(PROGRAM, "second-line");
    assert_has!(pair.json()["stacks"], [{"bytes": [10 * MIB, 50 * MIB], "call_site": {"line": line}}]);

    let setup = Setup::any_soft_gpu().unwrap();
    let source = fs::read_to_string(source_of(PROGRAM))
        .unwrap()
        .replace("void two_lines() {", "void two_lines() {\n  std::puts(\"moved\");");
    fs::write(pair.0.path("moved.cpp"), source.replace("scenarios.hpp", source_of("scenarios.hpp").to_str().unwrap()))
        .unwrap();
    output_of(pair.0.command("sh").args([
        "-c",
        &setup.runtime.compile_line(pair.0.path("moved.cpp").to_str().unwrap(), pair.0.path("moved").to_str().unwrap()),
    ]));
    fs::remove_dir_all(pair.0.path("b")).unwrap();
    pair.record(&setup, "b", &pair.0.path("moved"), &["two-lines", "50"]);
    assert_has!(pair.json()["stacks"], [{"bytes": [10 * MIB, 50 * MIB], "call_site": {"line": line + 1}}]);
}

#[test]
fn a_part_of_a_line_is_named_as_in_show_and_wrappers_apply() {
    let Some(pair) = Pair::of(&["fields"], &["fields", "6"]) else { return };
    let place = format!("fields at {PROGRAM}:{}", line_of(PROGRAM, "velocity"));
    assert_has!(pair.json()["stacks"], [{"bytes": [24 * MIB, 30 * MIB]}]);
    assert_says(&pair.gate(&[]).1, &[&format!("from {place}")]);
    fs::write(pair.0.path("rules.toml"), "wrappers = ['Field::*']").unwrap();
    assert_has!(json_lines(&pair.gate(&["--json", "--suppress", "rules.toml"]).1)[0]["stacks"], [{"name": place}]);
}

#[test]
fn a_rise_on_the_second_gpu_is_explained_by_its_own_peak() {
    let Some(pair) = Pair::of(&["second-gpu", "10"], &["second-gpu", "90"]) else { return };
    assert_has!(pair.json()["stacks"], [{"device": 1, "bytes": [10 * MIB, 90 * MIB], "call_site": {"function": "activations"}}]);
    let (status, said) = pair.gate(&[]);
    assert!(status == 1 && said.contains("device 1  activations at") && !said.contains("the same"), "{said}");
}

#[test]
fn a_peak_between_two_marks_is_explained_too() {
    let Some(pair) = Pair::of(&["between-marks"], &["between-marks"]) else { return };
    let (status, said) = pair.diff(&["before", "after", "--data-dir", "a", GATE[0], GATE[1]]);
    assert!(
        status == 1 && said.contains("+50 MiB") && said.contains("activations at") && !said.contains("the same"),
        "{said}"
    );
    assert_eq!(pair.gate(&[]).0, 0);
}

#[test]
fn a_peak_that_has_moved_to_another_phase_is_told() {
    let Some(moved) = Pair::of(&["two-phases", "40"], &["two-phases", "51"]) else { return };
    assert_says(
        &moved.gate(&[]).1,
        &["moved to another phase: in A it is while weights at", "in B while activations at"],
    );
    assert_has!(Pair::of(&["two-phases", "60"], &["two-phases", "70"]).unwrap().json()["devices"][0], {"moved": null, "peak_bytes": [60 * MIB, 70 * MIB]});
}

#[test]
fn pinned_host_memory_is_shown_and_not_gated() {
    let Some(pair) = Pair::of(&["staging", "10"], &["staging", "90"]) else { return };
    assert_has!(pair.json(), {"host": {"peak_bytes": [10 * MIB, 90 * MIB]}, "stacks": [{"kind": "host"}]});
    let (status, said) = pair.gate(&["--html", "d.html"]);
    assert!(status == 0 && said.contains("pinned host memory"), "{said}");
    assert_says(
        &fs::read_to_string(pair.0.path("d.html")).unwrap(),
        &["The peak of pinned host memory rose by 80 MiB"],
    );
}

#[test]
fn a_run_that_was_refused_memory_does_not_pass() {
    let Some(pair) = Pair::of(&["weights", "100"], &["weights", "3000"]) else { return };
    let (status, said) = pair.gate(&[]);
    assert!(status == 1 && said.contains("In B, 1 request for 2.9 GiB failed on device 0"), "{said}");
    assert_eq!(pair.diff(&["./b", "./a", GATE[0], GATE[1]]).0, 125);
    assert_eq!(pair.diff(&["./a", "./b"]).0, 0);
    fs::write(pair.0.path("rules.toml"), "[[suppress]]\nkind = 'failed_allocation'").unwrap();
    assert_eq!(pair.gate(&["--suppress", "rules.toml"]).0, 0);
}

#[test]
fn a_run_that_failed_does_not_pass() {
    for (ending, words) in [("crash", "killed (SIGSEGV)"), ("status", "exited (status 1)")] {
        let Some(pair) = Pair::of(&["weights", "100"], &[ending, "10"]) else { return };
        let (status, said) = pair.gate(&[]);
        assert!(status == 125 && said.contains(words), "{said}");
    }
    assert_eq!(Pair::of(&["weights", "10"], &["crash", "100"]).unwrap().gate(&[]).0, 1);
}

#[test]
fn a_failure_that_a_script_hides_does_not_pass_as_free_of_leaks() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = setup.record_with(|run| {
        run.args(["--fail-on", "leak", "sh", "-c", r#""$0" crash 10; true"#]).arg(setup.program(PROGRAM))
    });
    assert!(run.status == 3 && run.stderr.contains("so what it held may be a leak"), "{}", run.stderr);
}
