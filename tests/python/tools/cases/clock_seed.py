"""A helper seeds NumPy from the clock, far from where the data enters PyTorch.

Vary: nothing, run it twice.
"""

import time

import numpy as np

import torch


def set_up(seed):
    np.random.seed(seed)
    torch.manual_seed(5)


set_up(time.time_ns() % 2**32)
net = torch.nn.Linear(8, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.05)
net(torch.from_numpy(np.random.rand(4, 8)).float()).sum().backward()
opt.step()
