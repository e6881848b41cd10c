"""Each instruction set has its own kernels, which round differently.

Vary: ATEN_CPU_CAPABILITY, ONEDNN_MAX_CPU_ISA, MKL_ENABLE_INSTRUCTIONS, MKL_CBWR.
"""

import hashlib
import random

import numpy as np

import torch
from torch import nn


def digest(tensors):
    h = hashlib.sha256()
    for t in tensors:
        h.update(t.detach().contiguous().numpy().tobytes())
    return h.hexdigest()


random.seed(5)
np.random.seed(5)
torch.manual_seed(5)
torch.use_deterministic_algorithms(True)

x, y = torch.randn(16, 3, 12, 12), torch.randint(10, (16,))
net = nn.Sequential(
    nn.Conv2d(3, 16, 3),
    nn.GELU(),
    nn.Flatten(),
    nn.Linear(16 * 10 * 10, 48),
    nn.Tanh(),
    nn.Linear(48, 10),
)
nn.init.orthogonal_(net[5].weight)
opt = torch.optim.Adam(net.parameters(), lr=1e-3)
for _ in range(3):
    opt.zero_grad()
    nn.functional.cross_entropy(net(x), y).backward()
    opt.step()
print(digest(net.parameters()))
