"""Trains in scopes, and is then refused a tensor. It ends with everything still live."""

import contextlib
import json
import os

import soft_xpu
import syclscope
import torch
from torch import nn

model = nn.Sequential(*(nn.Linear(512, 512, bias=False) for _ in range(12)))
for name, parameter in model.named_parameters():
    syclscope.name(parameter, name)
syclscope.name(torch.empty(1, device="meta"), "no memory")
syclscope.name(torch.eye(2).to_sparse(), "no one storage")
batch = torch.ones(64, 512)
syclscope.name(batch[3], "batch")

for step in range(10):
    with syclscope.scope(f"step {step}"):
        model.zero_grad()
        with syclscope.scope("forward"):
            loss = model(batch).sum()
        with syclscope.scope("backward"):
            loss.backward()

soft_xpu.shared.limit = soft_xpu.shared.reserved
with contextlib.suppress(RuntimeError), syclscope.scope("evaluate"):
    torch.empty(64 << 20, dtype=torch.uint8)
print(
    json.dumps(
        {
            key: getattr(soft_xpu.shared, key)
            for key in ["peak", "allocated", "reserved"]
        }
    ),
    flush=True,
)
os._exit(0)
