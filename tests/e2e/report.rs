//! The HTML report, as a file and in a browser.

use crate::assert_has;
use crate::daemon::collector_that_lacks_the_start;
use crate::harness::{Sandbox, Setup, assert_fails};
use crate::terminal::escapes::copy_with_name;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use syclscope_tests::components::report::python_with_browser;
use syclscope_tests::{output_of, repository};

/// Plays a function of `report/scenarios.py`.
pub fn browse(scenario: &str, page: &Path) -> Option<String> {
    let script = repository().join("tests/e2e/report/scenarios.py");
    Some(output_of(python_with_browser()?.arg("-B").arg(script).arg(scenario).arg(page)))
}

fn report(sandbox: &Sandbox, flags: &[&str]) -> String {
    output_of(sandbox.syclscope(&["report", "--output", "-"]).args(flags))
}

fn data_of(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn a_reader_finds_why_the_device_ran_full_by_mouse_and_by_keyboard() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = setup.record_with(|run| {
        run.env("SOFT_GPU_MEMORY", (128 << 20).to_string()).args(["--html", "full.html"]);
        run.arg(setup.program("training.cpp")).args(["100", "4"])
    });
    assert_eq!(run.process()["failed_allocations"], 1);
    browse("starved", &run.sandbox.path("full.html"));
}

#[test]
fn a_busy_run_has_each_device_exact_moments_and_a_command_for_more_detail() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = setup.record_with(|run| {
        run.env("SOFT_GPU_MEMORY", (128 << 20).to_string()).args(["--html", "busy.html"]).arg(setup.program("busy.cpp"))
    });
    let Some(command) = browse("busy", &run.sandbox.path("busy.html")) else { return };
    let flags = Vec::from_iter(command.split_whitespace().skip(2));
    let whole = fs::read_to_string(run.sandbox.path("busy.html")).unwrap();
    let [coarse, fine] = [whole, report(&run.sandbox, &flags)]
        .map(|page| data_of(&page)["processes"][0]["views"][0]["interval"].as_u64().unwrap());
    assert!(fine < coarse, "{command}");
}

#[test]
fn a_job_that_lacks_ranks_says_which_and_a_reload_keeps_the_readers_place() {
    let Some(setup) = Setup::any() else { return };
    let launch = r#"export SLURM_JOB_ID=7 WORLD_SIZE=8; RANK=0 "$0" 0 1; RANK=5 "$0" 0 4; RANK=1 "$0" 0 2"#;
    let run = setup
        .record_with(|run| run.args(["--html", "job.html", "sh", "-c", launch]).arg(setup.program("training.cpp")));
    browse("missing_ranks", &run.sandbox.path("job.html"));
}

#[test]
fn a_diff_says_when_only_the_host_grew_and_which_rank_it_draws() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let sandbox = Sandbox::new();
    for (directory, mebibytes) in [("a", "100"), ("b", "200")] {
        let launch = format!(r#"export WORLD_SIZE=2; RANK=0 "$0" {mebibytes} 9; RANK=1 "$0" {mebibytes} 9"#);
        let mut run = sandbox.syclscope(&["run", "--data-dir", directory, "sh", "-c", &launch]);
        output_of(setup.apply(&mut run).arg(setup.program("busy.cpp")));
    }
    let page = |arguments: &[&str]| {
        output_of(sandbox.syclscope(&["diff", "--html", "diff.html"]).args(arguments));
        fs::read_to_string(sandbox.path("diff.html")).unwrap()
    };
    assert!(page(&["a", "b"]).contains("<h1>The peak of pinned host memory rose by 100 MiB"));
    let marks = page(&["amid", "all freed", "--data-dir", "b"]);
    assert!(marks.contains("in 2 processes together") && marks.contains(" alone</figcaption>"));
}

#[test]
fn markup_from_a_program_stays_text() {
    let Some(setup) = Setup::any() else { return };
    let workshop = Sandbox::new();
    let program = workshop.path("markup");
    copy_with_name(&setup.program("markup.cpp"), "</script><img src=x onerror=alert(1)>", &program);
    let run = setup.record_path(&program, &[]);
    output_of(&mut run.sandbox.syclscope(&["report"]));
    browse("markup", &run.sandbox.path("syclscope-report.html"));
}

#[test]
fn ranks_stand_side_by_side_and_can_be_picked() {
    let Some(setup) = Setup::any() else { return };
    let launch = r#"export SLURM_JOB_ID=7 WORLD_SIZE=3; RANK=2 "$0" 2 2; RANK=1 "$0" 2 4; RANK=0 "$0" 2 2
                    SLURM_JOB_ID=8 "$0" 1 1"#;
    let run = setup.record_with(|run| run.args(["sh", "-c", launch]).arg(setup.program("training.cpp")));
    output_of(&mut run.sandbox.syclscope(&["report", "--job", "7", "--output", "job.html"]));
    browse("ranks", &run.sandbox.path("job.html"));

    let pid = run.report["processes"][0]["pid"].to_string();
    assert_has!(data_of(&report(&run.sandbox, &[&pid])), {"processes": [{"label": format!("rank 2 (pid {pid})")}]});
    for (flags, said) in
        [(["--job", "9"], "no process in job \"9\""), (["--output", "no/such.html"], "cannot write no/")]
    {
        assert_fails(run.sandbox.syclscope(&["report"]).args(flags), said);
    }
}

#[test]
fn a_stack_opens_at_the_call_site() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = setup.record("loop.cpp", &["mixed", "1", "1"]).sandbox;
    fs::write(sandbox.path("rules.toml"), "wrappers = ['allocate*']").unwrap();
    output_of(&mut sandbox.syclscope(&["report", "--suppress", "rules.toml"]));
    browse("folded", &sandbox.path("syclscope-report.html"));
}

#[test]
fn a_diff_has_a_page_and_keeps_its_status() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    for (directory, arguments) in [("a", ["3", "2"]), ("b", ["6", "4"])] {
        let mut run = sandbox.syclscope(&["run", "--data-dir", directory]);
        output_of(setup.apply(&mut run).arg(setup.program("training.cpp")).args(arguments));
    }
    let mut gate = sandbox.syclscope(&["diff", "a", "b", "--max-peak-increase", "5%", "--html", "diff.html"]);
    assert_eq!(gate.output().unwrap().status.code(), Some(1));
    browse("diff", &sandbox.path("diff.html"));

    output_of(&mut sandbox.syclscope(&["diff", "epoch 1", "epoch 2", "--data-dir", "b", "--html", "marks.html"]));
    let page = fs::read_to_string(sandbox.path("marks.html")).unwrap();
    assert!(page.contains(r#"Live bytes changed by <b class="worse">+15 MiB"#) && page.contains("marked at"));
}

#[test]
fn source_and_findings_can_be_kept_out() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = setup.record("training.cpp", &["1", "1"]).sandbox;
    fs::write(sandbox.path("rules.toml"), "[[suppress]]\nfunction = 'log_loss*'").unwrap();
    let has = |flags: &[&str]| {
        let page = report(&sandbox, flags);
        ["@loss", "3 MiB leaked", "1 suppressed finding"].map(|text| page.contains(text))
    };
    assert_eq!(has(&[]), [true, true, false]);
    assert_eq!(has(&["--no-source"]), [false, true, false]);
    assert_eq!(has(&["--suppress", "rules.toml"]), [true, false, true]);
}

#[test]
fn a_long_recording_gives_a_small_file_that_has_the_peak() {
    let Some(setup) = Setup::any() else { return };
    let run = setup.record("loop.cpp", &["mixed", "100000", "1"]);
    let page = report(&run.sandbox, &[]);
    assert!(page.len() < 5_000_000, "{}", page.len());
    let process = &data_of(&page)["processes"][0];
    let highest =
        process["views"][0]["samples"].as_array().unwrap().iter().map(|sample| sample[1].as_u64()).max().unwrap();
    assert_eq!(highest, run.process()["peak_bytes"].as_u64());
    assert_eq!(process["views"][0]["allocationCount"], 101_000);
}

#[test]
fn a_running_process_with_a_gap_says_so() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let (mut program, second) = collector_that_lacks_the_start(&setup, &sandbox);
    program.allocate(1, 64);
    second.wait_for(program.pid(), json!({"incomplete": true}));
    output_of(&mut second.cli(&["report", "--output", "live.html"]));
    browse("gap", &sandbox.path("live.html"));
}

#[test]
fn a_run_that_recorded_nothing_is_not_called_clean() {
    let sandbox = Sandbox::new();
    output_of(&mut sandbox.syclscope(&["run", "--html", "empty.html", "--", "true"]));
    browse("empty", &sandbox.path("empty.html"));
}
