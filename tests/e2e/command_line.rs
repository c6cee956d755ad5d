//! Flags, messages and exit statuses.

use crate::assert_has;
use crate::harness::{Daemon, Sandbox, Setup, json_lines};
use std::fs;
use syclscope_tests::{output_of, repository};

#[test]
fn a_mistake_gets_one_clear_line() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("typo.toml"), "metrics = 'off'\nlisen = 'x'\n").unwrap();
    for (arguments, status, words) in [
        (&["run", "--jsno", "x", "true"][..], 2, "--json"),
        (&["run"], 2, "PROGRAM"),
        (&["run", "--fail-on", "leek", "true"], 2, "leak"),
        (&["shw"], 2, "show"),
        (&["run", "--", "./missing"], 127, "cannot run ./missing"),
        (&["run", "--", "./typo.toml"], 126, "Permission denied"),
        (&["run", "--json", "no/such/file", "true"], 125, "cannot write no/such/file"),
        (&["ps"], 1, "start `syclscope collector`"),
        (&["show", "--data-dir", "."], 1, "holds no recording"),
        (&["collector", "--config", "typo.toml"], 1, "typo.toml:2: unknown field `lisen`"),
        (&["collector", "--metrics", "off", "--listen", "0.0.0.0:0"], 1, "loopback"),
    ] {
        let output = sandbox.syclscope(arguments).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(status) && said.lines().count() == 1 && said.contains(words),
            "{arguments:?}: {} {said}",
            output.status
        );
    }
}

#[test]
fn help_has_examples() {
    let sandbox = Sandbox::new();
    for command in ["run", "env", "collector", "ps", "show", "events", "whois", "diff", "mark"] {
        assert!(output_of(&mut sandbox.syclscope(&[command, "--help"])).contains("Example"));
    }
    assert_eq!(output_of(&mut sandbox.syclscope(&["--version"])), format!("syclscope {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_config_file_from_windows_is_read() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("c.toml"), "\u{feff}listen = 'unix:other.sock'\r\n\r\ndata_dir = 'elsewhere'\r\n").unwrap();
    let daemon = Daemon::start(&sandbox, &["--config", "c.toml"]);
    assert!(daemon.endpoint.ends_with("/other.sock") && sandbox.path("elsewhere/segments").is_dir());
}

#[test]
fn a_second_collector_is_refused_the_directory_and_the_socket() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    for (flags, words) in
        [(&[][..], "another syclscope is writing"), (&["--data-dir", "other"], "listening there already")]
    {
        let output = sandbox.syclscope(&["collector", "--metrics", "off"]).args(flags).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words));
    }
    assert_has!(json_lines(&output_of(&mut daemon.cli(&["ps", "--json"]))), [{"processes": []}]);
}

#[test]
fn fail_on_gates_only_a_clean_exit() {
    let Some(setup) = Setup::any() else { return };
    for (how, status) in [("clean", 0), ("leak", 3), ("fail", 7), ("no-sycl", 3)] {
        let run = setup.record_with(|run| run.args(["--fail-on", "leak"]).arg(setup.program("endings.cpp")).arg(how));
        assert_eq!(run.status, status, "{how}");
        assert_eq!(run.stderr.contains("nothing was recorded"), how == "no-sycl");
        assert_eq!(run.stderr.contains("no findings"), how == "clean" || how == "fail");
    }
}

#[test]
fn the_example_is_summarised_and_can_be_read_again() {
    let Some(setup) = Setup::any() else { return };
    let run = setup.record_path(&setup.runtime.build("examples/leaky.cpp", &[]), &[]);
    assert_eq!(run.stdout, "ran 12 steps\n");
    for words in [
        "26 allocations, 22 frees",
        "12 created, 12 destroyed",
        "leak: 3 MiB in 3 allocations",
        "examples/leaky.cpp:19",
    ] {
        assert!(run.stderr.contains(words), "{words}");
    }
    let directory = run.stderr.lines().last().unwrap().strip_prefix("Next: syclscope show --data-dir ").unwrap();
    output_of(run.sandbox.command("cp").args(["-r", directory, "copy"]));
    let listing = || output_of(run.sandbox.command("ls").args(["-lR", "--full-time", "copy"]));
    let untouched = listing();
    for flags in [&[][..], &["--data-dir", "copy"]] {
        assert_eq!(json_lines(&output_of(run.sandbox.syclscope(&["show", "--json"]).args(flags)))[0], run.report);
    }
    assert_eq!(listing(), untouched);
}

#[test]
fn a_recording_of_the_first_format_opens_and_damage_becomes_a_gap() {
    let sandbox = Sandbox::new();
    output_of(sandbox.command("cp").arg("-r").arg(repository().join("tests/fixtures/format-1")).arg("data"));
    let show = || sandbox.syclscope(&["show", "--json", "--data-dir", "data"]).output().unwrap();
    let processes = || json_lines(std::str::from_utf8(&show().stdout).unwrap())[0]["processes"].take();
    assert_has!(processes(), [{
        "end": "exited", "allocations": 26, "frees": 22, "buffers": {"created": 12}, "level_zero_hook": "layer",
        "findings": [{"kind": "leak", "bytes": 3 << 20, "call_site": {"function": "run_step", "line": 19}}, {"bytes": 4}],
    }]);

    let path = sandbox.path("data/segments/00000001.seg");
    let mut segment = fs::read(&path).unwrap();
    let events =
        segment.windows(4).enumerate().filter(|(_, bytes)| *bytes == [0xf5, 0x5c, 0x0f, 0xe1]).nth(1).unwrap().0;
    segment[events + 20] ^= 1;
    fs::write(&path, &segment).unwrap();
    assert_has!(processes(), [{"executable": "leaky", "incomplete": true, "findings": []}]);

    segment[12] = 99;
    fs::write(&path, &segment).unwrap();
    assert!(String::from_utf8_lossy(&show().stderr).contains("it has format 99"));
}

#[test]
fn runs_side_by_side_do_not_collide() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let runs: Vec<_> = (1..=4)
        .map(|run| {
            let mut command = sandbox.syclscope(&["run", "--json", &format!("{run}.json")]);
            setup
                .apply(&mut command)
                .arg(setup.program("loop.cpp"))
                .args(["usm", &format!("{run}000"), "1"])
                .spawn()
                .unwrap()
        })
        .collect();
    for (run, mut child) in (1..).zip(runs) {
        assert!(child.wait().unwrap().success());
        let report = json_lines(&fs::read_to_string(sandbox.path(&format!("{run}.json"))).unwrap());
        assert_has!(report[0]["processes"], [{"allocations": 1000 + run * 1000}]);
    }
}

#[test]
fn a_programs_name_cannot_steer_the_terminal() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let program = sandbox.path("a\x1b[2J\nb");
    output_of(sandbox.command("cp").arg(setup.program("usm.cpp")).arg(&program));
    let run = setup.record_path(&program, &[]);
    assert_eq!(run.process()["executable"], "a\x1b[2J\nb");
    for text in [run.stderr.clone(), output_of(&mut run.sandbox.syclscope(&["ps"]))] {
        assert!(text.contains(r"a\u{1b}[2J\nb") && !text.contains('\x1b'));
    }
}
