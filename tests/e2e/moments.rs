//! Questions about any moment, one device and one kind of memory; marks that repeat; and the gates on the peak.

use crate::assert_has;
use crate::harness::{
    Daemon, MIB, Puppet, Run, Sandbox, Setup, assert_fails_in_one_line, assert_says, json_lines, json_of, line_of,
    single_spaced, source_of,
};
use crate::terminal::tmux::Tmux;
use serde_json::{Value, json};
use std::fs;
use std::process::{Command, Stdio};
use syclscope_tests::{Component, output_of, product, repository};

const TWO_DEVICES: (&str, &str) = ("SOFT_GPU_DEVICES", "2");

/// A holder of `phases.cpp`.
fn holder(name: &str, bytes: u64) -> Value {
    json!({"call_site": {"line": line_of("phases.cpp", name)}, "bytes": bytes})
}

fn record(flags: &[&str], steps: &str) -> Option<Run> {
    let setup = Setup::any_soft_gpu()?;
    let program = setup.program("phases.cpp");
    Some(setup.record_with(|run| run.envs([TWO_DEVICES]).args(flags).arg(program).arg(steps)))
}

fn words(command: &str) -> Vec<String> {
    command.split(' ').map(|word| word.replace('_', " ")).collect()
}

/// `_` stands for a space within a word.
fn cli(sandbox: &Sandbox, command: &str) -> Command {
    let mut cli = sandbox.syclscope(&[]);
    cli.args(words(command));
    cli
}

/// With single spaces.
fn text(command: &mut Command) -> String {
    output_of(command).lines().map(|line| single_spaced(line) + "\n").collect()
}

/// The same for a process that runs and for a stored one.
fn check_questions(sandbox: &Sandbox) {
    let show = |flags: &str| json_of(&mut cli(sandbox, &format!("show --json {flags}")))["processes"][0].take();
    let [weights, table, shard] =
        [("weights", 8), ("table", 2), ("shard", 4)].map(|(name, mib)| holder(name, mib * MIB));
    let set_up = show("--at setup_done");
    assert_has!(set_up["holders"], [weights, shard, table]);
    assert_has!(set_up["holders"][1], {"device": 1, "kind": "device", "count": 1});
    assert_eq!(set_up["holders"][0]["stack"][0]["function"], "main");

    let asleep = set_up["at_micros"].as_u64().unwrap() + 20_000;
    assert_eq!(show(&format!("--at {}s", asleep as f64 / 1e6))["holders"], set_up["holders"]);
    // Five and a half hours east, with a clock that has microseconds.
    let micros = (set_up["start_unix_micros"].as_u64().unwrap() + asleep + 19_800_000_000) % 86_400_000_000;
    let (seconds, rest) = (micros / 1_000_000, micros % 1_000_000);
    let by_the_clock =
        format!("show --json --at {:02}:{:02}:{:02}.{rest:06}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    assert_eq!(json_of(cli(sandbox, &by_the_clock).env("TZ", "IST-5:30"))["processes"][0]["at_micros"], asleep);

    assert_has!(show("--at step#3 --device 0 --kind device")["holders"], [weights, holder("kept", 200)]);
    assert_has!(show("--since step#2 --at step#5"), {
        "holders": [{"bytes": 300, "count": 3}],
        "stretch_peaks": [{"device": 0, "bytes": 26 * MIB + 300, "after_mark": "step", "after_mark_number": 3}, {"device": 1}],
    });
    assert_has!(show("--since trained --at peak --device 0")["holders"], [holder("evaluation", 17 * MIB)]);

    // Each device has its own peak, and so has each kind of memory there.
    let (scratch, staging) = (holder("scratch", 16 * MIB), holder("staging", 32 * MIB));
    assert_has!(show("--at peak")["holders"], [staging, scratch, weights, shard, table, holder("kept", 300)]);
    assert_has!(show("--at peak --device 0 --kind device"), {
        "holders": [holder("evaluation", 17 * MIB), weights, holder("kept", 500)],
        "peak_bytes": 25 * MIB + 500, "peaks": [{"after_mark": "trained"}], "memory": [{"kind": "device"}],
    });
    assert_has!(show("--kind host"), {"holders": [], "peaks": [{"host": true, "holders": [staging]}]});

    for (flags, complaint) in [
        ("--at step#6", r#"no mark "step#6", but 5 marks named "step""#),
        ("--at 10h", "is beyond that"),
        ("--since trained --at step#1", "comes after"),
        ("--device 2", "has no device 2"),
        ("--device 0 --kind host", "host memory is on no device"),
    ] {
        assert_fails_in_one_line(&mut cli(sandbox, &format!("show {flags}")), 1, complaint);
    }
}

#[test]
fn any_moment_of_a_stored_process_can_be_asked_about() {
    let Some(run) = record(&[], "5") else { return };
    assert!(run.process().get("holders").is_none());
    check_questions(&run.sandbox);
    let kept = format!("phases.cpp:{}", line_of("phases.cpp", "kept"));
    assert_says(
        &text(&mut cli(&run.sandbox, "show --since step#2 --at trained --device 0")),
        &[r#"made after the mark "step#2""#, ": 400 B in 4 allocations", "400 B 4 main at", &kept, r#"after "step#3""#],
    );
    let one_device = text(&mut cli(&run.sandbox, "show --device 1"));
    assert!(one_device.contains("device 1 peak 4 MiB") && !one_device.contains("GPU 0"), "{one_device}");
}

#[test]
fn any_moment_of_a_running_process_can_be_asked_about_in_query_and_in_metrics_too() {
    let (Some(setup), sandbox) = (Setup::any_soft_gpu(), Sandbox::new()) else { return };
    let daemon = Daemon::start(&sandbox, &[]);
    let puppet = Puppet::start(setup.program_under_env(&sandbox, "phases.cpp", &["5"]).envs([TWO_DEVICES]));
    daemon.wait_for(puppet.pid(), json!({"frees": 8}));
    check_questions(&sandbox);

    let focus =
        json!({"since": {"mark": "step#3"}, "at": {"mark": "step#4"}, "device": 0, "kind": "MEMORY_KIND_DEVICE"});
    let request = json!({"process": {"pid": puppet.pid()}, "focus": focus, "measure": "MEASURE_NOW"});
    assert_has!(daemon.query("GetProfile", request)[0]["holders"], [{"bytes": "100"}]);
    let timeline = daemon.query("GetTimeline", json!({"process": {"pid": puppet.pid()}, "focus": focus}));
    let highest = timeline[0]["points"].as_array().unwrap().iter().map(|point| point["maxBytes"].as_str().unwrap());
    assert_eq!(highest.map(|bytes| bytes.parse::<u64>().unwrap()).max(), Some(24 * MIB + 300));

    let shard = format!(r#"line="{}""#, line_of("phases.cpp", "shard"));
    let parts = ["syclscope_call_site_live_bytes{", &shard, r#"device="1""#, r#"kind="device""#, "} 4194304"];
    crate::harness::eventually(|| {
        daemon.scrape().lines().any(|line| parts.iter().all(|it| line.contains(it))).then_some(())
    });

    if let Some(tmux) = Tmux::start(&sandbox) {
        tmux.enter("syclscope top --device 1 --kind device");
        tmux.wait_for("4 MiB of device memory live on device 1");
        tmux.press("Enter");
        let screen = tmux.wait_for(&format!("phases.cpp:{}", line_of("phases.cpp", "shard")));
        assert!(!screen.contains("8 MiB"), "{screen}");
    }
    puppet.finish();
}

#[test]
fn the_other_commands_take_the_same_choices() {
    let Some(run) = record(&["--data-dir", "a"], "5") else { return };
    let ask = |command: &str| output_of(&mut cli(&run.sandbox, &format!("{command} --data-dir a")));

    let events = json_lines(&ask("events --json --kind alloc,free,mark --since step#3 --at step#4"));
    assert_has!(events, [{"bytes": 100}, {"bytes": 16 * MIB}, {"kind": "free"}, {"kind": "mark"}]);
    assert_has!(json_lines(&ask("events --json --kind alloc,free --memory host")), [{"bytes": 32 * MIB}, {"kind": "free"}]);
    assert_has!(json_lines(&ask("events --json --kind alloc --device 1")), [{"bytes": 4 * MIB}]);

    let rows = |flags: &str| {
        let csv = ask(&format!("export --format csv --output - {flags}"));
        let column = csv.lines().next().unwrap().split(',').position(|name| name == "bytes").unwrap();
        Vec::from_iter(csv.lines().skip(1).map(|row| row.split(',').nth(column).unwrap().parse::<u64>().unwrap()))
    };
    assert_eq!(rows("--at peak --device 0"), [16 * MIB, 2 * MIB, 100, 100, 100, 8 * MIB]);
    assert_eq!(rows("--since step#5"), [MIB, 17 * MIB, 100]);
    assert_eq!(rows("--kind shared"), [2 * MIB]);
    for format in ["pprof", "perfetto", "pytorch"] {
        ask(&format!("export --format {format} --output out --since step#2 --at trained --kind device"));
    }

    assert_has!(json_lines(&ask("diff step#2 step#4 --json --device 0"))[0], {
        "devices": [{"peak_bytes": [11 * MIB + 100, 26 * MIB + 300]}], "stacks": [{"bytes": [100, 300]}],
    });
    assert_has!(json_lines(&ask("diff 0s trained --json --kind shared"))[0]["stacks"], [{"bytes": [0, 2 * MIB]}]);
    let setup = Setup::any_soft_gpu().unwrap();
    let mut again = cli(&run.sandbox, "run --data-dir b");
    output_of(setup.apply(&mut again).envs([TWO_DEVICES]).arg(setup.program("phases.cpp")).args(["5", "3"]));
    assert_has!(json_of(&mut cli(&run.sandbox, "diff ./a ./b --json --at step#2"))["stacks"], [{"bytes": [0, 3 * MIB]}]);
    let gate = |device| cli(&run.sandbox, &format!("diff ./a ./b --max-peak-increase 0 --device {device}")).output();
    assert_eq!([0, 1].map(|device| gate(device).unwrap().status.code()), [Some(1), Some(0)]);

    let line = |name| format!("phases.cpp:{}", line_of("phases.cpp", name));
    let page = ask("report --output - --device 1 --since step#1 --at trained");
    assert!(page.contains(&line("shard")) && !page.contains(&line("staging")) && !page.contains(&line("scratch")));
    assert!(page.contains("are of the stretch from"));
}

#[test]
fn each_phase_has_its_own_peak_and_steps_do_not_push_out_the_setup() {
    let (Some(few), Some(many)) = (record(&[], "3"), record(&[], "1500")) else { return };
    let shown = text(&mut cli(&few.sandbox, "show"));
    let row =
        |shown: &str, name: &str| shown.lines().find(|line| line.starts_with(name)).unwrap_or_default().to_owned();
    assert_says(&row(&shown, "(start)"), &["10 MiB device 0 32 MiB"]);
    assert_says(&row(&shown, "step#2"), &["14.0 MiB 11.0 MiB device 0"]);
    assert_says(&row(&shown, "step#3"), &["26.0 MiB device 0"]);

    let shown = text(&mut cli(&many.sandbox, "show"));
    assert_says(&row(&shown, "setup done"), &["14 MiB 10 MiB"]);
    assert_says(&row(&shown, "step 1,500"), &["26.0 MiB", "step#3"]);
    assert_says(&many.stderr, &[r#"after "step#3""#]);
    assert_has!(many.process()["marks"][0], {"name": "setup done", "peaks": [{"bytes": 10 * MIB}, {"bytes": 4 * MIB}]});
    let early = json_of(&mut cli(&many.sandbox, "show --json --since setup_done --at step#8"));
    assert_has!(early["processes"][0]["holders"], [holder("kept", 700)]);
}

#[test]
fn a_gate_on_the_peak_passes_what_is_equal_and_names_who_held_more() {
    let peak = 26 * MIB + 300;
    let gated = |flags: &str| record(&Vec::from_iter(flags.split(' ')), "5");
    let Some(equal) = gated(&format!("--max-peak {peak} --max-host-peak 32MiB")) else { return };
    assert_eq!(equal.status, 0);

    let over = gated(&format!("--max-peak {} --max-host-peak 31MiB", peak - 1)).unwrap();
    let (device, host) = over.stderr.split_once("--max-peak: ").unwrap().1.split_once("--max-host-peak: ").unwrap();
    let line = |name| format!("phases.cpp:{}", line_of("phases.cpp", name));
    assert_says(
        device,
        &["27,263,276 bytes on device 0", r#"after "step#3""#, "1 B over", &line("scratch"), &line("weights")],
    );
    assert_says(host, &["32 MiB of pinned host memory", "1 MiB over the limit of 31 MiB", &line("staging")]);
    assert_eq!(over.status, 3);

    let status = |command| cli(&over.sandbox, command).output().unwrap().status.code();
    assert_eq!(status("run --max-peak 1GiB true"), Some(3), "nothing was recorded");
    assert_eq!(status("run --max-peak 0 false"), Some(1));
    assert_fails_in_one_line(&mut cli(&over.sandbox, "run --max-peak lots true"), 2, "write a size");
}

#[test]
fn a_job_says_which_holder_makes_its_worst_rank_differ_from_the_median() {
    let (Some(setup), sandbox) = (Setup::any(), Sandbox::new()) else { return };
    for (rank, extra) in ["1", "2", "40", "0", "3"].into_iter().enumerate() {
        let mut run = cli(&sandbox, "run --data-dir job");
        setup.apply(&mut run).envs([("PMI_RANK", &*rank.to_string()), ("PMI_SIZE", "5")]);
        output_of(run.arg(setup.program("phases.cpp")).args(["5", extra]));
    }
    let extra = format!("+38 MiB (40 MiB against 2 MiB) by main at phases.cpp:{}", line_of("phases.cpp", "extra"));
    for (command, headline) in
        [("ps", "peaked at 70.0"), ("show", "peaked at 70.0"), ("show --at setup_done", "held 54")]
    {
        let said = text(&mut cli(&sandbox, &format!("{command} --data-dir job")));
        assert_says(&said, &[&format!("Rank 2 {headline} MiB, 38 MiB above the median (rank 1):\n{extra}\n")]);
    }
    let shown = json_of(&mut cli(&sandbox, "show --json --data-dir job"));
    assert_has!(shown["imbalances"], [{"ranks": [2, 1], "holders": [{"bytes": [40 * MIB, 2 * MIB]}]}]);
}

#[test]
fn a_long_run_keeps_checkpoints_and_gives_the_same_answers_without_them() {
    let Some(setup) = Setup::any() else { return };
    let run = setup
        .record_with(|run| run.args(["--data-dir", "data"]).arg(setup.program("history.cpp")).args(["450000", "3"]));
    let middle = format!("{}s", run.process()["duration_micros"].as_f64().unwrap() * 0.8e-6);
    let answers = || {
        let questions = [format!("--at {middle}"), format!("--since {middle} --at end#1")];
        questions.map(|flags| json_of(&mut cli(&run.sandbox, &format!("show --json --data-dir data {flags}"))))
    };
    let with_checkpoints = answers();
    assert_eq!(with_checkpoints[0]["processes"][0]["holders"].as_array().map(Vec::is_empty), Some(false));
    let remove = "find data -path '*.past/*' -type f -delete ! -name '*.digest' -print";
    assert_eq!(output_of(run.sandbox.command("sh").args(["-c", remove])).lines().count(), 2);
    assert_eq!(answers(), with_checkpoints);
}

#[test]
fn a_released_recording_answers_too() {
    for fixture in ["format-1", "format-1-checkpoints"] {
        let sandbox = Sandbox::with_fixture(fixture);
        let show = |flags: &str| {
            json_of(&mut cli(&sandbox, &format!("show --json --data-dir data {flags}")))["processes"].take()
        };
        for process in show("--at end").as_array().unwrap().iter().filter(|it| it["history_from_micros"] == 0) {
            let sum = |holders: &Value| {
                holders.as_array().unwrap().iter().map(|it| it["bytes"].as_u64().unwrap()).sum::<u64>()
            };
            assert_eq!(process["live_bytes"], sum(&process["holders"]));
            let replayed = show(&format!("{} --since 0s --at {}us", process["pid"], process["duration_micros"]));
            assert_eq!(replayed[0]["holders"], process["holders"]);
            assert_eq!(replayed[0]["stretch_peaks"][0]["bytes"], process["peaks"][0]["bytes"]);
        }
    }
}

#[test]
fn python_asserts_on_the_peak_and_the_holders_of_a_block() {
    let (Some(setup), Some(dpnp), sandbox) = (Setup::any(), Component::DPNP.available(), Sandbox::new()) else {
        return;
    };
    // As `pip install --target` lays it out.
    fs::create_dir_all(sandbox.path("site/bin")).unwrap();
    std::os::unix::fs::symlink(product("syclscope"), sandbox.path("site/bin/syclscope")).unwrap();
    output_of(sandbox.command("cp").arg("-r").arg(repository().join("python/syclscope")).arg("site"));
    let mut python = sandbox.command(dpnp.join("bin/python"));
    setup.apply(&mut python).env("PYTHONPATH", "site").arg(source_of("measured.py")).stdin(Stdio::null());
    assert_eq!(output_of(&mut python), "all held\n");
}
