"""Each entry builds one repeatable step of work. Published architectures get random weights."""

from collections.abc import Callable
from functools import partial

from workloads import WORKLOADS, full

import torch
from torch import Tensor, nn

Step = Callable[[], object]


def descent(model: nn.Module, loss: Callable[[], Tensor]) -> Step:
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def training(model: nn.Module, inputs: Tensor, labels: Tensor) -> Step:
    return descent(model, lambda: nn.functional.cross_entropy(model(inputs), labels))


def workload(name: str, compiled: bool = False) -> Step:
    model, inputs, labels = WORKLOADS[name](full)
    if compiled:
        model.compile()
    return training(model, inputs, labels)


def tiny() -> Step:
    """So small that dispatch dominates."""
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4))
    return training(model, torch.randn(4, 8), torch.randint(4, (4,)))


def vision(name: str) -> Step:
    import torchvision

    model = torchvision.models.get_model(name)
    return training(model, torch.randn(8, 3, 224, 224), torch.randint(1000, (8,)))


def distilbert() -> Step:
    import transformers

    model = transformers.DistilBertForSequenceClassification(transformers.DistilBertConfig())
    tokens, labels = torch.randint(30000, (8, 128)), torch.randint(2, (8,))
    return descent(model.train(), lambda: model(tokens, labels=labels).loss)


def distilgpt2_decoding() -> Step:
    """Sixteen tokens, one at a time, after a prompt of 64."""
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6)).eval()
    model.requires_grad_(False)
    prompt = torch.randint(50000, (1, 64))
    cache = model(prompt).past_key_values

    def step() -> None:
        token = prompt[:, -1:]
        for _ in range(16):
            token = model(token, past_key_values=cache).logits.argmax(-1)
        cache.crop(-16)

    return step


STEPS: dict[str, Callable[[], Step]] = {name: partial(workload, name) for name in WORKLOADS} | {
    "resnet18": partial(vision, "resnet18"),
    "mobilenet_v2": partial(vision, "mobilenet_v2"),
    "distilbert": distilbert,
    "distilgpt2_decoding": distilgpt2_decoding,
    "tiny": tiny,
}
