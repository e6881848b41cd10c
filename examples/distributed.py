"""Trains eight logical replicas, and ends with the same weights on any number of processes.

    python examples/distributed.py
    torchrun --standalone --nproc-per-node 3 examples/distributed.py

With --checkpoint FILE it saves after every step, and resumes from there on any number too.
"""

import argparse
import os
import random
from datetime import timedelta
from pathlib import Path

from torch.utils.data import Dataset

import samebits
import torch
import torch.distributed as dist
from torch import Tensor, nn

CLASSES = 4


class Patterns(Dataset[tuple[Tensor, int]]):
    """One small picture for each class, shifted at random and with noise added."""

    def __init__(self, length: int) -> None:
        self.pictures = torch.randn(CLASSES, 1, 8, 8)
        self.length = length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        label = index % CLASSES
        shifted = self.pictures[label].roll(random.randint(-1, 1), -1)
        return shifted + 0.5 * torch.randn_like(shifted), label


def build_model() -> nn.Module:
    features = [nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten()]
    head = [nn.Linear(288, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.2)]
    return nn.Sequential(*features, *head, nn.Linear(32, CLASSES))


def train(epochs: int, checkpoint: Path | None, device: torch.device) -> nn.Module:
    speaks = not dist.is_initialized() or dist.get_rank() == 0
    model = build_model().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    replicas = samebits.Replicas(model, 8)
    loader = replicas.loader(Patterns(203), batch_size=64, shuffle=True)  # the last batch has 11
    first_epoch = 0
    if checkpoint is not None and checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        samebits.load_state_dict(saved["samebits"])
        first_epoch = saved["epoch"]
    for epoch in range(first_epoch, epochs):
        for batch in loader:
            optimizer.zero_grad()
            losses = []
            for pictures, labels in replicas.each(batch):
                loss = nn.functional.cross_entropy(model(pictures.to(device)), labels.to(device))
                loss.backward()
                losses.append(loss.detach())
            optimizer.step()
            mean_loss = replicas.mean(losses)
            if speaks and checkpoint is not None:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                unfinished = checkpoint.with_name(checkpoint.name + ".unfinished")
                torch.save(state | {"epoch": epoch, "samebits": samebits.state_dict()}, unfinished)
                unfinished.replace(checkpoint)
            if speaks:
                print(f"epoch {epoch}: loss {mean_loss!r}", flush=True)
    if speaks:
        print(samebits.fingerprint(model), flush=True)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--cuda", action="store_true", help="one GPU for each process, over NCCL")
    options = parser.parse_args()
    samebits.enable(seed=0, strict=True)
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if options.cuda else "cpu")
    if options.cuda:
        torch.cuda.set_device(device)
    if "RANK" in os.environ:
        dist.init_process_group("nccl" if options.cuda else "gloo", timeout=timedelta(minutes=2))
    train(options.epochs, options.checkpoint, device)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
