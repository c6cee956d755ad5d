"""Trains a small transformer and scores it. docs/pytorch.md finds what is wrong with it."""

import time

import torch
from torch import nn

device = "xpu" if torch.xpu.is_available() else "cpu"
layer = nn.TransformerEncoderLayer(64, nhead=4, dim_feedforward=256, batch_first=True)
model = nn.Sequential(
    nn.Embedding(512, 64), nn.TransformerEncoder(layer, 2), nn.Linear(64, 512)
).to(device)
optimizer = torch.optim.AdamW(model.parameters())


def accuracy(output, tokens):
    return (output.argmax(-1) == tokens).float().mean().item()


def train():
    history = []
    for _ in range(100):
        tokens = torch.randint(512, (2, 32), device=device)
        output = model(tokens)
        nn.functional.cross_entropy(output.mT, tokens).backward()
        optimizer.step()
        optimizer.zero_grad()
        history.append((output.detach(), tokens))
        time.sleep(0.03)  # Stands for loading the next batch.
    print(f"accuracy {sum(accuracy(*step) for step in history) / len(history):.2f}")


train()
