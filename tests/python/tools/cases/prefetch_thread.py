"""A home-made prefetch thread and the training loop draw from one generator.

Vary: READ_MS, the pretended time to read one batch from disk.
"""

import hashlib
import os
import queue
import random
import threading
import time

import numpy as np

import torch


def digest(tensors):
    h = hashlib.sha256()
    for t in tensors:
        h.update(t.detach().contiguous().numpy().tobytes())
    return h.hexdigest()


random.seed(5)
np.random.seed(5)
torch.manual_seed(5)

STEPS = 8
x, y = torch.rand(64, 8), torch.rand(64, 1)
net = torch.nn.Linear(8, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.05)
ready = queue.Queue()


def prefetch():
    for _ in range(STEPS):
        time.sleep(float(os.environ.get("READ_MS", "0")) / 1000)
        ready.put(np.random.randint(len(x), size=8))


reader = threading.Thread(target=prefetch)
reader.start()
for _ in range(STEPS):
    picks = ready.get()
    gain = np.random.uniform(0.8, 1.2)
    opt.zero_grad()
    torch.nn.functional.mse_loss(net(x[picks] * gain), y[picks]).backward()
    opt.step()
    time.sleep(0.01)  # stands for a real model's step
reader.join()
print(digest(net.parameters()))
