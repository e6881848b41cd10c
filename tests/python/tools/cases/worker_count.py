"""A sample's random augmentation depends on which loader worker fetches it.

Vary: WORKERS (0, 1, 2, ...).
"""

import hashlib
import os

from torch.utils.data import DataLoader, Dataset

import torch


def digest(tensors):
    h = hashlib.sha256()
    for t in tensors:
        h.update(t.detach().contiguous().numpy().tobytes())
    return h.hexdigest()


class Noisy(Dataset):
    def __init__(self):
        self.x, self.y = torch.rand(24, 8), torch.rand(24, 1)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return self.x[i] + torch.rand(8) / 10, self.y[i]


if __name__ == "__main__":
    torch.manual_seed(5)
    loader = DataLoader(
        Noisy(), batch_size=4, shuffle=True, num_workers=int(os.environ.get("WORKERS", "0"))
    )
    net = torch.nn.Linear(8, 1)
    opt = torch.optim.SGD(net.parameters(), lr=0.05)
    for _ in range(2):
        for x, y in loader:
            opt.zero_grad()
            torch.nn.functional.mse_loss(net(x), y).backward()
            opt.step()
    print(digest(net.parameters()))
