//! Memory that is shared between processes, in each way that drivers and MPI libraries do it.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup};
use serde_json::json;

const PAGE: u64 = 4096;

#[test]
fn only_what_is_both_freed_and_open_is_pinned_however_the_handle_travels() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let Some(program) = setup.runtime.build_for_level_zero("tests/programs/ipc_native.cpp", &[]) else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    // A pool is opened whole, and counts once.
    let (apart, pooled) = (("0", 5 * PAGE), ("1", 2 << 20));
    for (scenario, (pool, imported_bytes)) in [
        ("unchanged", apart),
        ("duplicated", apart),
        ("host", apart),
        ("zex", apart),
        ("unchanged", pooled),
        ("zex", pooled),
    ] {
        println!("{scenario}, pool {pool}");
        let exporter =
            Puppet::start(setup.under_env(&sandbox, "").env("SOFT_GPU_POOL", pool).arg(&program).arg(scenario));
        let pid = exporter.pid();
        let allocations = if scenario == "unchanged" { 5 } else { 3 };
        let shown =
            daemon.wait_for(pid, json!({"allocations": allocations, "frees": 2, "pinned": [{"bytes": 2 * PAGE}]}));
        let importer = shown["pinned"][0]["by_pid"].as_u64().unwrap() as u32;
        daemon.wait_for(importer, json!({"parent_pid": pid, "allocations": 0, "imported_bytes": imported_bytes}));
        exporter.finish();
        assert_has!(daemon.wait_for(pid, json!({"end": "exited", "pinned": []})), {"findings": []});
        assert_has!(daemon.wait_for(importer, json!({"end": "exited"})), {"imported_bytes": 0, "findings": []});
    }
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
