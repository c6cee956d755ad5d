//! The C API, marks and `diff`.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, eventually, json_of, line_of, source_of};
use serde_json::json;
use std::fs;
use syclscope_tests::{output_of, product, repository};

#[test]
fn a_programs_own_pool_reports_blocks_as_live_and_segments_as_reserved() {
    for setup in Setup::all_and_intel_driver() {
        assert_has!(setup.record("own_pool.cpp", &["3"]).process(), {
            "allocations": 4, "frees": 1, "peak_bytes": 1768, "reserved_bytes": 8 << 20,
            "memory": [{"device": 0, "kind": "device"}],
            "marks": [{"name": "start", "live_bytes": 0}, {"name": "loaded", "live_bytes": 1000}, {"name": "served", "live_bytes": 1768}],
            "findings": [{"kind": "leak", "count": 3, "bytes": 768, "stack": [{"function": "Pool::take"}, {"line": line_of("own_pool.cpp", "block")}]}],
        });
    }
}

#[test]
fn the_header_is_plain_c_and_does_nothing_alone() {
    let sandbox = Sandbox::new();
    fs::write(
        sandbox.path("a.c"),
        "#include <syclscope.h>\nint main(void) { syclscope_mark(\"x\"); return dlerror() != NULL; }\n",
    )
    .unwrap();
    output_of(
        sandbox
            .command("gcc")
            .args(["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "a.c", "-ldl", "-I"])
            .arg(repository().join("include")),
    );
    assert_eq!(output_of(&mut sandbox.command("./a.out")), "");
}

#[test]
fn two_marks_are_compared() {
    let Some(setup) = Setup::any() else { return };
    let run = setup.record("own_pool.cpp", &["4"]);
    assert_has!(json_of(&mut run.sandbox.syclscope(&["diff", "loaded", "served", "--json"])), {
        "devices": [{"peak_bytes": [1000, 2024]}], "stacks": [{"bytes": [0, 1024], "count": [0, 4]}],
    });
    let status =
        |arguments: &[&str]| run.sandbox.syclscope(&["diff"]).args(arguments).output().unwrap().status.code().unwrap();
    for (allowance, expected) in [("1KiB", 0), ("1023", 1), ("103%", 0), ("102%", 1), ("much", 2)] {
        assert_eq!(status(&["loaded", "served", "--max-peak-increase", allowance]), expected, "{allowance}");
    }
    assert_eq!(status(&["loaded", "unheard of"]), 125);
}

#[test]
fn a_mark_from_outside_falls_between_what_came_before_and_after() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut puppet = daemon.connected_puppet(&setup);
    // It has the first mark only, and must not hide the other's growth.
    let mut early = Some(daemon.connected_puppet(&setup));
    for name in ["before", "after"] {
        puppet.allocate(1, 500);
        output_of(&mut daemon.cli(&["mark", name]));
        if let Some(early) = early.take() {
            let pid = early.pid();
            early.finish();
            daemon.wait_for(pid, json!({"end": "exited"}));
        }
    }
    daemon.wait_for(
        puppet.pid(),
        json!({"marks": [{"name": "before", "live_bytes": 1500}, {"name": "after", "live_bytes": 2000}]}),
    );
    assert!(output_of(&mut daemon.cli(&["diff", "before", "after"])).contains("+500 B"));
    assert_has!(json_of(&mut daemon.cli(&["diff", "before", "after", "--json"]))["stacks"], [{"bytes": [500, 1000]}]);
    output_of(&mut daemon.cli(&["diff", "before", "after", "--html", "diff.html"]));
    let page = fs::read_to_string(sandbox.path("diff.html")).unwrap();
    assert!(page.contains("marked at"));
    assert!(!page.contains(" alone</figcaption>"), "the page draws a process that is not compared");
}

#[test]
fn a_live_run_can_be_marked_and_shown() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let puppet = Puppet::under_run(&setup, &sandbox);
    eventually(|| sandbox.syclscope(&["mark", "now"]).output().unwrap().status.success().then_some(()));
    let shown = json_of(&mut sandbox.syclscope(&["show", "--json"]));
    assert_has!(shown["processes"], [{"end": "running", "marks": [{"name": "now", "live_bytes": 1000}]}]);
    puppet.finish();
}

#[test]
fn git_bisect_finds_the_commit_that_raised_the_peak() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let source = fs::read_to_string(source_of("own_pool.cpp")).unwrap();
    let git = |arguments: &[&str]| {
        output_of(
            setup
                .apply(&mut sandbox.command("git"))
                .args(["-c", "user.name=test", "-c", "user.email=test@example.org"])
                .args(arguments),
        )
    };
    git(&["init", "--quiet"]);
    // Each commit moves every line. The third cannot be judged, and the fifth is at fault.
    for commit in 1..=6 {
        let blocks = if commit < 5 { 2 } else { 9 };
        let script = if commit == 3 { "true".into() } else { format!("./app {blocks}") };
        fs::write(sandbox.path("app.cpp"), "\n".repeat(commit) + &source).unwrap();
        fs::write(sandbox.path("job.sh"), script).unwrap();
        git(&["add", "app.cpp", "job.sh"]);
        git(&["commit", "--quiet", "--message", &format!("commit {commit}")]);
    }
    let (syclscope, compile) = (product("syclscope"), setup.runtime.compile_line("app.cpp", "app"));
    let record = format!("{compile} && rm -rf \"$1\" && '{}' run --data-dir \"$1\" sh job.sh", syclscope.display());
    fs::write(sandbox.path("record.sh"), record).unwrap();
    git(&["checkout", "--quiet", "HEAD~5"]);
    output_of(setup.apply(&mut sandbox.command("sh")).args(["record.sh", "good"]));
    git(&["checkout", "--quiet", "-"]);
    git(&["bisect", "start", "HEAD", "HEAD~5"]);
    let judge = format!("sh record.sh now && '{}' diff good now --max-peak-increase 5%", syclscope.display());
    let log = git(&["bisect", "run", "sh", "-c", &judge]);
    assert_eq!(git(&["log", "-1", "--format=%s", "refs/bisect/bad"]), "commit 5\n");
    assert!(git(&["bisect", "log"]).contains("skip") && log.contains("Every stack holds the same"), "{log}");
    assert_eq!(
        log.matches("+1.8 KiB").count(),
        2 * log.matches("over the allowed increase").count(),
        "moved lines must still match:\n{log}"
    );
}
