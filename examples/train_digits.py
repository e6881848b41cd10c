"""Trains a dilated TCN on scikit-learn's digits, each read as a sequence of eight rows.

This is plain PyTorch, seeded as usual. Try `samebits run examples/train_digits.py [SEED]`.
"""

import hashlib
import sys
import time

from sklearn.datasets import load_digits

import torch
from torch import nn

EPOCHS = 12
TRAINING_IMAGES = 1500


def build_model(width: int = 48) -> nn.Module:
    return nn.Sequential(
        nn.Conv1d(8, width, 3, padding=1),
        nn.ReLU(),
        nn.Conv1d(width, width, 3, padding=2, dilation=2),
        nn.BatchNorm1d(width),
        nn.ReLU(),
        nn.AdaptiveAvgPool1d(3),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(3 * width, 10),
    )


def main() -> None:
    torch.manual_seed(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32).transpose(1, 2) / 16
    labels = torch.tensor(digits.target)
    training, testing = torch.randperm(len(labels)).tensor_split([TRAINING_IMAGES])
    model = build_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)

    start = time.perf_counter()
    for epoch in range(1, EPOCHS + 1):
        for batch in training[torch.randperm(len(training))].split(250):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch} of {EPOCHS}: loss {loss.item():.4f}", flush=True)
    seconds = time.perf_counter() - start

    with torch.no_grad():
        correct = model.eval()(images[testing]).argmax(1) == labels[testing]
    weights = b"".join(tensor.numpy().tobytes() for tensor in model.state_dict().values())
    print(f"weights {hashlib.sha256(weights).hexdigest()[:12]}", end=" ")
    print(f"accuracy {correct.float().mean().item():.1%} seconds {seconds:.2f}")


if __name__ == "__main__":
    main()
