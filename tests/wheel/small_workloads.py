"""Trains a small form of each reference workload, and prints its fingerprint."""

from workloads import WORKLOADS, small

import samebits
import torch

for name, build in WORKLOADS.items():
    torch.manual_seed(1)
    model, inputs, targets = build(small)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), targets).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    print(name, samebits.fingerprint(model))
