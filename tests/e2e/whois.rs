//! `whois`, held to the driver's own log.

use crate::assert_has;
use crate::harness::{COMPOSITE, Run, Setup, TWO_TILES, has, json_of, line_of};
use serde_json::{Value, json};
use syclscope_tests::output_of;

fn hex(address: &Value) -> u64 {
    u64::from_str_radix(&address.as_str().unwrap()[2..], 16).unwrap()
}

fn whois(run: &Run, address: u64) -> Value {
    json_of(&mut run.sandbox.syclscope(&["whois", &format!("{address:#x}"), "--json"]))["owners"][0].take()
}

#[test]
fn whois_gives_the_chain_for_live_and_freed_addresses() {
    for setup in Setup::on_both_drivers() {
        let second_tile = [&TWO_TILES[..], &[COMPOSITE, ("ONEAPI_DEVICE_SELECTOR", "level_zero:0.1")]].concat();
        let tile = setup.can_have_tiles().then_some(1);
        let variables = if tile.is_some() { &second_tile[..] } else { &[] };
        let (run, log) = setup.record_with_driver_log(&setup.program("usm.cpp"), &[], variables);
        let allocations = run.events(&["--kind", "alloc"]);
        let (host, loaded) = (hex(&allocations[2]["address"]), hex(&allocations[4]["address"]));
        let live = whois(&run, loaded + 100);
        assert_has!(live, {
            "pid": run.process()["pid"], "freed_micros": null,
            "allocation": {"address": allocations[4]["address"], "bytes": 4096, "stack": [{"line": line_of("usm.cpp", "load")}, {}]},
            "slab": {"kind": "device"},
            "device": {"tile": tile},
        });
        if setup.is_soft_gpu() {
            assert_has!(live["device"], {"name": "Soft GPU 0", "pci_address": "0000:03:00.0"});
        }
        assert!(
            log.iter()
                .any(|line| line["address"] == hex(&live["slab"]["base"]) && line["size"] == live["slab"]["bytes"])
        );
        assert!(live["slab"]["id"] != 0 && live["slab"]["page_bytes"] != 0 && live["device"]["uuid"] != "");
        assert_has!(whois(&run, host + 29), {"allocation": {"kind": "host"}, "freed_at": [{"line": line_of("usm.cpp", "host-freed")}], "slab": {"kind": "host"}});
        assert!(!run.sandbox.syclscope(&["whois", "0x10"]).output().unwrap().status.success());

        let (run, log) = setup.record_with_driver_log(&setup.program("buffers.cpp"), &[], &[]);
        let storage = run.events(&["--kind", "associate", "--buffer", "1"])[0].take();
        let owner = whois(&run, hex(&storage["address"]) + 4000);
        assert_has!(owner, {"allocation": {"buffer_id": 1, "handle": storage["handle"]}});
        let slab = json!({"address": hex(&owner["slab"]["base"]), "size": owner["slab"]["bytes"], "type": owner["slab"]["kind"]});
        assert!(log.iter().any(|line| has(line, &slab)), "the driver made no {slab}");
        // On an integrated GPU an adapter may keep a buffer in host memory.
        assert!(slab["type"] == "device" || setup.is_integrated());
    }
}

#[test]
fn whois_finds_what_was_freed_before_many_thousands_of_others() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = setup.record("endings.cpp", &["early-free"]);
    let early = hex(&run.events(&["--kind", "alloc"])[1]["address"]);
    assert_has!(whois(&run, early + 5), {"allocation": {"bytes": 321}, "freed_at": [{"line": line_of("endings.cpp", "early")}]});
    assert!(
        output_of(&mut run.sandbox.syclscope(&["whois", &format!("{:X}", early + 5)]))
            .contains("at offset 5 of a freed host allocation of 321 B")
    );
}
