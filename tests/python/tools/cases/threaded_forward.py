"""Each episode's loss is computed on a pool, and their sum has one backward pass.

Vary: LONG, the episode that takes longest.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import torch

torch.manual_seed(5)
policy = torch.nn.Linear(8, 4)
episodes = torch.randn(12, 16, 8)
opt = torch.optim.SGD(policy.parameters(), lr=0.1)


def episode_loss(number):
    time.sleep(0.2 if number == int(os.environ.get("LONG", "0")) else 0.01)
    return policy(episodes[number]).logsumexp(1).mean()


with ThreadPoolExecutor(3) as pool:
    losses = list(pool.map(episode_loss, range(len(episodes))))
sum(losses).backward()
opt.step()
