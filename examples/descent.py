"""Gradient descent in JAX, which keeps every step's gradient for a plot. Usage: descent.py [STEPS]"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy


@jax.jit
@jax.grad
def gradient_of(weights: jax.Array, batch: jax.Array) -> jax.Array:
    return jnp.mean(jnp.tanh(batch * weights) ** 2)


def load_batch() -> jax.Array:
    time.sleep(0.02)  # As if it came from a disk.
    return jax.device_put(numpy.ones((512, 1024), numpy.float32))


def train(steps: int) -> None:
    weights, history = load_batch(), []
    for _ in range(steps):
        gradient = gradient_of(weights, load_batch())
        weights = weights - 0.1 * gradient
        history.append(gradient)


train(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
