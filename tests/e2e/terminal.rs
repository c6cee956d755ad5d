//! The summary of `run`, ranks, colour, progress, closed pipes, completions and the man page.

pub mod escapes;
mod sources;
pub mod tmux;

use crate::harness::{Run, Sandbox, Setup, single_spaced};
use std::fs;
use syclscope_tests::components::views::TERMINAL;
use syclscope_tests::output_of;
use tmux::Tmux;

/// A stored run of `examples/leaky.cpp`.
pub fn with_recording() -> Sandbox {
    Sandbox::with_fixture("format-1")
}

/// Runs a shell script in which `$0` is `many_mistakes` and `$1` is `endings`.
fn record_script(setup: &Setup, script: &str, variables: &[(&str, &str)]) -> Run {
    let programs = ["many_mistakes.cpp", "endings.cpp"].map(|name| setup.program(name));
    let script = format!("exec 2>/dev/null; {script}");
    setup.record_with(|run| run.envs(variables.iter().copied()).args(["sh", "-c", &script]).args(programs))
}

/// Its lines, but for the last, which is the next command.
#[track_caller]
fn one_screen(summary: &str) -> Vec<&str> {
    let mut lines: Vec<_> = summary.lines().collect();
    let next = lines.pop().unwrap();
    assert!(next.starts_with("Next: syclscope ") && lines.len() + next.len().div_ceil(80) <= 22);
    assert!(lines.iter().all(|line| line.chars().count() <= 80) && !summary.contains('\x1b'));
    lines
}

fn commands(sandbox: &Sandbox) -> Vec<String> {
    let help = output_of(&mut sandbox.syclscope(&["--help"]));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    listed.map_while(|line| line.split_whitespace().next()).map(String::from).collect()
}

#[test]
fn the_summary_fits_one_screen_and_leads_with_the_worst() {
    let Some(setup) = Setup::any() else { return };
    let run = record_script(&setup, "$0", &[]);
    assert_eq!(run.process()["findings"].as_array().unwrap().len(), 24);
    assert!(one_screen(&run.stderr)[1].starts_with("  double_free: "));
    for part in ["a_function_with_a_name", "many_mistakes.cpp:", "leak (12)", "device 0 peak"] {
        assert!(run.stderr.contains(part), "{part}");
    }

    let run = record_script(&setup, "$1 clean; $1 leak; $1 leak; $0; $1 clean", &[]);
    let lines = one_screen(&run.stderr);
    assert!(lines[0].contains("5 processes, 3 with findings") && lines[2].starts_with("  many_mistakes"));
    assert!(run.stderr.contains("\n  double_free: "));
    one_screen(&record_script(&setup, "true", &[]).stderr);
}

#[test]
fn the_worst_and_the_missing_ranks_are_named() {
    let Some(setup) = Setup::any() else { return };
    let script = "export PMI_SIZE=12; PMI_RANK=1 $1 clean; PMI_RANK=2 $1 leak; PMI_RANK=6 $0; PMI_RANK=6 $1 clean";
    let run = record_script(&setup, script, &[("SLURM_JOB_ID", "4711"), ("POD_NAME", "train-0")]);
    one_screen(&run.stderr);
    let [ps, show] = ["ps", "show"].map(|command| output_of(&mut run.sandbox.syclscope(&[command])));
    let host = run.report["processes"][0]["host"].as_str().unwrap().split('.').next().unwrap();
    for text in [&run.stderr, &ps, &show] {
        let (_, job) = text.split_once("job 4711: 3 of 12 ranks recorded here, 2 with findings\n").expect(text);
        let lines: Vec<_> = job.lines().map(single_spaced).collect();
        assert_eq!(lines[0], "missing 0, 3-5, 7-11");
        for (line, rank) in lines[2..5].iter().zip([6, 2, 1]) {
            assert!(line.starts_with(&format!("{rank} {}", &host[..host.len().min(17)])), "{text}");
        }
    }
    assert!(single_spaced(&ps).contains("JOB RANK POD") && single_spaced(&ps).contains("4711 6 train-0"), "{ps}");
    assert!(single_spaced(&show).contains("job 4711 (slurm) rank 2 of 12 pod train-0"), "{show}");
    let one = output_of(&mut run.sandbox.syclscope(&["show", &run.report["processes"][0]["pid"].to_string()]));
    assert!(!one.contains("missing"));

    // Under a `run` of its own, a rank knows nothing of the others.
    let run = record_script(&setup, "$1 leak", &[("PMI_RANK", "3"), ("PMI_SIZE", "12")]);
    assert!(run.stderr.contains(", rank 3): exited") && !run.stderr.contains("missing"));
}

#[test]
fn colour_is_for_a_terminal_that_wants_it() {
    let sandbox = with_recording();
    let Some(tmux) = Tmux::start(&sandbox) else { return };
    let show = "syclscope show --data-dir data";
    for (number, (line, has_colour)) in
        [(show.into(), true), (format!("NO_COLOR=1 {show}"), false), (format!("{show} | cat"), false)]
            .iter()
            .enumerate()
    {
        tmux.enter(&format!("clear; {line}; echo done$(({number}))"));
        assert!(tmux.wait_for(&format!("done{number}")).contains("leak: 3 MiB"));
        assert_eq!(tmux.has_colour(), *has_colour, "{line}");
    }
}

#[test]
fn long_work_shows_a_bar_and_then_erases_it() {
    let Some(setup) = Setup::any() else { return };
    let run = setup.record("loop.cpp", &["usm", "20000", "1"]);
    let Some(tmux) = Tmux::start(&run.sandbox) else { return };
    output_of(run.sandbox.command("mkfifo").arg("pipe"));
    tmux.enter("syclscope export --format csv --output pipe; echo status $?");
    let mut pipe = fs::File::open(run.sandbox.path("pipe")).unwrap();
    // The export stalls part of the way, until the rest is read.
    std::io::Read::read_exact(&mut pipe, &mut vec![0; 3 << 20]).unwrap();
    tmux.wait_until(|screen| screen.contains("Exporting [=") && screen.contains('%'));
    std::io::copy(&mut pipe, &mut std::io::sink()).unwrap();
    assert!(!tmux.wait_for("status 0").contains("Exporting"));
    tmux.enter("syclscope export --format parquet --output -");
    tmux.wait_for("this format is binary");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let sandbox = with_recording();
    let reading = ["ps", "show", "show --json", "events", "events --json"].map(String::from);
    let exports = ["csv", "parquet", "pprof", "perfetto"].map(|format| format!("export -o - --format {format}"));
    let on_data = reading.into_iter().chain(exports).map(|line| line + " --data-dir data");
    for line in
        on_data.chain(["diff data data", "env", "man", "completions bash", "completions zsh", "--help"].map(Into::into))
    {
        let (_, closed) = std::io::pipe().unwrap();
        let output = sandbox.syclscope(&line.split(' ').collect::<Vec<_>>()).stdout(closed).output().unwrap();
        assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""), "{line}");
    }
    let (_, closed) = std::io::pipe().unwrap();
    assert!(sandbox.syclscope(&["run", "true"]).stderr(closed).status().unwrap().success());
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let sandbox = Sandbox::new();
    let Some(tmux) = Tmux::start(&sandbox) else { return };
    tmux.enter("source <(syclscope completions bash); echo ready$?");
    tmux.wait_for("ready0");
    for (typed, completed) in [("syclscope exp", "syclscope export"), ("--fo", "--format"), ("perf", "perfetto")] {
        tmux.ask(&["send-keys", "-l", "--", &format!("{typed}\t")]);
        tmux.wait_for(completed);
    }
    for shell in ["zsh", "fish"] {
        assert!(output_of(&mut sandbox.syclscope(&["completions", shell])).contains("fail-on"));
    }
}

#[test]
fn the_man_page_has_every_command_and_formats_without_warnings() {
    let Some(prefix) = TERMINAL.available() else { return };
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("syclscope.1"), output_of(&mut sandbox.syclscope(&["man"]))).unwrap();
    let mut groff = sandbox.command(prefix.join("bin/groff"));
    let output = groff.args(["-man", "-ww", "-Tascii", "-P-cbou", "syclscope.1"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let page = String::from_utf8(output.stdout).unwrap();
    for command in commands(&sandbox).into_iter().filter(|command| command != "help") {
        assert!(page.contains(&format!("\nSYCLSCOPE {}\n", command.to_uppercase())), "{command}");
    }
    assert!(page.contains("--fail-on") && page.contains("syclscope run -- ./app --size 100\n"), "{page}");
}
