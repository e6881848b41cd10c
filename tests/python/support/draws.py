"""Helpers that child processes must be able to import."""

import random

import numpy as np
from torch.utils.data import Dataset, IterableDataset

import torch


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def draw(*_):
    """One number in [0, 1) from each library, and from one of PyTorch's own samplers."""
    return (
        random.random(),
        np.random.rand(),
        torch.rand(()).item(),
        torch.randint(2**30, ()).item() / 2**30,
    )


def draw_into(queue):
    queue.put(draw())


class Noisy(Dataset):
    def __init__(self, length=12):
        self.length = length
        self.numpy = np.random.mtrand._rand  # as SciPy's distributions hold it
        self.gauss = random.gauss
        self.loaded = []

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.loaded.append(index)
        extra = (self.numpy.randn(), self.gauss(0, 1), np.random.default_rng().random())
        return torch.tensor([index, *draw(), *extra], dtype=torch.float64)


class NoisyBatches(Noisy):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


class NoisyStream(IterableDataset):
    def __iter__(self):
        order = random.sample(range(12), 12)
        return (torch.tensor([index, *draw()], dtype=torch.float64) for index in order)


class LazySampler:
    def __iter__(self):
        return (random.randrange(12) for _ in range(12))


def noisy_collate(samples):
    return torch.stack(samples) + random.random()
