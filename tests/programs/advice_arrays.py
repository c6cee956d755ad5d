"""Mixes a signal of integers into a checksum, and keeps its arrays longer than it needs them.

Its operations are kernels on any device, and need no temporaries, which dpnp would free at no fixed time.
"""

import dpnp

SAMPLES = 1 << 20


def main() -> None:
    queue = dpnp.empty(0).sycl_queue
    report = dpnp.zeros(3 * SAMPLES, dtype=dpnp.int32)
    spare = dpnp.empty(SAMPLES, dtype=dpnp.int32)  # noqa: F841
    raw = dpnp.arange(2 * SAMPLES, dtype=dpnp.int32)
    signal = dpnp.bitwise_xor(raw[:SAMPLES], raw[SAMPLES:])
    checksum = 0
    for sample in range(4):
        inverse = dpnp.invert(signal)
        gap = dpnp.subtract(signal, inverse)
        square = dpnp.multiply(gap, gap)
        mixed = dpnp.bitwise_or(square, signal)
        checksum += int(mixed[sample])
        queue.wait()
        inverse = gap = square = mixed = None
    report[:SAMPLES] = signal
    print(checksum, int(report[1]))


main()
