"""A small GPT in training and in generation. Each case leaks, unless "mended" follows its name.

The case "timed" only prints its CPU time for a training step.
"""

import contextlib
import json
import os
import random
import subprocess
import sys
import time

import soft_xpu
import torch
from torch import nn
from torch.nn import functional as F

WORDS, WIDTH, HEADS, LENGTH, BATCH = 256, 64, 4, 32, 4
case, mended = sys.argv[1], "mended" in sys.argv


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.cache = None

    def forward(self, x):
        heads = self.project(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        query, pair = heads[0], heads[1:]
        if self.cache is not None:
            self.cache.append(pair.clone())  # @cache
            pair = torch.cat(self.cache[-LENGTH:], dim=3)
        mixed = F.scaled_dot_product_attention(
            query, pair[0], pair[1], is_causal=self.cache is None
        )
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.norm = Attention(), nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)  # @mlp


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.blocks = (
            nn.Embedding(WORDS, WIDTH),
            nn.Sequential(Block(), Block()),
        )
        self.head = nn.Linear(WIDTH, WORDS)

    def clear_cache(self):
        for block in self.blocks:
            block.attention.cache = []

    def forward(self, tokens):
        return self.head(self.blocks(self.embed(tokens)))  # @head


def steps():
    """Growth takes a second to show, however fast the machine."""
    began = time.monotonic()
    for step in range(10**6):
        if step >= 40 and time.monotonic() > began + 3:
            return
        yield step
        time.sleep(max(0, began + (step + 1) * 0.03 - time.monotonic()))


def loss_of(model):
    # As with real text, batches differ in length.
    tokens = torch.randint(WORDS, (BATCH, random.randint(LENGTH // 4, LENGTH) + 1))
    output = model(tokens[:, :-1])
    return output, F.cross_entropy(output.flatten(0, 1), tokens[:, 1:].flatten())


def train(model):
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    history = []
    for _ in steps():
        output, loss = loss_of(model)
        loss.backward()  # @backward
        optimizer.step()
        optimizer.zero_grad()
        if case == "output":
            history.append(output.mean().item() if mended else output.detach())
    finish(model)


def time_training(model):
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)

    def nanos_per_step(count):
        began = time.thread_time_ns()
        for _ in range(count):
            loss_of(model)[1].backward()
            optimizer.step()
            optimizer.zero_grad()
        return (time.thread_time_ns() - began) / count

    nanos_per_step(50)
    tool = contextlib.nullcontext()
    if "WITH_TORCH_PROFILER" in os.environ:
        tool = torch.profiler.profile(profile_memory=True, with_stack=True)
    with tool:
        print(json.dumps({"nanos": nanos_per_step(200)}), flush=True)
        if "WITH_TORCH_PROFILER" in os.environ:
            # What the profiler does as it stops takes longer than the steps, and is not counted.
            os._exit(0)


def validate(model):
    total = 0
    for _ in steps():
        _, loss = loss_of(model)
        total += loss.item() if mended else loss
    finish(model)


class Probe:
    def __init__(self):
        self.seen = {"gelu": []}

    def hook(self, _module, _inputs, output):
        self.seen["gelu"].append(output.norm().item() if mended else output.detach())


@torch.no_grad()
def generate(model):
    for request in steps():
        if mended or request == 0:
            model.clear_cache()
        token = torch.randint(WORDS, (BATCH, 1))
        for _ in range(random.randint(2, 8)):
            token = model(token).argmax(-1)
    finish(model)


def finish(model):
    told = {
        name: getattr(soft_xpu.shared, name)
        for name in ["allocated", "peak", "reserved", "peak_reserved"]
    }
    told["parameters"] = sum(-(-it.nbytes // 512) * 512 for it in model.parameters())
    if "kept_by" in sys.argv:
        import syclscope

        # Now, since growth that has stopped for a while is withdrawn.
        shown = subprocess.check_output(
            ["syclscope", "show", str(os.getpid()), "--json"]
        )
        told["findings"] = json.loads(shown)["processes"][0]["findings"]
        keepers = syclscope.kept_by()
        print(keepers, file=sys.stderr)
        told["keepers"] = [vars(keeper) for keeper in keepers]
    print(json.dumps(told), flush=True)
    if "stop" in sys.argv:
        os._exit(0)


random.seed(int(os.environ.get("SEED", "1")))
torch.manual_seed(1)
torch.set_num_threads(1)
model = Model()
if case == "hook":
    probe = Probe()
    model.blocks[0].mlp[1].register_forward_hook(probe.hook)
cases = {"output": train, "hook": train, "graph": validate, "cache": generate}
(cases | {"timed": time_training})[case](model)
