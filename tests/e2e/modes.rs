//! The ways that the library gets into a program, and its manners there.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup};
use serde_json::json;
use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use syclscope_tests::{Component, Device, Runtime, output_of, product};

#[test]
fn three_variables_are_enough_and_the_users_layers_stay() {
    for setup in Setup::on_cpu() {
        let sandbox = Sandbox::new();
        let daemon = Daemon::start(&sandbox, &[]);
        let library = product("libsyclscope.so");
        let mut program = sandbox.command(setup.program("endings.cpp"));
        program.arg("leak").env("XPTI_TRACE_ENABLE", "1").env("XPTI_SUBSCRIBERS", &library);
        program.env(
            "XPTI_FRAMEWORK_DISPATCHER",
            if setup.plain { setup.runtime.library("libxptifw.so") } else { library },
        );
        program
            .env("UR_ENABLE_LAYERS", "UR_LAYER_LEAK_CHECKING")
            .env("UR_LOG_VALIDATION", "level:debug;flush:debug;output:stderr");
        let child = setup.apply(&mut program).stderr(std::process::Stdio::piped()).spawn().unwrap();
        let pid = child.id();
        let log = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
        assert!(log.contains("Reference count for handle"), "the leak-checking layer was lost:\n{log}");
        daemon.wait_for(pid, json!({"end": "exited", "findings": [{"kind": "leak", "bytes": 1000}]}));
    }
}

#[test]
fn run_keeps_the_users_layers_though_the_releases_split_the_list_differently() {
    for setup in Setup::on_cpu() {
        let run = setup.record_with(|run| {
            run.env("UR_ENABLE_LAYERS", "UR_LAYER_LEAK_CHECKING")
                .env("UR_LOG_VALIDATION", "level:debug;flush:debug;output:stderr");
            run.arg(setup.program("buffers.cpp"))
        });
        assert_has!(run.process(), {"allocations": 2});
        assert!(run.stderr.contains("Reference count for handle"));
    }
}

#[test]
fn beside_another_subscriber_both_get_their_events() {
    for setup in Setup::on_cpu() {
        for flags in [&["-DCOUNT"][..], &["-DCOUNT", "-DDEBUG_STREAM"]] {
            let other = setup.runtime.build_library("tests/programs/subscriber.cpp", flags);
            let run = setup.record_with(|run| run.env("XPTI_SUBSCRIBERS", other).arg(setup.program("usm.cpp")));
            assert_has!(run.process(), {"mode": "plain", "allocations": 7, "frees": 3});
            assert!(run.stderr.contains("the other tool saw 5 device allocations"));
            assert_eq!(run.stderr.matches("lists another tool").count(), usize::from(!setup.plain));
        }
    }
}

/// Fills the sandbox with the runtime's libraries, as if they were of another version.
pub fn relabel_runtime(setup: &Setup, sandbox: &Sandbox, version: &str) {
    let libraries = fs::read_dir(setup.runtime.library("")).unwrap().flatten();
    for library in libraries.filter(|library| library.file_name() != "libsycl.so.9") {
        std::os::unix::fs::symlink(library.path(), sandbox.path("").join(library.file_name())).unwrap();
    }
    fs::write(sandbox.path("comment"), format!("Intel(R) oneAPI DPC++/C++ Compiler {version} (1)\0")).unwrap();
    let mut objcopy = sandbox.command("objcopy");
    objcopy.args(["--update-section", ".comment=comment"]).arg(setup.runtime.library("libsycl.so.9"));
    output_of(objcopy.arg("libsycl.so.9"));
}

#[test]
fn an_untested_release_is_handed_to_its_own_framework() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    relabel_runtime(&setup, &sandbox, "2031.1.0");
    let run = setup.record_with(|run| run.env("LD_LIBRARY_PATH", sandbox.path("")).arg(setup.program("usm.cpp")));
    assert_has!(run.process(), {"mode": "plain", "runtime": "2031.1.0", "allocations": 7});
    assert!(run.stderr.contains("not tested on DPC++ 2031.1.0"));
    assert!(run.notes_with("transfers, graphs and asynchronous allocations are not recorded") > 0);
}

#[test]
fn a_tool_that_overwrites_the_subscribers_does_not_displace_us() {
    let Some(setup) = Setup::any() else { return };
    let other = setup.runtime.build_library("tests/programs/subscriber.cpp", &["-DCOUNT"]);
    let run = setup.record_with(|run| {
        run.arg("env").arg(format!("XPTI_SUBSCRIBERS={}", other.display())).arg(setup.program("usm.cpp"))
    });
    assert_has!(run.process(), {"allocations": 7, "frees": 3});
    assert!(run.stderr.contains("the other tool saw 5 device allocations"));
}

#[test]
fn sycl_trace_and_we_both_get_our_events_whichever_is_outside() {
    let Some(runtime) = Runtime::v2025() else { return };
    let setup = Setup { runtime, plain: false, device: Device::Cpu };
    let tracer = [setup.runtime.prefix.join("bin/sycl-trace"), "--ur.call".into()];
    let run = [product("syclscope"), "run".into(), "--json=report.json".into()];
    for words in [[&tracer[..], &run].concat(), [&run[..], &tracer].concat()] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&words[0]);
        setup.apply(&mut command).env("LD_LIBRARY_PATH", setup.runtime.library(""));
        let trace = output_of(command.args(&words[1..]).arg(setup.program("usm.cpp")));
        assert_eq!(trace.matches("urUSMDeviceAlloc(").count(), 5, "{trace}");
        assert_has!(sandbox.read_json("report.json")["processes"], [{"allocations": 7, "frees": 3, "incomplete": false}]);
    }
}

#[test]
fn beside_intel_pti_both_get_their_events_or_the_summary_says_what_is_lost() {
    let (Some(setup), Some(pti), Some(loader)) =
        (Setup::any(), Component::PTI.available(), Component::LEVEL_ZERO.available())
    else {
        return;
    };
    let path = std::env::join_paths([loader.join("lib"), setup.runtime.library("")]).unwrap();
    for plain in [false, true] {
        let run = Setup { plain, ..setup.clone() }.record_with(|run| {
            // PTI needs a Level Zero driver to start, but more of it than the software GPU has to watch one.
            run.env("LD_LIBRARY_PATH", &path).env("ZE_ENABLE_ALT_DRIVERS", product("libsoft_gpu.so"));
            run.arg(setup.program("profiled.cpp")).arg(pti.join("lib/libpti_view.so"))
        });
        assert_has!(run.process(), {"allocations": 3, "frees": 3, "transfers": {"fill_bytes": 3 * 4096}, "findings": []});
        // The step allocates, fills, copies and frees.
        assert_eq!(run.stdout.lines().last().unwrap().parse::<u32>().unwrap() >= 4, plain);
        assert_eq!(run.notes_with("profiles lack the SYCL calls"), usize::from(!plain));
    }
}

#[test]
fn a_program_that_never_starts_sycl_gets_no_thread_and_no_file() {
    for setup in Setup::on_cpu() {
        let sandbox = Sandbox::new();
        let puppet = Puppet::start(&mut setup.program_under_env(&sandbox, "endings.cpp", &["no-sycl"]));
        assert_eq!(fs::read_dir(format!("/proc/{}/task", puppet.pid())).unwrap().count(), 1);
        assert_eq!((puppet.finish().as_str(), sandbox.journals()), ("", 0));
    }
}

#[test]
fn a_wrong_endpoint_costs_one_line_and_the_program_goes_on() {
    let Some(setup) = Setup::any() else { return };
    let run = setup.record_with(|run| run.args(["env", "SYCLSCOPE_ENDPOINT=nonsense"]).arg(setup.program("usm.cpp")));
    assert_eq!(run.status, 0);
    assert!(run.stderr.starts_with("syclscope: not recording: \"nonsense\" is not an endpoint"));
}

#[test]
fn the_library_exports_what_the_runtimes_look_up_and_no_more() {
    let symbols = output_of(
        Command::new("nm")
            .args(["--dynamic", "--defined-only", "--format=just-symbols"])
            .arg(product("libsyclscope.so")),
    );
    // The C++ names are PyTorch's, whose tests show that they are the right ones.
    let (pytorchs, exported): (BTreeSet<_>, _) =
        symbols.lines().map(str::to_owned).partition(|name| name.starts_with("_ZN"));
    assert_eq!(pytorchs.len(), 3);
    let mut wanted = BTreeSet::from(
        ["xptiTraceInit", "xptiTraceFinish", "syclscope_note_v1", "getenv", "__asan_default_options"]
            .map(str::to_owned),
    );
    let for_kokkos = ["request_tool_settings", "allocate_data", "push_profile_region", "pop_profile_region"];
    wanted.extend(for_kokkos.map(|name| format!("kokkosp_{name}")));
    for runtime in Runtime::installed() {
        let strings = output_of(Command::new("strings").args(["--data"]).arg(runtime.library("libsycl.so")));
        let names = strings
            .lines()
            .filter(|name| name.strip_prefix("xpti").is_some_and(|rest| rest.starts_with(char::is_uppercase)));
        wanted.extend(names.map(str::to_owned));
    }
    if Runtime::v2026().is_some() {
        assert_eq!(exported, wanted);
    }
}
