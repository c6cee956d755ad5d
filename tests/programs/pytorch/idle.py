"""Keeps a tensor of 4 MiB, leaves 32 MiB more idle in the cache, and waits for the end of its input."""

import os
import sys

import soft_xpu  # noqa: F401
import torch

kept = torch.empty(4 << 20, dtype=torch.uint8)
torch.empty(32 << 20, dtype=torch.uint8)
print("ready", flush=True)
sys.stdin.read()
os._exit(0)
