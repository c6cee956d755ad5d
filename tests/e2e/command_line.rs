//! Flags, messages and exit statuses.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, assert_fails_in_one_line, json_of, send_signal};
use std::fs;
use syclscope_tests::output_of;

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
        assert_fails_in_one_line(&mut sandbox.syclscope(arguments), status, words);
    }
}

#[test]
fn a_run_that_cannot_start_leaves_its_output_files_as_they_were() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("app"), "precious").unwrap();
    let mut run = sandbox.syclscope(&["run", "--html", "new.html", "--json", "./app", "./input"]);
    assert_fails_in_one_line(&mut run, 127, "cannot run ./input");
    assert_eq!(fs::read_to_string(sandbox.path("app")).unwrap(), "precious");
    assert!(!sandbox.path("new.html").exists());

    fs::write(sandbox.path("old.json"), "longer than the new one".repeat(100)).unwrap();
    output_of(&mut sandbox.syclscope(&["run", "--json", "old.json", "true"]));
    assert_eq!(sandbox.read_json("old.json"), serde_json::json!({"processes": []}));
}

#[test]
fn a_killed_run_leaves_neither_an_old_nor_an_empty_result_and_a_link_stays_one() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("old.json"), "{}").unwrap();
    std::os::unix::fs::symlink("old.json", sandbox.path("link")).unwrap();
    let kill_run = "for _ in $(seq 600); do [ -e old.json ] && sleep 0.1; done; kill -KILL $PPID";
    let mut run = sandbox.syclscope(&["run", "--json", "link", "--html", "new.html", "sh", "-c"]);
    assert_eq!(run.arg(kill_run).status().unwrap().code(), None);
    assert!(!sandbox.path("old.json").exists() && !sandbox.path("new.html").exists());

    output_of(&mut sandbox.syclscope(&["run", "--json", "link", "true"]));
    assert_eq!(sandbox.read_json("old.json"), serde_json::json!({"processes": []}));
    let log = fs::File::create(sandbox.path("log")).unwrap();
    assert!(
        sandbox.syclscope(&["run", "--json", "/dev/stdout", "echo", "first"]).stdout(log).status().unwrap().success()
    );
    assert!(fs::read_to_string(sandbox.path("log")).unwrap().starts_with("first\n{"));
}

#[test]
fn the_next_command_hides_what_the_run_hid() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("my rules"), "[[suppress]]\nkind = 'leak'").unwrap();
    let mut run = sandbox.syclscope(&["run", "--suppress", "my rules", "--fail-on", "LEAK"]);
    let ended = setup.apply(&mut run).arg(setup.program("endings.cpp")).arg("leak").output().unwrap();
    let said = String::from_utf8(ended.stderr).unwrap();
    assert!(ended.status.success() && said.ends_with(" --suppress 'my rules'\n"), "{said}");
}

#[test]
fn a_mistyped_key_or_value_of_the_collectors_file_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    for (text, words) in [
        ("#\nlisten = 'collector.sock'", "not an endpoint"),
        ("#\nlisten = ['unix:a', 7]", "expected a string"),
        ("#\nmetrics = 'of'", "neither HOST:PORT nor off"),
        ("#\nreaders_group = 'no-such-group'", "there is no group"),
        ("#\n[retension]", "unknown field `retension`"),
        ("[retention]\nmax_size = '4 gigs'", "not a size"),
        ("[retention]\nmax_size = '4'", "1 MiB or more"),
        ("[retention]\nmax_age = 'fortnight'", "not an age"),
        ("[retention]\nMax_Age = '1d'", "unknown field `Max_Age`"),
        ("[limits]\nconnections = -1", "invalid value"),
        ("[tcp]\ntoken = 'x'", "unknown field `token`"),
    ] {
        fs::write(sandbox.path("c.toml"), text).unwrap();
        let said = sandbox.syclscope(&["collector", "--config", "c.toml"]).output().unwrap().stderr;
        let said = String::from_utf8(said).unwrap();
        assert!(said.lines().count() == 1 && said.contains("c.toml:2: ") && said.contains(words), "{text}: {said}");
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
fn neither_a_child_that_lives_on_nor_a_closed_pipe_passes_the_gate() {
    let Some(setup) = Setup::any() else { return };
    let script = r#"mkfifo in; "$0" obey 0<>in >out 2>&1 & until grep -qs ready out; do sleep 0.1; done"#;
    let run =
        setup.record_with(|run| run.args(["--fail-on", "leak", "sh", "-c", script]).arg(setup.program("endings.cpp")));
    let pid = run.report["processes"][0]["pid"].as_u64().unwrap();
    send_signal(pid as u32, nix::sys::signal::SIGKILL);
    assert!(run.status == 3 && run.stderr.contains("is still running"));

    let mut run = run.sandbox.syclscope(&["run", "--fail-on", "leak", "--json", "/dev/stdout"]);
    setup.apply(&mut run).arg(setup.program("endings.cpp")).arg("obey");
    let mut puppet = Puppet::start(&mut run);
    puppet.allocate(1, 64);
    let mut process = puppet.without_output();
    assert_eq!(process.0.wait().unwrap().code(), Some(125));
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
        assert_eq!(json_of(run.sandbox.syclscope(&["show", "--json"]).args(flags)), run.report);
    }
    assert_eq!(listing(), untouched);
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
        let report = sandbox.read_json(&format!("{run}.json"));
        assert_has!(report["processes"], [{"allocations": 1000 + run * 1000}]);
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
