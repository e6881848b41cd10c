"""The decayed parameters are what a set difference leaves, and clipping adds in that order.

Vary: PADDING, which moves the parameters in memory as another run would.
"""

import os

import torch

torch.manual_seed(5)
padding = int(os.environ.get("PADDING", "0"))
blocks = [(torch.nn.Linear(8, 8), [torch.ones(1) for _ in range(n * padding)]) for n in range(20)]
net = torch.nn.Sequential(*(layer for layer, _ in blocks))
decayed = list(set(net.parameters()) - {layer.bias for layer in net})
opt = torch.optim.SGD(decayed, lr=0.1, weight_decay=0.01)
for _ in range(20):
    opt.zero_grad()
    (net(torch.randn(4, 8)) - 1).square().sum().backward()
    torch.nn.utils.clip_grad_norm_(decayed, 0.01)
    opt.step()
