"""An augmenter owns generators that the three usual seed calls never reach.

Vary: nothing, run it twice.
"""

import hashlib
import random

import numpy as np

import torch


def digest(tensors):
    h = hashlib.sha256()
    for t in tensors:
        h.update(t.detach().contiguous().numpy().tobytes())
    return h.hexdigest()


class Jitter:
    def __init__(self):
        self.noise = np.random.default_rng()
        self.coin = random.Random()

    def __call__(self, rows):
        if self.coin.random() < 0.5:
            rows = rows.flip(1)
        return rows + torch.from_numpy(self.noise.random(rows.shape, dtype=np.float32)) / 10


random.seed(5)
np.random.seed(5)
torch.manual_seed(5)

jitter = Jitter()
x, y = torch.rand(32, 8), torch.rand(32, 1)
net = torch.nn.Linear(8, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.05)
for _ in range(5):
    opt.zero_grad()
    torch.nn.functional.mse_loss(net(jitter(x)), y).backward()
    opt.step()
print(digest(net.parameters()))
