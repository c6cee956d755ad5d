//! What real cards and kernels do to the layers beneath Level Zero, played by the software GPU and by files.

use crate::assert_has;
use crate::harness::{Daemon, MIB, Puppet, Sandbox, Setup, single_spaced};
use serde_json::json;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use syclscope_tests::{Device, IntelGpu, output_of, recording};

/// Each puppet also holds 1000 bytes in a slab of this size.
const SLAB: u64 = 64 << 10;

type Variables<'a> = &'a [(&'a str, &'a str)];

/// A machine whose processes share one software GPU.
struct Node {
    setup: Setup,
    sandbox: Sandbox,
    tiles: &'static str,
}

impl Node {
    fn with_tiles(tiles: &'static str) -> Option<Self> {
        Some(Self { setup: Setup::any_soft_gpu()?, sandbox: Sandbox::new(), tiles })
    }

    fn on_the_gpu<'a>(&self, command: &'a mut Command, variables: Variables) -> &'a mut Command {
        self.setup.apply(command).env("SOFT_GPU_SHARED_STATE", self.sandbox.path("gpu"));
        command.env("SOFT_GPU_MEMORY", (512 * MIB).to_string()).env("SOFT_GPU_TILES", self.tiles);
        command.envs(variables.iter().copied())
    }

    fn collector(&self, variables: Variables) -> Daemon<'_> {
        Daemon::start_with(&self.sandbox, |collector| {
            collector.env("SYCLSCOPE_PROC", self.sandbox.path("proc")).env("SYCLSCOPE_SYS", self.sandbox.path("sys"));
            self.on_the_gpu(collector, variables);
        })
    }

    fn holder_of(&self, bytes: u64, is_recorded: bool, variables: Variables) -> Puppet {
        let (mut shell, script) = (self.sandbox.command("sh"), r#"exec "$1" obey"#);
        let _ = if is_recorded { recording(&mut shell, &[], script) } else { shell.args(["-c", script, "sh"]) };
        let mut puppet = Puppet::start(self.on_the_gpu(&mut shell, variables).arg(self.setup.program("endings.cpp")));
        puppet.allocate(1, bytes);
        puppet
    }

    fn write(&self, name: &str, text: impl ToString) {
        let path = self.sandbox.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.to_string() + "\n").unwrap();
    }
}

#[test]
fn a_device_whose_use_is_hidden_does_not_read_as_empty() {
    let Some(node) = Node::with_tiles("0") else { return };
    let daemon = node.collector(&[("SOFT_GPU_USED_PERCENT", "0")]);
    let holder = node.holder_of(400 * MIB, true, &[]);
    daemon.wait_for(
        holder.pid(),
        json!({"devices": [{
            "live_bytes": 400 * MIB + 1000, "device_total_bytes": 512 * MIB,
            "device_used_hidden": true, "device_used_bytes": null, "device_unexplained_bytes": null,
        }]}),
    );
    assert!(output_of(&mut daemon.cli(&["show"])).contains("CAP_PERFMON"));
    let metrics = daemon.scrape();
    assert!(
        metrics.contains("\nsyclscope_device_memory_bytes{") && !metrics.contains("\nsyclscope_device_used_bytes{")
    );
}

#[test]
fn a_card_is_one_card_whatever_uuid_each_user_sees() {
    let Some(node) = Node::with_tiles("0") else { return };
    let daemon = node.collector(&[("SOFT_GPU_SERIAL", "1")]);
    let holders = ["2", "3"].map(|serial| node.holder_of(32 * MIB, true, &[("SOFT_GPU_SERIAL", serial)]));
    let device = json!({"devices": [{"device_used_bytes": 64 * MIB + 2 * SLAB, "device_unexplained_bytes": 0}]});
    let [first, second] = holders.each_ref().map(|holder| daemon.wait_for(holder.pid(), device.clone()));
    assert_ne!(first["devices"][0]["uuid"], second["devices"][0]["uuid"]);
}

#[test]
fn what_others_use_of_a_tile_is_not_hidden_by_the_other_tile() {
    // Once by the reserved bytes, and once by what the kernel driver charges on each tile, which is twice as much.
    for charged_times in [1, 2] {
        let Some(node) = Node::with_tiles("2") else { return };
        let (daemon, proc) = (node.collector(&[]), node.sandbox.path("proc"));
        let fdinfo = [("SOFT_GPU_PROC", proc.to_str().unwrap()), ("SOFT_GPU_CHARGED_PERCENT", "200")];
        let fdinfo = if charged_times == 2 { &fdinfo[..] } else { &[] };
        let on_tile = |selector| [&[("ONEAPI_DEVICE_SELECTOR", selector)], fdinfo].concat();
        let first = node.holder_of(100 * MIB, true, &on_tile("level_zero:0"));
        let second = node.holder_of(8 * MIB, true, &on_tile("level_zero:1"));
        let _unrecorded = node.holder_of(64 * MIB, false, &on_tile("level_zero:1"));

        let used = 72 * MIB + 2 * SLAB;
        daemon.wait_for(
            second.pid(),
            json!({"devices": [{
                "tile": 1, "device_total_bytes": 256 * MIB,
                "device_used_bytes": used, "device_unexplained_bytes": used - charged_times * (8 * MIB + SLAB),
            }]}),
        );
        daemon.wait_for(
            first.pid(),
            json!({"devices": [{
                "tile": 0, "device_used_bytes": 100 * MIB + SLAB, "device_unexplained_bytes": 0,
            }]}),
        );
        assert!(daemon.scrape().contains(r#"syclscope_device_used_bytes{pci_address="0000:03:00.0",tile="1","#));
    }
}

#[test]
fn the_out_of_tree_i915_is_read_from_sysfs() {
    let Some(node) = Node::with_tiles("0") else { return };
    let daemon = node.collector(&[]);
    let [on_the_node, contained] = [32, 16].map(|mebibytes| node.holder_of(mebibytes * MIB, true, &[]));
    let (pid, thread) = (on_the_node.pid(), u32::MAX);
    for (client, owner, created, imported) in [
        (1, pid.to_string(), 30, 0),
        (2, thread.to_string(), 8, 2),
        // Closed, and another process's.
        (3, format!("<{pid}>"), 100, 0),
        (4, contained.pid().to_string(), 200, 0),
    ] {
        let client = format!("sys/bus/pci/devices/0000:03:00.0/drm/card1/clients/{client}");
        node.write(&format!("{client}/pid"), owner);
        node.write(&format!("{client}/total_device_memory_buffer_objects/created_bytes"), created * MIB);
        node.write(&format!("{client}/total_device_memory_buffer_objects/imported_bytes"), imported * MIB);
    }
    // In a PID namespace of its own, the number that sysfs gives is somebody else's.
    for (pid, threads, namespace) in
        [(pid, vec![pid, thread], 4026531836_u32), (contained.pid(), vec![contained.pid()], 7)]
    {
        node.write(&format!("draft/{pid}/fdinfo/5"), "drm-driver:\ti915\ndrm-client-id:\t1\ndrm-pdev:\t0000:03:00.0");
        let process = node.sandbox.path(&format!("draft/{pid}"));
        threads.iter().for_each(|thread| fs::create_dir_all(process.join(format!("task/{thread}"))).unwrap());
        fs::create_dir(process.join("ns")).unwrap();
        symlink(format!("pid:[{namespace}]"), process.join("ns/pid")).unwrap();
        symlink(format!("/proc/{pid}/maps"), process.join("maps")).unwrap();
    }
    fs::rename(node.sandbox.path("draft"), node.sandbox.path("proc")).unwrap();

    daemon.wait_for(
        pid,
        json!({"devices": [{
            "driver_device_bytes": 40 * MIB, "driver_system_bytes": null, "unexplained_bytes": 8 * MIB - SLAB,
        }]}),
    );
    assert_has!(daemon.wait_for(contained.pid(), json!({})), {"devices": [{"driver_device_bytes": null}]});
}

#[test]
fn unexplained_bytes_follow_the_reserved_bytes_while_the_charge_stands_still() {
    let Some(node) = Node::with_tiles("0") else { return };
    let daemon = node.collector(&[]);
    let mut holder = node.holder_of(8 * MIB, true, &[]);
    node.sandbox.charge(holder.pid(), "drm-total-vram0:\t64 MiB\n");
    daemon.wait_for(holder.pid(), json!({"devices": [{"unexplained_bytes": 56 * MIB - SLAB}]}));
    holder.allocate(1, 16 * MIB);
    daemon.wait_for(holder.pid(), json!({"devices": [{"unexplained_bytes": 40 * MIB - SLAB}]}));
}

#[test]
fn after_exit_the_layers_are_shown_at_their_highest() {
    let Some(node) = Node::with_tiles("0") else { return };
    let (daemon, proc) = (node.collector(&[]), node.sandbox.path("proc"));
    let holder = node.holder_of(32 * MIB, true, &[("SOFT_GPU_PROC", proc.to_str().unwrap())]);
    let (pid, held) = (holder.pid(), 32 * MIB + SLAB);
    let peaks = json!({"reserved_bytes": held, "driver_device_bytes": held, "device_used_bytes": held});
    daemon.wait_for(pid, json!({"devices": [{"layer_peaks": peaks}]}));
    holder.finish();
    daemon.wait_for(pid, json!({"end": "exited", "devices": [{"layer_peaks": peaks}]}));
    let shown = output_of(&mut daemon.cli(&["show"]));
    assert!(first_row_of_layers(&shown).starts_with("0 0000:03:00.0 32.0 MiB 32.1 MiB 32.1 MiB 0 B"), "{shown}");
}

#[test]
fn every_layer_is_shown_and_what_is_left_is_charged_to_nobody() {
    let Some(node) = Node::with_tiles("0") else { return };
    let daemon = node.collector(&[]);
    let (_unrecorded, recorded) = (node.holder_of(64 * MIB, false, &[]), node.holder_of(32 * MIB, true, &[]));
    let pid = recorded.pid();
    node.sandbox.charge(pid, "drm-total-gtt:\t2 MiB\ndrm-total-vram0:\t40 MiB\n");

    daemon.wait_for(pid, json!({"devices": [{
        "live_bytes": 32 * MIB + 1000, "reserved_bytes": 32 * MIB + SLAB,
        "driver_device_bytes": 40 * MIB, "driver_system_bytes": 2 * MIB, "unexplained_bytes": 8 * MIB - SLAB,
        "device_used_bytes": 96 * MIB + 2 * SLAB, "device_total_bytes": 512 * MIB, "device_unexplained_bytes": 56 * MIB + 2 * SLAB,
    }]}));
    let metrics = daemon.scrape();
    assert!(metrics.contains(&format!(
        r#"syclscope_reserved_bytes{{device="0",executable="endings",{}}} {}"#,
        daemon.labels_of(pid),
        32 * MIB + SLAB
    )));
    assert!(
        ["driver_bytes", "unexplained_bytes", "device_used_bytes", "device_memory_bytes"]
            .iter()
            .all(|name| metrics.contains(&format!("\nsyclscope_{name}{{")))
    );
    assert!(output_of(&mut daemon.cli(&["show"])).contains("UNEXPLAINED"));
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
    let row = first_row_of_layers(&shown);
    let ["0", live, "MiB", reserved, "MiB", ..] = Vec::from_iter(row.split(' '))[..] else { panic!("{shown}") };
    assert!(live.parse::<f64>().unwrap() <= reserved.parse().unwrap() && !shown.contains(" B now"), "{shown}");
}

fn first_row_of_layers(shown: &str) -> String {
    let table = shown.split_once("The most that each layer held").unwrap().1;
    single_spaced(table.lines().nth(2).unwrap())
}
