//! Cards, tiles and integrated GPUs, on the software GPU and on Intel's driver.

use crate::assert_has;
use crate::harness::{COMPOSITE, Setup, TWO_CARDS, TWO_TILES, check, driver_bytes, json_lines};
use serde_json::json;
use syclscope_tests::Device;

#[test]
fn an_integrated_device_gives_the_same_counts() {
    // There the program reads wrong data from its sub-buffer, with or without us.
    let soft = Setup::on_soft_gpu().filter(|setup| (setup.runtime.release, setup.device) != ("2025.2", Device::Gpu(2)));
    let intel = Setup::on_intel_driver().filter(Setup::is_integrated);
    for setup in soft.chain(intel) {
        let (run, log) =
            setup.record_with_driver_log(&setup.program("buffers.cpp"), &[], &[("SOFT_GPU_INTEGRATED", "1")]);
        assert_has!(run.process(), {
            "allocations": 2, "peak_bytes": 4096, "reserved_bytes": driver_bytes(&log).0,
            "devices": [{"integrated": true}], "findings": [{"kind": "leak", "bytes": 1200}],
        });
    }
}

#[test]
fn each_card_and_tile_is_described_as_sycl_does_and_holds_its_own_memory() {
    for setup in Setup::on_both_drivers() {
        // They must agree with what the program printed, in its order. A tile that it does not use is not among them.
        let devices = |variables: &[(&str, &str)], arguments: &[&str]| {
            let (program, variables) = (setup.program("each_device.cpp"), [&TWO_CARDS, variables].concat());
            let run = setup.record_with(|run| run.envs(variables).arg(program).args(arguments));
            let listed = run.process()["devices"].clone();
            check(&listed, &json_lines(&run.stdout));
            listed
        };
        let card = json!({"tile": null, "integrated": setup.is_integrated()});
        assert_has!(devices(&[], &[]), [card, card]);
        if setup.can_have_tiles() {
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
