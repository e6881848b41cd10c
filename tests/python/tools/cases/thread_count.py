"""Sums are cut up by thread, so the rounding follows the number of threads.

Vary: OMP_NUM_THREADS.
"""

import hashlib

import torch
from torch import nn


def digest(tensors):
    h = hashlib.sha256()
    for t in tensors:
        h.update(t.detach().contiguous().numpy().tobytes())
    return h.hexdigest()


torch.manual_seed(5)
torch.use_deterministic_algorithms(True)

x, y = torch.rand(32, 3, 16, 16), torch.randint(10, (32,))
net = nn.Sequential(
    nn.Conv2d(3, 8, 3),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(8 * 14 * 14, 32),
    nn.LayerNorm(32),
    nn.ReLU(),
    nn.Linear(32, 10),
)
opt = torch.optim.SGD(net.parameters(), lr=0.05)
for _ in range(3):
    opt.zero_grad()
    nn.functional.cross_entropy(net(x), y).backward()
    opt.step()
print(digest(net.parameters()))
