//! The pool API: correct pools get no finding, and a segment's own misuse is found.

use crate::assert_has;
use crate::harness::{MIB, Setup, line_of};
use syclscope_tests::output_of;

const PROGRAM: &str = "pool_api.cpp";

/// Real hardware faults on misuse.
fn setups() -> impl Iterator<Item = Setup> {
    Setup::on_cpu().chain(Setup::on_soft_gpu()).filter(|setup| !setup.plain)
}

#[test]
fn correct_pools_get_no_finding_and_only_their_blocks_are_live() {
    for setup in setups().chain(Setup::on_intel_driver().filter(|setup| !setup.plain).last()) {
        for (name, allocations, peak) in [
            ("reused-address", 1, 4096),
            ("cleared", 1, 100),
            ("cleared-while-used", 1, 100),
            ("unbracketed", 1, 100),
            ("declared", 0, 0),
            ("pool-in-a-pool", 1, 100),
            ("nested-brackets", 0, 0),
            ("steady-blocks", 5000, 100),
        ] {
            let run = setup.record(PROGRAM, &[name]);
            assert_has!(run.process(), {"findings": [], "allocations": allocations, "peak_bytes": peak, "live_bytes": 0});
            assert!(run.process()["peak_reserved_bytes"].as_u64().unwrap() >= 4096, "{name}");
        }
    }
}

#[test]
fn a_segments_own_misuse_is_found_and_an_open_bracket_hides_nothing() {
    for setup in setups() {
        for (name, kind, made_by) in [
            ("used-after-an-open-bracket", "use_after_free", "plain"),
            ("freed-twice", "double_free", "segment"),
            ("used-after-free", "use_after_free", "segment"),
            ("overrun", "out_of_bounds", "segment"),
        ] {
            let run = setup.record(PROGRAM, &[name]);
            assert_has!(run.process()["findings"], [{"kind": kind, "count": 1, "misuse": {"segment": made_by == "segment"}}]);
            assert_eq!(run.process()["findings"][0]["allocated_at"][0]["line"], line_of(PROGRAM, made_by), "{name}");
        }
        let run = setup.record_with(|run| {
            run.args(["--fail-on", "leak"]).arg(setup.program(PROGRAM)).arg("leaked-after-an-open-bracket")
        });
        assert_eq!(run.status, 3);
        assert_has!(run.processes()[0], {"peak_bytes": MIB, "findings": [{"kind": "leak", "bytes": MIB, "count": 1}]});
    }
}

#[test]
fn a_refused_free_of_a_segment_is_undone_with_its_blocks() {
    for setup in Setup::on_cpu().filter(|setup| !setup.plain) {
        let run = setup.record(PROGRAM, &["freed-in-another-context"]);
        assert_has!(run.process(), {
            "failed_frees": 1, "frees": 0, "live_bytes": 100, "reserved_bytes": MIB,
            "findings": [{"kind": "invalid_free", "bytes": MIB}, {"kind": "leak", "bytes": 100}],
        });
        let base = run.events(&["--kind", "reserve"])[0]["address"].as_str().unwrap()[2..].to_owned();
        let beyond_the_block = format!("{:x}", u64::from_str_radix(&base, 16).unwrap() + 500);
        let said = output_of(&mut run.sandbox.syclscope(&["whois", &beyond_the_block]));
        assert!(said.contains("in a pool's segment, but in no block") && said.contains(PROGRAM), "{said}");
    }
}
