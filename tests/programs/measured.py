"""Asserts on its own memory, as a user's tests would."""

import syclscope

syclscope.start()

import dpnp

MB = 1_000_000


def array(megabytes: int, kind: str = "device") -> dpnp.ndarray:
    return dpnp.empty(megabytes * MB, dtype=dpnp.uint8, usm_type=kind)


def step() -> dpnp.ndarray:
    scratch = array(20)
    result = array(2)
    del scratch
    return result


def fails_with(words: str, ask: object) -> None:
    assert callable(ask)
    try:
        ask()
    except syclscope.Error as error:
        said = str(error)
    assert words in said, said


# The first block comes before any use of SYCL.
with syclscope.measure() as loading:
    weights = array(8)
    fails_with("has not ended", lambda: loading.peak)
assert (loading.peak.bytes, loading.live_bytes) == (8 * MB, 8 * MB), loading

earlier_peak = array(100)
del earlier_peak
syclscope.mark("loaded")

with syclscope.measure() as block:
    with syclscope.measure(kind="host") as staged:
        array(50, "host")
        array(1)
    kept = step()
device, host = block.peaks
assert block.peak == device and device.device == 0, block
assert (device.bytes, device.added_bytes) == (30 * MB, 22 * MB), device
assert (host.host, host.bytes) == (True, 50 * MB), host
assert [(peak.host, peak.bytes) for peak in staged.peaks] == [(True, 50 * MB)], staged
(left,) = block.holders
assert (left.bytes, left.count, left.kind, left.device) == (2 * MB, 1, "device", 0)
assert left.call_site and left.call_site.file == __file__, left.call_site
assert "step" in [frame.function for frame in left.stack] and not block.findings

assert syclscope.snapshot().live_bytes == 10 * MB
assert syclscope.snapshot("peak", kind="device").live_bytes == 108 * MB
assert syclscope.snapshot("loaded").live_bytes == 8 * MB
assert syclscope.snapshot(since="loaded").holders == block.holders
assert syclscope.snapshot(0.0).holders == ()
fails_with("no mark", lambda: syclscope.snapshot("never"))

try:
    with syclscope.measure() as failed:
        array(3)
        raise KeyError
except KeyError:
    assert failed.peak.added_bytes == 3 * MB
print("all held")
