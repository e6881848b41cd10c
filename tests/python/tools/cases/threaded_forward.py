"""Each episode's loss is computed on a pool, and their sum has one backward pass.

Vary: LONG, which of every four episodes takes long. A thread that wakes up takes a late episode
as its second, so the threads' own counts disagree with the episodes' order.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import torch

torch.manual_seed(5)
policy = torch.nn.Linear(8, 4)
episodes = torch.randn(24, 16, 8)
opt = torch.optim.SGD(policy.parameters(), lr=0.1)


def episode_loss(number):
    time.sleep(0.1 if number % 4 == int(os.environ.get("LONG", "0")) else 0)
    return policy(episodes[number]).logsumexp(1).mean()


with ThreadPoolExecutor(3) as pool:
    losses = list(pool.map(episode_loss, range(len(episodes))))
sum(losses).backward()
opt.step()
