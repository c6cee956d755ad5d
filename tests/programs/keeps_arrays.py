"""Keeps one 64 KiB array per 20 ms step for 2.5 s, and frees them all at the end."""

import time

import dpnp


def train():
    history = []
    for _ in range(125):
        history.append(dpnp.ones(16384, dtype=dpnp.float32))  # @kept
        time.sleep(0.02)


train()
