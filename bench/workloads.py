"""Models of the usual kinds. Each entry builds a model and one batch of classified inputs.

An entry's argument turns each size into the one to use: `full`, or `small` for a quick run.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Workload = tuple[nn.Module, Tensor, Tensor]
Scale = Callable[[int], int]


def full(size: int) -> int:
    return size


def small(size: int) -> int:
    return max(size // 32, 1) * 4


class LastState(nn.Module):
    def forward(self, result: tuple[Tensor, object]) -> Tensor:
        return result[0][:, -1]


class Skip(nn.Sequential):
    """Its layers' output beside their input."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, super().forward(x)], 1)


class Neighbours(nn.Module):
    """Adds to each node what ten random edges bring."""

    edges: Tensor

    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.register_buffer("edges", torch.randint(nodes, (2, 10 * nodes)))

    def forward(self, x: Tensor) -> Tensor:
        return x.index_add(0, self.edges[1], x[self.edges[0]], alpha=0.1)


def classifier(shape: tuple[int, ...], *layers: nn.Module) -> Workload:
    model = nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(10))
    inputs = torch.randn(shape)
    model(inputs)
    return model, inputs, torch.randint(10, shape[:1])


def tcn(n: Scale) -> Workload:
    layers = [
        layer
        for inputs, step in ((32, 1), (128, 2), (128, 4))
        for layer in (nn.Conv1d(n(inputs), n(128), 3, padding=step, dilation=step), nn.ReLU())
    ]
    return classifier((n(32), n(32), n(256)), *layers, nn.AdaptiveAvgPool1d(1))


def mlp(n: Scale) -> Workload:
    first = [nn.Linear(n(784), n(1024)), nn.ReLU(), nn.Dropout(0.1)]
    return classifier((n(256), n(784)), *first, nn.Linear(n(1024), n(1024)), nn.ReLU())


def cnn(n: Scale) -> Workload:
    layers = [
        layer
        for inputs, outputs in ((3, n(32)), (n(32), n(64)), (n(64), n(128)))
        for layer in (
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.MaxPool2d(2),
        )
    ]
    return classifier((n(32), 3, 3 * n(16), 3 * n(16)), *layers)


def lstm(n: Scale) -> Workload:
    layers = nn.LSTM(n(128), n(256), 2, batch_first=True)
    return classifier((n(32), n(50), n(128)), layers, LastState())


def gru(n: Scale) -> Workload:
    layers = nn.GRU(n(128), n(256), 2, batch_first=True)
    return classifier((n(32), n(50), n(128)), layers, LastState())


def transformer(n: Scale) -> Workload:
    layers = [
        nn.TransformerEncoderLayer(n(256), 4, n(1024), 0, "gelu", batch_first=True) for _ in "ab"
    ]
    return classifier((n(8), n(128), n(256)), *layers)


def unet(n: Scale) -> Workload:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")
        return [convolution, nn.GroupNorm(4, outputs), nn.SiLU()]

    narrow, wide = n(32), n(64)
    depthwise = nn.Conv2d(wide, wide, 5, padding=2, groups=wide)
    bottom = Skip(nn.MaxPool2d(2), depthwise, nn.Upsample(scale_factor=2, mode="bilinear"))
    enlarge = nn.ConvTranspose2d(2 * wide, narrow, 2, stride=2)
    middle = Skip(nn.AvgPool2d(2), *stage(narrow, wide), bottom, enlarge)
    layers = [*stage(3, narrow), middle, *stage(2 * narrow, narrow), nn.AdaptiveMaxPool2d(3)]
    return classifier((n(8), 3, n(64), n(64)), *layers)


def gnn(n: Scale) -> Workload:
    nodes, width = 8 * n(1024), n(64)
    layers = [
        layer for _ in "abc" for layer in (Neighbours(nodes), nn.Linear(width, width), nn.ELU())
    ]
    return classifier((nodes, width), *layers)


WORKLOADS: dict[str, Callable[[Scale], Workload]] = {
    build.__name__: build for build in (tcn, mlp, cnn, lstm, gru, transformer, unet, gnn)
}
