"""A checkpoint holds weights and optimizer but no generator state.

Vary: RESUME=0 trains four epochs straight; RESUME=1 stops after two and a
fresh process finishes from the checkpoint.
"""

import hashlib
import os
import subprocess
import sys
import tempfile

from torch.utils.data import DataLoader, TensorDataset

import torch
from torch import nn


def digest(tensors):
    h = hashlib.sha256()
    for t in tensors:
        h.update(t.detach().contiguous().numpy().tobytes())
    return h.hexdigest()


torch.manual_seed(5)

loader = DataLoader(TensorDataset(torch.rand(32, 8), torch.rand(32, 1)), batch_size=8, shuffle=True)
net = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 1))
opt = torch.optim.AdamW(net.parameters(), lr=0.01)

first_epoch = 0
if len(sys.argv) > 1:
    saved = torch.load(sys.argv[1])
    net.load_state_dict(saved["net"])
    opt.load_state_dict(saved["opt"])
    first_epoch = saved["done"]

for epoch in range(first_epoch, 4):
    for x, y in loader:
        opt.zero_grad()
        nn.functional.mse_loss(net(x), y).backward()
        opt.step()
    if epoch == 1 and os.environ.get("RESUME") == "1":
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "half.pt")
            torch.save({"net": net.state_dict(), "opt": opt.state_dict(), "done": 2}, path)
            sys.exit(subprocess.call([sys.executable, __file__, path]))
print(digest(net.parameters()))
