"""Reads a snapshot with PyTorch's own code, checks what its viewer relies on, and prints what it found as JSON."""

import json
import pickle
import pickletools
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from torch.cuda import _memory_viz as viz

# What `unpickle` in PyTorch's MemoryViz.js takes.
OPCODES = """APPEND APPENDS BINFLOAT BINGET BININT BININT1 BININT2 BINPUT BINUNICODE DICT EMPTY_DICT EMPTY_LIST EMPTY_TUPLE
FRAME LIST LONG1 LONG_BINGET LONG_BINPUT MARK MEMOIZE NEWFALSE NEWTRUE NONE PROTO SETITEM SETITEMS SHORT_BINUNICODE STOP
TUPLE TUPLE1 TUPLE2 TUPLE3"""


def is_within(address: int, size: int, segments: dict[int, int]) -> bool:
    """Adjacent segments count as one, as the pieces of an expandable one do."""
    end = address + size
    for base in sorted(segments):
        if base <= address < base + segments[base]:
            address = base + segments[base]
    return address >= end


def replay(trace: list[Any], remaining: list[Any]) -> dict[str, Any]:
    blocks: dict[int, int] = {}
    segments: dict[int, int] = {}
    live = peak = 0
    for entry in trace:
        action, address, size = entry["action"], entry["addr"], entry["size"]
        assert address + size < 2**53
        assert all(
            type(it["name"]) is type(it["filename"]) is str for it in entry["frames"]
        )
        if action == "alloc":
            assert address not in blocks and is_within(address, size, segments), entry
            blocks[address] = size
            live += size
            peak = max(peak, live)
        elif action == "free_completed":
            assert blocks.pop(address) == size
            live -= size
        elif action in ("segment_alloc", "segment_map"):
            assert not is_within(address, 1, segments)
            segments[address] = size
        elif action in ("segment_free", "segment_unmap"):
            assert segments.pop(address) == size
            assert not any(address <= block < address + size for block in blocks)
    # The viewer goes back from the segments through the trace, so the two must agree.
    active = (
        it
        for segment in remaining
        for it in segment["blocks"]
        if it["state"] == "active_allocated"
    )
    assert {block["address"]: block["size"] for block in active} == blocks
    assert sum(segment["total_size"] for segment in remaining) == sum(segments.values())
    actions = Counter(entry["action"] for entry in trace)
    return {
        "peak": peak,
        "live": live,
        "reserved": sum(segments.values()),
        "actions": actions,
    }


raw = Path(sys.argv[1]).read_bytes()
assert {opcode.name for opcode, _, _ in pickletools.genops(raw)} <= set(OPCODES.split())
snapshot = pickle.loads(raw)
assert "add_local_files" in viz.trace_plot(
    snapshot
) and "add_local_files" in viz.segment_plot(snapshot)
found = {
    "devices": [
        replay(
            trace,
            [
                segment
                for segment in snapshot["segments"]
                if segment["device"] == device
            ],
        )
        for device, trace in enumerate(snapshot["device_traces"])
    ],
    "segsum": viz.segsum(snapshot),
    "trace": viz.trace(snapshot),
    "flame": viz.memory(snapshot, format_flamegraph=str),
}
json.dump(found, sys.stdout)
