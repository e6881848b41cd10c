"""Shards are trained on as they finish loading.

Vary: LARGE, the shard that takes longest.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import torch

torch.manual_seed(5)
shards = list(torch.randn(3, 4, 8))
net = torch.nn.Linear(8, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.05)


def load(number):
    time.sleep(0.5 * (number == int(os.environ.get("LARGE", "0"))))
    return shards[number]


with ThreadPoolExecutor(3) as pool:
    for loaded in as_completed([pool.submit(load, number) for number in range(3)]):
        opt.zero_grad()
        net(loaded.result()).square().mean().backward()
        opt.step()
