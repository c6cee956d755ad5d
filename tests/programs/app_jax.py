"""JAX takes a few steps of gradient descent, and prints its allocator's statistics and its arrays as JSON."""

import ctypes
import json
import sys

import jax
import jax.numpy as jnp
import numpy


def loss(weights, batch):
    return jnp.mean(jnp.tanh(batch * weights) ** 2)


@jax.jit
def step(weights, batch):
    return weights - 0.1 * jax.grad(loss)(weights, batch)


def describe(array):
    address, size = array.unsafe_buffer_pointer(), array.on_device_size_in_bytes()
    return {"address": hex(address), "bytes": size, "memory_kind": "device"}


def main():
    (device,) = jax.devices()
    weights = jax.device_put(numpy.ones((300, 1000), numpy.float32))
    for _ in range(3):
        weights = step(
            weights, jax.device_put(numpy.ones((7, 300, 1000), numpy.float32))
        ).block_until_ready()
    if "leak" in sys.argv:
        lost = jax.device_put(numpy.ones(1000, numpy.float32))  # @lost
        # A reference that is never given back, as from a faulty extension.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(lost))
    arrays = [describe(array) for array in jax.live_arrays()]
    print(json.dumps({"statistics": device.memory_stats(), "arrays": arrays}))


main()
