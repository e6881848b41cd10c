"""A little of every kernel, whose fingerprint is known."""

from torch.nn import functional

import samebits
import torch
from torch import nn

GOLDEN = "051e2d6e646b6099"


def run_self_test(device: str = "cpu") -> str:
    """Needs samebits to be on, and reseeds PyTorch."""
    torch.manual_seed(1)
    image = nn.Sequential(
        nn.Conv2d(3, 20, 3, padding=2, dilation=2), nn.BatchNorm2d(20), nn.SiLU(), nn.MaxPool2d(2)
    )
    words, recurrent = nn.Embedding(7, 20), nn.LSTM(20, 20, batch_first=True)
    attention = nn.TransformerEncoderLayer(20, 2, 300, batch_first=True)
    model = nn.ModuleList([image, words, recurrent, attention]).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(2):
        pixels = torch.randn(4, 3, 10, 10, device=device)
        x = functional.adaptive_avg_pool2d(image(pixels), 3).flatten(2).mT
        y = attention(recurrent(x + words(torch.randint(7, (4, 9), device=device)))[0])
        functional.cross_entropy(y.mean(1), torch.randint(20, (4,), device=device)).backward()
        optimizer.step()
    return samebits.fingerprint(model)
