"""A layer allocates an offset and never gives it a value.

Vary: glibc's MALLOC_PERTURB_, which decides what fresh heap memory holds.
(Two plain runs differ too, but only some of the time.)
"""

import hashlib

import torch
from torch import nn


def digest(tensors):
    h = hashlib.sha256()
    for t in tensors:
        h.update(t.detach().contiguous().numpy().tobytes())
    return h.hexdigest()


class Shifted(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mix = nn.Linear(8, width)
        self.offset = nn.Parameter(torch.Tensor(width))

    def forward(self, x):
        return torch.tanh(self.mix(x) + self.offset).mean(1, keepdim=True)


torch.manual_seed(5)

x, y = torch.rand(32, 8), torch.rand(32, 1)
net = Shifted(512)
opt = torch.optim.SGD(net.parameters(), lr=0.05)
for _ in range(3):
    opt.zero_grad()
    nn.functional.mse_loss(net(x), y).backward()
    opt.step()
assert all(p.isfinite().all() for p in net.parameters())
print(digest(net.parameters()))
