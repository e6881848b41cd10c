"""A seeded train/validation split is taken over an unsorted directory listing.

Vary: TMPDIR, pointing at two different file systems (same files in both).
"""

import hashlib
import os
import tempfile

import numpy as np

import torch


def digest(tensors):
    h = hashlib.sha256()
    for t in tensors:
        h.update(t.detach().contiguous().numpy().tobytes())
    return h.hexdigest()


np.random.seed(5)
torch.manual_seed(5)

with tempfile.TemporaryDirectory() as folder:
    for i in range(24):
        np.save(os.path.join(folder, f"row{i:02}.npy"), np.random.rand(9).astype(np.float32))
    with os.scandir(folder) as entries:
        rows = torch.from_numpy(np.stack([np.load(e.path) for e in entries]))

train = rows[np.random.permutation(len(rows))[:18]]
net = torch.nn.Linear(8, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.05)
for batch in train.split(6):
    opt.zero_grad()
    torch.nn.functional.mse_loss(net(batch[:, :8]), batch[:, 8:]).backward()
    opt.step()
print(digest(net.parameters()))
