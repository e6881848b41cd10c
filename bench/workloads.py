"""Small models of the usual kinds. Each entry builds a model and one batch of classified inputs."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Workload = tuple[nn.Module, Tensor, Tensor]


class LastState(nn.Module):
    def forward(self, result: tuple[Tensor, object]) -> Tensor:
        return result[0][:, -1]


def classifier(shape: tuple[int, ...], *layers: nn.Module) -> Workload:
    model = nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(10))
    inputs = torch.randn(shape)
    model(inputs)
    return model, inputs, torch.randint(10, shape[:1])


def tcn() -> Workload:
    layers = [
        layer
        for inputs, dilation in ((32, 1), (128, 2), (128, 4))
        for layer in (nn.Conv1d(inputs, 128, 3, padding=dilation, dilation=dilation), nn.ReLU())
    ]
    return classifier((32, 32, 256), *layers, nn.AdaptiveAvgPool1d(1))


def mlp() -> Workload:
    hidden = [nn.Linear(784, 1024), nn.ReLU(), nn.Dropout(0.1), nn.Linear(1024, 1024), nn.ReLU()]
    return classifier((256, 784), *hidden)


def cnn() -> Workload:
    layers = [
        layer
        for inputs, outputs in ((3, 32), (32, 64), (64, 128))
        for layer in (
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.MaxPool2d(2),
        )
    ]
    return classifier((32, 3, 48, 48), *layers)


def lstm() -> Workload:
    return classifier((32, 50, 128), nn.LSTM(128, 256, 2, batch_first=True), LastState())


def gru() -> Workload:
    return classifier((32, 50, 128), nn.GRU(128, 256, 2, batch_first=True), LastState())


def transformer() -> Workload:
    layers = [nn.TransformerEncoderLayer(256, 4, 1024, 0, "gelu", batch_first=True) for _ in "ab"]
    return classifier((8, 128, 256), *layers)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    build.__name__: build for build in (tcn, mlp, cnn, lstm, gru, transformer)
}
