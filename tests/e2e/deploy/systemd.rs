use super::collector::{UNIT, endpoint, moved_into, start_unit, unit_setting};
use super::text_of;
use crate::assert_has;
use crate::harness::{Puppet, Sandbox, Setup, eventually, json_lines, json_of};
use nix::sys::signal::Signal;
use std::fs;
use std::process::Command;
use syclscope_tests::components::ship::SYSTEMD;
use syclscope_tests::output_of;

#[test]
fn systemd_accepts_the_unit_and_finds_it_hardened() {
    let (Some(prefix), sandbox) = (SYSTEMD.available(), Sandbox::new()) else { return };
    let analyze = |unit: &str, arguments: &[&str]| {
        fs::write(sandbox.path("syclscope.service"), unit).unwrap();
        let mut analyze = sandbox.command(prefix.join("usr/bin/systemd-analyze"));
        analyze.env("LD_LIBRARY_PATH", format!("{0}:{0}/systemd", prefix.join("usr/lib/x86_64-linux-gnu").display()));
        analyze
            .env("SYSTEMD_UNIT_PATH", format!("{0}/lib/systemd/system:{0}/usr/lib/systemd/system", prefix.display()));
        analyze.args(arguments).arg(sandbox.path("syclscope.service"));
        analyze
    };
    let (unit, verify) = (moved_into(&sandbox, &text_of(UNIT)), ["verify", "--recursive-errors=no"]);
    output_of(&mut analyze(&unit, &verify));
    assert!(!analyze(&unit.replace("ProtectHome", "ProtectHoem"), &verify).output().unwrap().status.success());
    // Of 100, where a unit with no sandbox has 96.
    output_of(&mut analyze(&unit, &["security", "--offline=true", "--threshold=40"]));
}

#[test]
fn the_unit_hides_nothing_that_the_collector_reads() {
    for hiding in ["PrivateTmp", "PrivateUsers", "PrivateDevices", "PrivateNetwork", "ProtectProc", "DynamicUser"] {
        assert_eq!(unit_setting(hiding), None);
    }
    for (key, value) in
        [("ProtectHome", "read-only"), ("DeviceAllow", "char-drm rw"), ("RuntimeDirectoryPreserve", "yes")]
    {
        assert_eq!(unit_setting(key).as_deref(), Some(value));
    }
    // Without it the kernel reports a full GPU as empty. The containers are checked against this list.
    assert!(unit_setting("CapabilityBoundingSet").unwrap().split(' ').any(|name| name == "CAP_PERFMON"));
}

#[test]
fn the_collector_answers_once_it_is_ready_and_a_restart_loses_nothing() {
    let (Some(setup), sandbox) = (Setup::any(), Sandbox::new()) else { return };
    let endpoint = endpoint(&sandbox);
    let show = || -> Command {
        let mut show = sandbox.syclscope(&["show", "--json"]);
        show.env("SYCLSCOPE_ENDPOINT", &endpoint);
        show
    };
    let mut collector = start_unit(&sandbox);
    assert_has!(json_lines(&output_of(&mut show())), [{"processes": []}]);

    let mut program = Puppet::sending_to(&setup, &sandbox, &endpoint);
    program.allocate(1, 1000);
    assert!(collector.signal(Signal::SIGTERM).success());
    program.allocate(1, 200);
    program.finish();
    let _collector = start_unit(&sandbox);
    let ended = |process: &serde_json::Value| process["end"] == "exited";
    let process = eventually(|| Some(json_of(&mut show())["processes"].get(0)?.clone()).filter(ended));
    assert_has!(process, {"allocations": 3, "live_bytes": 1200, "incomplete": false});
    assert!(process["findings"][0]["stack"][0]["function"].is_string());
}
