"""The same rows through the same frozen network, in batches of another size.

Vary: BATCH. No seed call matters here; the one below only fixes the weights and rows.
"""

import hashlib
import os

import torch
from torch import nn


def digest(tensors):
    h = hashlib.sha256()
    for t in tensors:
        h.update(t.detach().contiguous().numpy().tobytes())
    return h.hexdigest()


torch.manual_seed(5)

rows = torch.rand(32, 300)
net = nn.Sequential(nn.Linear(300, 200), nn.ReLU(), nn.Linear(200, 10)).eval()
with torch.no_grad():
    out = [net(part) for part in rows.split(int(os.environ.get("BATCH", "32")))]
print(digest([torch.cat(out)]))
