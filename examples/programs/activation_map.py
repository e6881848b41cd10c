"""Trains a 1-D classifier to find a burst in noise, and draws where it looks in activation_map.svg.

It joins adaptive max and average pooling, whose gradients PyTorch's deterministic mode refuses on
a GPU.
"""

import hashlib
from pathlib import Path

import torch.nn.functional as F

import torch
from torch import nn

LENGTH = 128


def signals(count: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Noise with one slow or fast burst, its class, and its centre."""
    labels, centres = torch.randint(2, (count,)), torch.randint(16, LENGTH - 16, (count, 1))
    time = torch.arange(LENGTH) - centres
    bursts = (time * (0.5 + labels[:, None])).sin() * (-((time / 8) ** 2)).exp()
    return (2 * bursts + 0.3 * torch.randn(count, LENGTH))[:, None], labels, centres


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv1d(1, 8, 7, padding=3), nn.BatchNorm1d(8), nn.ReLU()),
            *(nn.Conv1d(8, 16, 5, stride=2, padding=2), nn.BatchNorm1d(16), nn.ReLU()),
        )
        self.head = nn.Linear(32, 2)

    def classify(self, features: torch.Tensor) -> torch.Tensor:
        pooled = [F.adaptive_max_pool1d(features, 1), F.adaptive_avg_pool1d(features, 1)]
        logits: torch.Tensor = self.head(torch.cat(pooled, 1).flatten(1))
        return logits


def picture(signal: list[float], heat: list[float]) -> str:
    bars = "".join(
        f'<rect x="{5 * i}" width="5" height="200" fill="orangered" opacity="{value:.9g}"/>'
        for i, value in enumerate(heat)
    )
    points = " ".join(f"{5 * i + 2},{100 - 35 * value:.2f}" for i, value in enumerate(signal))
    line = f'<polyline points="{points}" fill="none" stroke="black"/>'
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 200">{bars}{line}</svg>\n'


torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = Classifier().to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(40):
    x, labels, _centres = signals(16)
    optimizer.zero_grad()
    F.cross_entropy(model.classify(model.features(x.to(device))), labels.to(device)).backward()
    optimizer.step()

x, labels, centres = signals(1)
features = model.eval().features(x.to(device))
(slopes,) = torch.autograd.grad(model.classify(features)[0, labels[0]], features)
weighted = (slopes.mean(2, keepdim=True) * features).sum(1, keepdim=True).relu()
heat = F.interpolate(weighted / weighted.max(), LENGTH, mode="linear").flatten()
svg = picture(x.flatten().tolist(), heat.tolist())
Path("activation_map.svg").write_text(svg)
print(f"result: burst at {centres.item()}, hottest at {heat.argmax().item()}")
print("result: picture", hashlib.sha256(svg.encode()).hexdigest()[:16])
