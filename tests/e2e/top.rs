//! `syclscope top`, in a real terminal.

use crate::harness::{Daemon, Puppet, Sandbox, Setup, eventually, line_of, send_signal};
use crate::terminal::tmux::Tmux;
use crate::terminal::with_recording;
use nix::sys::signal::Signal;
use std::fs;
use std::process::Command;
use syclscope_tests::output_of;

/// Whether one row has all of these.
fn has_row(screen: &str, parts: &[&str]) -> bool {
    screen.lines().any(|row| parts.iter().all(|part| row.contains(part)))
}

#[test]
fn it_follows_the_collector_and_a_run_down_to_a_stack() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let sandbox = Sandbox::new();
    let Some(tmux) = Tmux::start(&sandbox) else { return };
    tmux.enter("syclscope top");
    tmux.wait_for("No collector answers");
    let daemon = Daemon::start(&sandbox, &[]);
    // With one count of used memory, the collector of `run` sees how full the device is.
    let start = |command: &mut Command| Puppet::start(command.env("SOFT_GPU_SHARED_STATE", sandbox.path("gpu")));
    let mut served =
        start(setup.program_under_env(&sandbox, "endings.cpp", &["obey"]).env("SYCLSCOPE_ENDPOINT", &daemon.endpoint));
    let mut run = start(setup.apply(&mut sandbox.syclscope(&["run"])).arg(setup.program("endings.cpp")).arg("obey"));
    served.allocate(1, 3 << 20);
    run.allocate(1, 2 << 20);
    let pid = served.pid().to_string();
    tmux.wait_until(|screen| {
        has_row(screen, &[&pid, "endings", "3.0 MiB", "█"])
            && has_row(screen, &["endings", "2.0 MiB", "█"])
            && has_row(screen, &["5.0 MiB", "5.1 MiB / 16 GiB", "█"])
    });

    // The larger is first, and chosen.
    tmux.press("Enter");
    let asked = format!("endings.cpp:{}", line_of("endings.cpp", "asked"));
    tmux.wait_until(|screen| {
        screen.contains(&format!("(pid {pid}): running")) && has_row(screen, &["3 MiB", "main at", &asked])
    });
    assert!(output_of(&mut daemon.cli(&["show"])).split_once("HELD NOW").unwrap().1.contains(&asked));
    served.allocate(1, 4 << 20);
    tmux.wait_until(|screen| has_row(screen, &["7 MiB", " 2 ", &asked]));
    tmux.press("Enter");
    assert!(tmux.wait_for("7 MiB now in 2 allocations").contains(&asked));
    tmux.press("Left");
    served.finish();
    tmux.wait_for("leak: 7 MiB in 2 allocations");

    tmux.press("Left");
    tmux.wait_for("1 process running");
    tmux.press("Enter");
    tmux.wait_until(|screen| has_row(screen, &["2 MiB", &asked]));
    run.finish();
    tmux.wait_for("Its collector has gone");
}

#[test]
fn a_suspended_run_does_not_hide_the_others() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let Some(tmux) = Tmux::start(&sandbox) else { return };
    let (suspended, mut other) = (Puppet::under_run(&setup, &sandbox), Puppet::under_run(&setup, &sandbox));
    send_signal(suspended.pid(), Signal::SIGSTOP);
    other.allocate(1, 2 << 20);
    tmux.enter("syclscope top");
    tmux.wait_until(|screen| screen.contains("A collector is left out") && has_row(screen, &["endings", "2.0 MiB"]));
    send_signal(suspended.pid(), Signal::SIGCONT);
    tmux.wait_for("2 processes running");
}

#[test]
fn a_recording_can_be_browsed_at_any_size() {
    let sandbox = with_recording();
    let Some(tmux) = Tmux::start(&sandbox) else { return };
    tmux.enter("syclscope top --data-dir data");
    tmux.wait_until(|screen| has_row(screen, &["leaky", "exited", "3.0 MiB", "█"]));
    assert!(tmux.has_colour());
    for (key, small, full) in [
        ("s", "leaky", "by start"),
        ("Enter", "3 MiB", "leak: 3 MiB in 3 allocations"),
        ("Tab", "16 MiB", "load_weights at "),
        ("Enter", "16 MiB at peak", "leaky.cpp:27"),
    ] {
        tmux.press(key);
        for (columns, rows) in [(1, 1), (200, 3), (2, 60), (30, 6)] {
            tmux.resize(columns, rows);
            // Erases the screen and asks for all of it again, so the title's first letter was drawn at this size.
            tmux.ask(&["send-keys", "-R", "C-l"]);
            tmux.wait_until(|screen| screen.starts_with(['s', 'l']));
        }
        tmux.wait_for(small);
        tmux.resize(80, 24);
        tmux.wait_for(full);
    }
    tmux.press("q");
    tmux.wait_until(|screen| !screen.contains("q quit"));
    tmux.enter("clear; NO_COLOR=1 syclscope top --data-dir data");
    tmux.wait_for("█");
    assert!(!tmux.has_colour());
}

#[test]
fn every_way_out_restores_the_terminal() {
    let sandbox = with_recording();
    let Some(tmux) = Tmux::start(&sandbox) else { return };
    // Not bash, which would mend the terminal itself.
    let script = "before=$(stty -g); sh -c 'echo $$ > pid; exec syclscope top --data-dir data'; status=$?
                  [ $before = $(stty -g) ] && echo restored with $status";
    fs::write(sandbox.path("top.sh"), script).unwrap();
    let start = || {
        tmux.enter("clear; sh top.sh");
        tmux.wait_for("leaky");
        fs::read_to_string(sandbox.path("pid")).unwrap().trim().parse::<u32>().unwrap()
    };
    let screen_and_cursor = || tmux.ask(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]);
    let keys = ["q", "C-c"].map(Ok).into_iter();
    for way in keys.chain([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT].map(Err)) {
        let pid = start();
        assert_eq!(screen_and_cursor(), "1 0\n");
        way.map_or_else(|signal| send_signal(pid, signal), |key| tmux.press(key));
        tmux.wait_for(&format!("restored with {}", way.map_or_else(|signal| 128 + signal as i32, |_| 0)));
        assert_eq!(screen_and_cursor(), "0 1\n");
    }

    tmux.enter("clear; syclscope top --data-dir data");
    tmux.wait_for("leaky");
    tmux.press("C-z");
    tmux.wait_for("Stopped");
    assert_eq!(screen_and_cursor(), "0 1\n");
    tmux.enter("fg");
    tmux.wait_for("leaky");
    tmux.press("q");
    tmux.wait_until(|screen| !screen.contains("leaky"));

    let pid = start();
    drop(tmux);
    eventually(|| fs::read_link(format!("/proc/{pid}/exe")).err());
}

#[test]
fn without_a_terminal_it_says_what_to_use() {
    let output = Sandbox::new().syclscope(&["top"]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && output.stdout.is_empty() && said.contains("needs a terminal"), "{said}");
}
