"""Fits a constant and logs an error. docs/leaks.md finds what is wrong with it."""

import time

import dpnp
import syclscope


def step(targets, guess):
    errors = targets - guess
    guess += 0.01 * errors
    return errors[0]


def train():
    targets = dpnp.ones(1 << 16, dtype=dpnp.float32)
    guess = dpnp.zeros_like(targets)
    history = []
    for epoch in range(1, 5):
        for _ in range(50):
            history.append(step(targets, guess))
            time.sleep(0.02)  # Stands for loading the next batch.
        targets.sycl_queue.wait()
        syclscope.mark(f"epoch {epoch}")
    print(f"last error {float(history[-1]):.2f}")


train()
