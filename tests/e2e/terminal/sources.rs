//! Where the reading commands look, when no recording is named.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, eventually, json_lines, json_of, send_signal};
use nix::sys::signal::Signal;
use serde_json::Value;
use std::process::Command;
use syclscope_tests::output_of;

fn processes(command: &mut Command) -> Vec<Value> {
    json_of(command.arg("--json"))["processes"].as_array().unwrap().clone()
}

fn live_bytes(command: &mut Command) -> Vec<u64> {
    processes(command).iter().map(|process| process["live_bytes"].as_u64().unwrap()).collect()
}

#[test]
fn every_live_run_is_found_beside_the_collector() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let served = Puppet::sending_to(&setup, &sandbox, &daemon.endpoint);
    let mut puppets = [served, Puppet::under_run(&setup, &sandbox), Puppet::under_run(&setup, &sandbox)];
    puppets.iter_mut().zip(1..).for_each(|(puppet, bytes)| puppet.allocate(1, bytes));
    eventually(|| (live_bytes(&mut sandbox.syclscope(&["ps"])) == [1001, 1002, 1003]).then_some(()));
    // Also in a shell that has evaluated `syclscope env`.
    assert_eq!(live_bytes(&mut daemon.cli(&["show"])), [1001, 1002, 1003]);

    let pid = processes(&mut sandbox.syclscope(&["ps"]))[1]["pid"].to_string();
    let of_one = |arguments: &[&str]| output_of(sandbox.syclscope(arguments).arg(&pid));
    assert_eq!(live_bytes(&mut sandbox.syclscope(&["show", &pid])), [1002]);
    assert!(of_one(&["report", "-o", "-"]).contains(&format!("endings (pid {pid})")));
    assert_eq!(of_one(&["export", "--format", "csv", "-o", "-"]).lines().count(), 3);
    let events = json_lines(&of_one(&["events", "--json", "--kind", "alloc"]));
    let owner = output_of(&mut sandbox.syclscope(&["whois", events[1]["address"].as_str().unwrap()]));
    assert!(owner.contains(&format!("of 2 B, in endings (pid {pid})")), "{owner}");

    let run = puppets[2].pid();
    send_signal(run, Signal::SIGSTOP);
    let output = sandbox.syclscope(&["ps"]).output().unwrap();
    send_signal(run, Signal::SIGCONT);
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("is it suspended?"));
    assert!(String::from_utf8_lossy(&output.stdout).contains("1001 B"));
}

#[test]
fn a_run_that_has_just_ended_is_found_too() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let short =
        || output_of(setup.apply(&mut sandbox.syclscope(&["run"])).arg(setup.program("endings.cpp")).arg("clean"));
    short();
    let _long = Puppet::under_run(&setup, &sandbox);
    eventually(|| (live_bytes(&mut sandbox.syclscope(&["ps"])) == [1000]).then_some(()));
    short();
    let listed = processes(&mut sandbox.syclscope(&["ps"]));
    assert_has!(Value::from(listed.clone()), [{"end": "running"}, {"end": "exited"}]);

    let _daemon = Daemon::start(&sandbox, &[]);
    assert_eq!(live_bytes(&mut sandbox.syclscope(&["show", &listed[1]["pid"].to_string()])), [0]);
}
