"""For scripts in which the optimizer is not under test. SGD and Adam import Dynamo, only to keep
themselves out of a compiled graph, and that takes longer than importing the rest of PyTorch."""

from torch.optim import SGD, Adam, Optimizer

import torch

for name in ("add_param_group", "zero_grad"):
    setattr(Optimizer, name, getattr(Optimizer, name).__wrapped__)
for kind in (SGD, Adam):
    kind.step = torch.no_grad()(kind.step.__wrapped__)
