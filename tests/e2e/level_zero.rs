//! What lies beneath SYCL, on the software GPU and on Intel's driver: slabs, objects, pools, IPC and the call log.

use crate::assert_has;
use crate::harness::{ABSENT, Daemon, Puppet, Run, Sandbox, Setup, check, has, json_lines, json_of, line_of};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use syclscope_tests::{Device, IntelGpu, output_of, recording};

/// The exit status of a program whose feature the runtime lacks.
pub const UNSUPPORTED: i32 = 77;

/// Each driver ignores the other's variable.
const TWO_CARDS: [(&str, &str); 2] = [("SOFT_GPU_DEVICES", "2"), ("CreateMultipleRootDevices", "2")];
const TWO_TILES: [(&str, &str); 2] = [("SOFT_GPU_TILES", "2"), ("CreateMultipleSubDevices", "2")];
/// Makes tiles sub-devices of their card. By default each is a device.
const COMPOSITE: (&str, &str) = ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");

/// The drivers that keep a log, and that can be given cards and tiles.
fn on_both_drivers() -> impl Iterator<Item = Setup> {
    Setup::on_soft_gpu().chain(Setup::on_intel_driver())
}

fn is_soft(setup: &Setup) -> bool {
    matches!(setup.device, Device::Gpu(_))
}

fn is_integrated(setup: &Setup) -> bool {
    matches!(setup.device, Device::Intel(IntelGpu::Integrated, _))
}

/// With no hardware, Intel's driver refuses to map it.
fn has_virtual_memory(setup: &Setup) -> bool {
    !matches!(setup.device, Device::Intel(..))
}

fn can_have_tiles(setup: &Setup) -> bool {
    matches!(setup.device, Device::Gpu(_) | Device::Intel(IntelGpu::Max, _))
}

/// Records a program, and gives the driver's own log of it.
fn with_driver_log(setup: &Setup, program: &Path, arguments: &[&str], variables: &[(&str, &str)]) -> (Run, Vec<Value>) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let run = setup.record_with(|run| {
        run.env("SOFT_GPU_LOG", log.path()).envs(variables.iter().copied()).arg(program).args(arguments)
    });
    (run, read_log(log.path()))
}

fn read_log(path: &Path) -> Vec<Value> {
    json_lines(&fs::read_to_string(path).unwrap()).as_array().unwrap().clone()
}

/// What the driver held at the end, and at most.
fn driver_bytes(log: &[Value]) -> (i64, i64) {
    let changes = log.iter().filter(|line| line["type"] != "mapped" && line["type"] != "imported").map(|line| {
        let is_release = ["Free", "Destroy"].iter().any(|word| line["call"].as_str().unwrap().contains(word));
        line["size"].as_i64().unwrap() * if is_release { -1 } else { 1 }
    });
    changes.fold((0, 0), |(held, most), change| (held + change, most.max(held + change)))
}

fn findings_of(process: &Value, kind: &str) -> Vec<Value> {
    process["findings"].as_array().unwrap().iter().filter(|finding| finding["kind"] == kind).cloned().collect()
}

#[test]
fn counts_agree_with_the_loaders_leak_checker_and_bytes_with_the_driver() {
    for setup in on_both_drivers() {
        let programs = [
            ("correct.cpp", "producer-consumer"),
            ("usm.cpp", ""),
            ("buffers.cpp", ""),
            ("mistakes.cpp", "leaked-queue"),
            ("graphs.cpp", "2"),
            ("virtual_memory.cpp", ""),
        ];
        let can_run = |(program, _): &(&str, &str)| *program != "virtual_memory.cpp" || has_virtual_memory(&setup);
        for (program, argument) in programs.into_iter().filter(can_run) {
            let (run, log) =
                with_driver_log(&setup, &setup.program(program), &[argument], &[("UR_L0_LEAKS_DEBUG", "1")]);
            let (held, most) = driver_bytes(&log);
            assert_has!(run.process(), {"level_zero_hook": "layer", "reserved_bytes": held, "peak_reserved_bytes": most});

            let words: Vec<_> = run.stderr.split_whitespace().collect();
            let theirs: BTreeMap<_, u64> = words
                .windows(3)
                .filter(|words| words[1] == "=")
                .filter_map(|words| Some((words[0], words[2].parse().ok()?)))
                .collect();
            assert!(theirs.contains_key("zeContextCreate"), "the user's leak checker did not run");
            for (kind, name) in [
                ("context", "Context"),
                ("queue", "CommandQueue"),
                ("command_list", "CommandList"),
                ("event_pool", "EventPool"),
                ("event", "Event"),
                ("fence", "Fence"),
            ] {
                let sum = |verb: &str| {
                    theirs
                        .iter()
                        .filter(|(call, _)| call.contains(&format!("{name}{verb}")))
                        .map(|(_, count)| count)
                        .sum::<u64>()
                };
                let rows = run.process()["handles"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|row| row["layer"] != "runtime" && row["object_kind"] == kind);
                let ours = |field: &str| rows.clone().map(|row| row[field].as_u64().unwrap()).sum::<u64>();
                assert_eq!(
                    (ours("created"), ours("destroyed")),
                    (sum("Create"), sum("Destroy")),
                    "{kind} in {program}"
                );
            }
        }
    }
}

#[test]
fn a_program_with_no_sycl_is_recorded() {
    // Neither the runtime, its adapter nor the mode takes part.
    let is_distinct =
        |setup: &Setup| setup.runtime.release == "2026.2" && !setup.plain && setup.device.adapter() == Some(1);
    let on_intel_driver = Setup::on_intel_driver().filter(|setup| is_distinct(setup) && setup.device.has_images());
    Setup::on_gpu().take(1).chain(on_intel_driver).for_each(|setup| check_program_with_no_sycl(&setup));
}

fn check_program_with_no_sycl(setup: &Setup) {
    let Some(program) = setup.runtime.build_for_level_zero("tests/programs/level_zero.cpp", &[]) else { return };
    let clean = setup.record_path(&program, &[]);
    assert_has!(clean.process(), {"end": "exited", "allocations": 4, "frees": 4, "peak_bytes": 4096 + 8192 + 16384 + 1024, "reserved_bytes": 0, "findings": []});

    let leaky = setup.record_path(&program, &["leak"]);
    assert_has!(json!(findings_of(leaky.process(), "leak")), [{"bytes": 16384}, {"bytes": 8192}, {"bytes": 4096}, {"bytes": 1024}]);
    let handles = findings_of(leaky.process(), "handle_leak");
    let mut kinds: Vec<_> = handles.iter().map(|finding| finding["object_kind"].as_str().unwrap()).collect();
    kinds.sort_unstable();
    assert_eq!(
        kinds,
        [
            "command_list",
            "context",
            "event",
            "event_pool",
            "fence",
            "kernel",
            "module",
            "physical_memory",
            "queue",
            "sampler"
        ]
    );
    assert!(handles.iter().all(|finding| finding["call_site"]["function"] == "main" && finding["bytes"] == 0));
}

#[test]
fn the_users_tracer_and_sanitizer_keep_working() {
    let Some(soft) = Setup::any_soft_gpu() else { return };
    let intel = Setup::on_intel_driver().next().map(|setup| (setup, &[][..]));
    for (setup, flags) in [(soft.clone(), &[][..]), (soft, &["-fsanitize=address"])].into_iter().chain(intel) {
        let Some(program) = setup.runtime.build_for_level_zero("tests/programs/tracer.cpp", flags) else { return };
        let run = setup.record_with(|run| {
            run.env("ZE_ENABLE_TRACING_LAYER", "1")
                .env("ASAN_OPTIONS", "detect_leaks=0")
                .arg(setup.device.runnable(&program))
        });
        assert_has!(run.process(), {
            "allocations": 1, "frees": 1, "failed_frees": 1,
            "findings": [{"kind": "double_free", "call_site": {"line": line_of("tracer.cpp", "again")}}],
        });
        assert_has!(run.events(&["--kind", "call"]), [{"function": "zeMemFree", "error": "ZE_RESULT_ERROR_INVALID_ARGUMENT"}]);
    }
}

#[test]
fn a_child_that_does_not_load_us_gets_no_layer() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = setup.record_with(|run| {
        run.args(["sh", "-c", "env; exec env -u LD_PRELOAD -u XPTI_FRAMEWORK_DISPATCHER LD_DEBUG=files \"$0\""])
            .arg(setup.program("buffers.cpp"))
    });
    assert!(run.status == 0 && run.stderr.contains("libze_loader"));
    assert!(
        !run.stdout.contains("ZE_ENABLE_VALIDATION")
            && !run.stdout.contains("ZE_ENABLE_TRACING")
            && !run.stderr.contains("libze_validation_layer")
    );
}

#[test]
fn without_the_layer_the_tracer_steps_in_and_says_so() {
    for setup in Setup::on_gpu().chain(Setup::on_intel_driver()) {
        let run = setup.record_with(|run| run.args(["env", "-u", "LD_PRELOAD"]).arg(setup.program("buffers.cpp")));
        assert_has!(run.process(), {"level_zero_hook": "tracer", "allocations": 2, "findings": [{"kind": "leak", "bytes": 1200}]});
        assert!(run.process()["peak_reserved_bytes"].as_u64().unwrap() >= 4096 && run.notes_with("tracing API") == 1);
    }
}

#[test]
fn calls_are_logged_on_request() {
    let intel = Setup::on_intel_driver().filter(|setup| !setup.plain);
    Setup::any_soft_gpu().into_iter().chain(intel).for_each(|setup| check_call_log(&setup));
}

fn check_call_log(setup: &Setup) {
    let run = setup.record_with(|run| run.arg("--calls").arg(setup.program("usm.cpp")));
    let calls = run.events(&["--function", "zeMemAllocShared"]);
    let last = calls.as_array().unwrap().last().unwrap();
    assert_has!(last, {"kind": "call", "bytes": 77, "device": 0, "thread": run.process()["pid"], "result": ABSENT});
    assert!(last["duration_nanos"].as_u64().unwrap() > 0 && last["handle"].is_string());
    assert_has!(run.events(&["--function", "zeCommandListAppendMemoryFill"]), [{}]);

    let quiet = setup.record("usm.cpp", &[]);
    assert_has!(quiet.events(&["--function", "zeMem*"]), [{"function": "zeMemAllocDevice", "bytes": 1u64 << 50}]);
}

#[test]
fn direct_mode_allocates_what_the_program_would_untraced() {
    // Intel's framework puts the buffer on the first card, whoever subscribes. The v2 adapter then needs peer access,
    // which Intel's driver does not offer here, and the program aborts. So plain mode is left out there.
    let aborts = |setup: &Setup| setup.plain && matches!(setup.device, Device::Intel(_, 2));
    for setup in on_both_drivers().filter(|setup| !aborts(setup)) {
        let (program, sandbox) = (setup.program("two_devices.cpp"), Sandbox::new());
        output_of(setup.apply(&mut sandbox.command(&program)).envs(TWO_CARDS).env("SOFT_GPU_LOG", "log"));
        let (run, log) = with_driver_log(&setup, &program, &[], &TWO_CARDS);
        let calls = |log: &[Value]| {
            let mut calls: Vec<_> =
                log.iter().map(|line| format!("{} {} {}", line["call"], line["device"], line["size"])).collect();
            calls.sort();
            calls
        };
        assert!(setup.plain || calls(&log) == calls(&read_log(&sandbox.path("log"))));
        assert_eq!(run.notes_with("also allocates each buffer on its context's first device") == 1, setup.plain);
        assert_has!(run.process(), {
            "memory": [{"device": 1, "kind": "buffer", "allocations": 1, "peak_bytes": 4 << 20}],
            "devices": [{}, {}],
            "findings": [],
        });
        if is_soft(&setup) {
            assert_has!(run.process()["devices"], [
                {"name": "Soft GPU 0", "pci_address": "0000:03:00.0"}, {"name": "Soft GPU 1", "pci_address": "0000:04:00.0"},
            ]);
        }
        assert!(run.events(&["--kind", "storage_release"])[0]["address"].is_string(), "the native pointer is missing");
    }
}

#[test]
fn an_integrated_device_gives_the_same_counts() {
    // There the program reads wrong data from its sub-buffer, with or without us.
    let soft = Setup::on_soft_gpu().filter(|setup| (setup.runtime.release, setup.device) != ("2025.2", Device::Gpu(2)));
    let intel = Setup::on_intel_driver().filter(is_integrated);
    for setup in soft.chain(intel) {
        let (run, log) = with_driver_log(&setup, &setup.program("buffers.cpp"), &[], &[("SOFT_GPU_INTEGRATED", "1")]);
        assert_has!(run.process(), {
            "allocations": 2, "peak_bytes": 4096, "reserved_bytes": driver_bytes(&log).0,
            "devices": [{"integrated": true}], "findings": [{"kind": "leak", "bytes": 1200}],
        });
    }
}

#[test]
fn each_card_and_tile_is_described_as_sycl_does_and_holds_its_own_memory() {
    for setup in on_both_drivers() {
        // They must agree with what the program printed, in its order. A tile that it does not use is not among them.
        let devices = |variables: &[(&str, &str)], arguments: &[&str]| {
            let (program, variables) = (setup.program("each_device.cpp"), [&TWO_CARDS, variables].concat());
            let run = setup.record_with(|run| run.envs(variables).arg(program).args(arguments));
            let listed = run.process()["devices"].clone();
            check(&listed, &json_lines(&run.stdout));
            listed
        };
        let card = json!({"tile": null, "integrated": is_integrated(&setup)});
        assert_has!(devices(&[], &[]), [card, card]);
        if can_have_tiles(&setup) {
            let composite = [&TWO_TILES[..], &[COMPOSITE]].concat();
            let (cards, tiles) = (devices(&composite, &[]), devices(&composite, &["tiles"]));
            assert_has!(cards, [card, card]);
            assert_has!(tiles, [{"tile": 0}, {"tile": 1}, {"tile": 0}, {"tile": 1}]);
            let half = cards[0]["device_total_bytes"].as_u64().unwrap() / 2;
            let flat = [0, 1, 0, 1].map(|tile| json!({"tile": tile, "device_total_bytes": half}));
            check(&devices(&TWO_TILES, &[]), &json!(flat));
        }
    }
}

#[test]
fn after_exit_no_layer_is_shown_smaller_than_the_one_above() {
    let is_demo = |setup: &Setup| !setup.plain && setup.device == Device::Intel(IntelGpu::Battlemage, 2);
    let Some(setup) = Setup::on_intel_driver().filter(is_demo).last() else { return };
    let run = setup.record_path(&setup.runtime.build("examples/leaky.cpp", &[]), &[]);
    let device = &run.process()["devices"][0];
    let [live, reserved, peak] =
        ["live_bytes", "reserved_bytes", "peak_bytes"].map(|key| device[key].as_u64().unwrap());
    assert!(reserved < live, "the runtime no longer gives its pools back");
    assert!(device["layer_peaks"]["reserved_bytes"].as_u64().unwrap() >= peak);

    let shown = output_of(&mut run.sandbox.syclscope(&["show"]));
    let row = crate::device_layers::first_row_of_layers(&shown);
    let ["0", live, "MiB", reserved, "MiB", ..] = Vec::from_iter(row.split(' '))[..] else { panic!("{shown}") };
    assert!(live.parse::<f64>().unwrap() <= reserved.parse().unwrap() && !shown.contains(" B now"), "{shown}");
}

#[test]
fn a_program_started_through_the_dynamic_loader_keeps_its_name_and_symbols() {
    let assert_is_itself = |run: Run| {
        assert_has!(run.process(), {"executable": "usm"});
        let leak = &findings_of(run.process(), "leak")[0];
        assert_has!(leak["stack"], [{"function": "load", "line": line_of("usm.cpp", "load")}, {"function": "main"}]);
    };
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let program = setup.program("usm.cpp");
    assert_is_itself(setup.record_with(|run| run.arg("/lib64/ld-linux-x86-64.so.2").arg(&program)));
    // By a relative path, and under another name.
    assert_is_itself(setup.record_with(|run| {
        run.current_dir(program.parent().unwrap()).args(["/lib64/ld-linux-x86-64.so.2", "--argv0", "other", "./usm"])
    }));
    // Intel's driver has a newer C library, whose loader starts any program that has a fixed address.
    let Some(setup) = Setup::on_intel_driver().find(|setup| setup.runtime.release == "2026.2") else { return };
    assert_is_itself(setup.record_path(&setup.runtime.build("tests/programs/usm.cpp", &["-no-pie"]), &[]));
}

#[test]
fn a_graph_owns_what_it_allocates() {
    // Not on Intel's driver, since what a graph allocates is virtual memory.
    for setup in Setup::on_gpu() {
        let run = setup.record("graph_memory.cpp", &[]);
        assert_has!(run.process(), {"graphs": [{"replays": 3, "referred_bytes": 0}], "live_bytes": 0, "findings": [], "transfers": {"fill_bytes": 3 * 4096}});
        assert_eq!(run.process()["graphs"][0]["owned_bytes"], run.process()["peak_bytes"]);
    }
}

#[test]
fn pools_and_virtual_memory() {
    for setup in Setup::on_gpu().chain(Setup::on_intel_driver()) {
        let run = setup.record("pools.cpp", &[]);
        assert_has!(run.process(), {
            "allocations": 2, "frees": 2, "peak_bytes": 4096 + (1 << 20), "findings": [],
            "memory": [{"device": 0, "kind": "device"}],
            "pools": [{"explicit": true, "released": true, "allocations": 1, "live_bytes": 0}],
        });
        assert_has!(run.events(&["--kind", "alloc"]), [{"pool": ABSENT}, {"pool": run.process()["pools"][0]["handle"]}]);
        if !has_virtual_memory(&setup) {
            continue;
        }
        assert_has!(setup.record("virtual_memory.cpp", &[]).process(), {
            "memory": [{"device": 0, "kind": "physical", "allocations": 3, "frees": 3, "peak_bytes": 4 << 20}], "findings": [],
        });
    }
}

#[test]
fn whois_gives_the_chain_for_live_and_freed_addresses() {
    let hex = |value: &Value| u64::from_str_radix(&value.as_str().unwrap()[2..], 16).unwrap();
    let whois = |run: &Run, address: u64| {
        json_of(&mut run.sandbox.syclscope(&["whois", &format!("{address:#x}"), "--json"]))["owners"][0].take()
    };
    for setup in on_both_drivers() {
        let second_tile = [&TWO_TILES[..], &[COMPOSITE, ("ONEAPI_DEVICE_SELECTOR", "level_zero:0.1")]].concat();
        let tile = can_have_tiles(&setup).then_some(1);
        let variables = if tile.is_some() { &second_tile[..] } else { &[] };
        let (run, log) = with_driver_log(&setup, &setup.program("usm.cpp"), &[], variables);
        let allocations = run.events(&["--kind", "alloc"]);
        let (host, loaded) = (hex(&allocations[2]["address"]), hex(&allocations[4]["address"]));
        let live = whois(&run, loaded + 100);
        assert_has!(live, {
            "pid": run.process()["pid"], "freed_micros": null,
            "allocation": {"address": allocations[4]["address"], "bytes": 4096, "stack": [{"line": line_of("usm.cpp", "load")}, {}]},
            "slab": {"kind": "device"},
            "device": {"tile": tile},
        });
        if is_soft(&setup) {
            assert_has!(live["device"], {"name": "Soft GPU 0", "pci_address": "0000:03:00.0"});
        }
        assert!(
            log.iter()
                .any(|line| line["address"] == hex(&live["slab"]["base"]) && line["size"] == live["slab"]["bytes"])
        );
        assert!(live["slab"]["id"] != 0 && live["slab"]["page_bytes"] != 0 && live["device"]["uuid"] != "");
        assert_has!(whois(&run, host + 29), {"allocation": {"kind": "host"}, "freed_at": [{"line": line_of("usm.cpp", "host-freed")}], "slab": {"kind": "host"}});
        assert!(!run.sandbox.syclscope(&["whois", "0x10"]).output().unwrap().status.success());

        let (run, log) = with_driver_log(&setup, &setup.program("buffers.cpp"), &[], &[]);
        let storage = run.events(&["--kind", "associate", "--buffer", "1"])[0].take();
        let owner = whois(&run, hex(&storage["address"]) + 4000);
        assert_has!(owner, {"allocation": {"buffer_id": 1, "handle": storage["handle"]}});
        let slab = json!({"address": hex(&owner["slab"]["base"]), "size": owner["slab"]["bytes"], "type": owner["slab"]["kind"]});
        assert!(log.iter().any(|line| has(line, &slab)), "the driver made no {slab}");
        // On an integrated GPU an adapter may keep a buffer in host memory.
        assert!(slab["type"] == "device" || is_integrated(&setup));
    }

    // Freed before many thousands of others.
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = setup.record("endings.cpp", &["early-free"]);
    let early = hex(&run.events(&["--kind", "alloc"])[1]["address"]);
    assert_has!(whois(&run, early + 5), {"allocation": {"bytes": 321}, "freed_at": [{"line": line_of("endings.cpp", "early")}]});
    assert!(
        output_of(&mut run.sandbox.syclscope(&["whois", &format!("{:X}", early + 5)]))
            .contains("at offset 5 of a freed host allocation of 321 B")
    );
}

#[test]
fn imported_memory_counts_once_and_shows_as_pinned_once_freed() {
    for setup in Setup::on_soft_gpu().filter(|setup| setup.runtime.release == "2026.2" && !setup.plain) {
        let sandbox = Sandbox::new();
        let daemon = Daemon::start(&sandbox, &[]);
        let exporter = Puppet::start(&mut setup.program_under_env(&sandbox, "ipc.cpp", &["hold"]));
        let pid = exporter.pid();
        let shown = daemon.wait_for(pid, json!({"live_bytes": 0, "pinned": [{"bytes": 8 << 20}]}));
        let importer = shown["pinned"][0]["by_pid"].as_u64().unwrap() as u32;
        daemon.wait_for(importer, json!({"parent_pid": pid, "allocations": 0, "imported_bytes": 8 << 20}));
        assert!(daemon.scrape().contains(&format!(
            r#"syclscope_pinned_bytes{{by_pid="{importer}",executable="ipc",{}}} 8388608"#,
            daemon.labels_of(pid)
        )));
        exporter.finish();
        daemon.wait_for(pid, json!({"end": "exited", "pinned": [], "findings": []}));
        daemon.wait_for(importer, json!({"end": "exited", "imported_bytes": 0, "findings": []}));
    }
}

#[test]
fn every_layer_is_shown_and_what_is_left_is_charged_to_nobody() {
    const MIB: u64 = 1 << 20;
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let sandbox = Sandbox::new();
    let on_the_gpu = |command: &mut std::process::Command| {
        setup
            .runtime
            .on(Device::Gpu(2), command)
            .env("SOFT_GPU_SHARED_STATE", sandbox.path("gpu"))
            .env("SOFT_GPU_MEMORY", (256 * MIB).to_string());
    };
    let daemon =
        Daemon::start_with(&sandbox, |collector| on_the_gpu(collector.env("SYCLSCOPE_PROC", sandbox.path("proc"))));
    let [mut unrecorded, mut recorded] = [false, true].map(|is_recorded| {
        let (mut shell, script) = (sandbox.command("sh"), r#"exec "$1" obey"#);
        on_the_gpu(if is_recorded { recording(&mut shell, &[], script) } else { shell.args(["-c", script, "sh"]) });
        Puppet::start(shell.arg(setup.program("endings.cpp")))
    });
    // Each also holds 1000 bytes in a slab of 64 KiB.
    unrecorded.allocate(1, 64 * MIB);
    recorded.allocate(1, 32 * MIB);
    let (pid, slab) = (recorded.pid(), 64 << 10);
    sandbox.charge(pid, "drm-total-gtt:\t2 MiB\ndrm-total-vram0:\t40 MiB\n");

    daemon.wait_for(pid, json!({"devices": [{
        "live_bytes": 32 * MIB + 1000, "reserved_bytes": 32 * MIB + slab,
        "driver_device_bytes": 40 * MIB, "driver_system_bytes": 2 * MIB, "unexplained_bytes": 8 * MIB - slab,
        "device_used_bytes": 96 * MIB + 2 * slab, "device_total_bytes": 256 * MIB, "device_unexplained_bytes": 56 * MIB + 2 * slab,
    }]}));
    let metrics = daemon.scrape();
    assert!(metrics.contains(&format!(
        r#"syclscope_reserved_bytes{{device="0",executable="endings",{}}} {}"#,
        daemon.labels_of(pid),
        32 * MIB + slab
    )));
    assert!(
        ["driver_bytes", "unexplained_bytes", "device_used_bytes", "device_memory_bytes"]
            .iter()
            .all(|name| metrics.contains(&format!("\nsyclscope_{name}{{")))
    );
    assert!(output_of(&mut daemon.cli(&["show"])).contains("UNEXPLAINED"));
}
