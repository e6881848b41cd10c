"""Merely walking an unshuffled validation loader moves the global generator.

Vary: VALIDATE (0 or 1). Validation changes no weight and has nothing random in it.
"""

import hashlib
import os

from torch.utils.data import DataLoader, TensorDataset

import torch


def digest(tensors):
    h = hashlib.sha256()
    for t in tensors:
        h.update(t.detach().contiguous().numpy().tobytes())
    return h.hexdigest()


torch.manual_seed(5)

train = DataLoader(TensorDataset(torch.rand(32, 8), torch.rand(32, 1)), batch_size=8, shuffle=True)
held_out = DataLoader(TensorDataset(torch.rand(8, 8), torch.rand(8, 1)), batch_size=8)
net = torch.nn.Linear(8, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.05)
for _ in range(3):
    for x, y in train:
        opt.zero_grad()
        torch.nn.functional.mse_loss(net(x), y).backward()
        opt.step()
    if os.environ.get("VALIDATE") == "1":
        with torch.no_grad():
            print(
                "held-out loss",
                sum(torch.nn.functional.mse_loss(net(x), y).item() for x, y in held_out),
            )
print(digest(net.parameters()))
