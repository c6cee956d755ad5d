//! A request that is refused while much is idle in the program's own pools.

use crate::assert_has;
use crate::harness::{KIB, MIB, Run, Setup, line_of, single_spaced};
use crate::report::browse;
use serde_json::Value;
use std::fs;

const PROGRAM: &str = "fragmented.cpp";

fn record(scenario: &str) -> Option<Run> {
    let setup = Setup::any_soft_gpu()?;
    Some(setup.record_with(|run| {
        run.env("SOFT_GPU_MEMORY", (128 * MIB).to_string()).args(["--html", "report.html"]);
        run.arg(setup.program(PROGRAM)).arg(scenario)
    }))
}

fn failure(run: &Run) -> &Value {
    &run.process()["findings"][0]["failure"]
}

fn page(run: &Run) -> String {
    fs::read_to_string(run.sandbox.path("report.html")).unwrap()
}

#[test]
fn a_refusal_has_the_largest_idle_piece_and_the_line_that_pins_the_rest() {
    let Some(run) = record("pinned") else { return };
    let piece = 8 * MIB - 64 * KIB;
    assert_has!(failure(&run), {"bytes": 32 * MIB, "largest_idle_bytes": piece, "fragmentation": {
        "segments": 15, "idle_pieces": 15, "idle_bytes": 15 * piece, "releasable_bytes": 0,
        "holders": [{
            "pinned_idle_bytes": 15 * piece, "count": 15, "bytes": 15 * 64 * KIB,
            "call_site": {"line": line_of(PROGRAM, "label")},
        }],
    }});
    let said = single_spaced(&run.stderr);
    for words in [
        "No idle piece was large enough: in 15 segments, 119.1 MiB was idle in 15 pieces, of which the largest had 7.9 MiB",
        "PINS IDLE BLOCKS THEIR SIZE HOLDER 119.1 MiB 15 960 KiB keep_label",
        "Free the blocks that pin the idle memory",
    ] {
        assert!(said.contains(words), "{words}");
    }
    browse("fragmented", &run.sandbox.path("report.html"));
}

#[test]
fn an_inner_pools_idle_memory_is_not_joined_with_the_outer_ones() {
    let Some(run) = record("nested") else { return };
    assert_has!(failure(&run), {"largest_idle_bytes": 44 * MIB, "fragmentation": {
        "segments": 2, "idle_pieces": 3, "idle_bytes": 109 * MIB,
    }});
    assert_has!(failure(&run)["fragmentation"]["holders"][0], {"call_site": {"function": "keep_label"}});
    assert!(page(&run).contains(r#"<path class="nested""#));
}

#[test]
fn mapped_pages_that_lie_side_by_side_are_one_segment() {
    let Some(run) = record("mapped") else { return };
    assert_has!(failure(&run), {"largest_idle_bytes": 75 * MIB, "fragmentation": {
        "segments": 1, "idle_pieces": 2, "idle_bytes": 114 * MIB, "releasable_bytes": 112 * MIB,
        "holders": [{"pinned_idle_bytes": MIB}, {"pinned_idle_bytes": MIB}],
    }});
    assert!(page(&run).contains("114 MiB idle, at most 75 MiB in one piece"));
}

#[test]
fn very_many_segments_and_blocks_give_a_small_picture_with_exact_figures() {
    let Some(run) = record("many") else { return };
    assert_has!(failure(&run), {"fragmentation": {"segments": 1901, "idle_pieces": 190_001}});
    let page = page(&run);
    assert!(page.len() < 2_500_000 && page.contains("Left out: 877 segments") && page.contains("190,001 pieces"));
}
