"""Short uses of PyTorch, by name."""

import contextlib
import json
import sys
import threading

import syclscope

if sys.argv[1] == "started":
    syclscope.start()
if sys.argv[1] != "cpu_build":
    import soft_xpu
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

MIB = 1 << 20


def tensor(mebibytes):
    return torch.empty(int(mebibytes * MIB), dtype=torch.uint8)  # @tensor


class Failing(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        raise ValueError("from the backward pass")


def backward():
    small, large = nn.Linear(256, 256, bias=False), nn.Linear(256, 2048, bias=False)
    x = torch.ones(1, 256, requires_grad=True)
    try:
        Failing.apply(x).sum().backward()
    except ValueError as error:
        print(error)
    x.register_hook(
        lambda _: print(
            "on another thread:",
            threading.current_thread() is not threading.main_thread(),
        )
    )
    checkpoint(small, x, use_reentrant=True).sum().backward()  # @checkpointed
    large(x).sum().backward()  # @backward
    return small, large


def full():
    import ctypes

    beside = ctypes.CDLL(sys.argv[2])
    beside.allreduce(ctypes.c_size_t(8 * MIB))
    model = nn.Linear(2048, 2048, bias=False)  # @model
    kept = []
    with contextlib.suppress(torch.OutOfMemoryError):
        while True:
            kept.append(model(torch.ones(1, 2048).expand(1536, -1)))  # @refused
    # Having recovered does not undo the error.
    del kept[1:]
    return model(torch.ones(1, 2048).expand(1536, -1))


def fragmented():
    labels, batches = [], []
    for _ in range(6):
        labels.append(torch.empty(3 * MIB, dtype=torch.uint8))  # @label
        batches.append(tensor(17))
    batches.clear()
    with contextlib.suppress(torch.OutOfMemoryError):
        tensor(30)


def fraction():
    soft_xpu.shared.limit = 32 * MIB
    kept = tensor(3)
    return kept, tensor(18)


def retried():
    tensor(1)
    for mebibytes in [70, 80, 90]:
        tensor(mebibytes)
    soft_xpu.empty_cache()
    return tensor(0.5)


def miscounted():
    kept = tensor(1)
    soft_xpu.shared.allocated += 512
    return kept, tensor(1)


def profiled():
    with torch.profiler.profile(profile_memory=True) as profile:
        kept = tensor(1)
    [event] = [event for event in profile.events() if event.name == "aten::empty"]
    print("profiled", event.cpu_memory_usage + event.device_memory_usage)
    return kept


def cpu_build():
    backward()
    profiled()


def started():
    kept = [tensor(1) for _ in range(3)]
    print(syclscope.kept_by())
    return kept


kept = globals()[sys.argv[1]]()
if sys.argv[1] != "cpu_build":
    print(
        json.dumps(
            {name: getattr(soft_xpu.shared, name) for name in ["peak", "peak_reserved"]}
        )
    )
