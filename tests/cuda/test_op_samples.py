"""PyTorch's own op and module samples. Whatever is portable on the CPU has the same bits on a GPU,
launches only exact kernels of PyTorch's, and makes the host wait only if stock PyTorch's does."""

import contextlib
import re
import warnings

import mock_log
import pytest
from torch.utils._pytree import tree_leaves, tree_map

import samebits
import torch
from samebits._torch import _native

# PyTorch wants some of their arguments on the CPU.
KEEPS_INTEGERS = ("tensor_split",)
# The waits that docs/gpu.md lists.
WAITS = re.compile(r"(nan)?quantile|(max|min) reduction_no_dim, second derivative")
# A larger tensor would take the emulation seconds.
LARGEST_ON_THE_MOCK = 100_000


def moved(value, device, name):
    if isinstance(value, str | torch.device) and str(value) == "cpu":
        return device
    if not isinstance(value, torch.Tensor):
        return value
    if name.startswith(KEEPS_INTEGERS) and not value.is_floating_point():
        return value
    if value.layout != torch.strided or value.is_conj():
        return value.detach().to(device, copy=True).requires_grad_(value.requires_grad)
    whole = value.new_empty(0).set_(value.untyped_storage()).to(device, copy=True)
    twin = whole.new_empty(0).set_(
        whole.untyped_storage(), value.storage_offset(), value.shape, value.stride()
    )
    return twin.requires_grad_(value.requires_grad)


class Call:
    def __init__(self, name, function, sample, log):
        self.name, self.function, self.sample, self.log = name, function, sample, log

    def on(self, device):
        """The results, forward and backward, and the mock's lines for them."""
        from opinfo_sweep import differentiate

        arguments = self.sample.input, list(self.sample.args), self.sample.kwargs
        arguments = tree_map(lambda value: moved(value, device, self.name), arguments)
        torch.manual_seed(1)
        self.log.take()
        return differentiate(self.function, *arguments), self.log.take()

    def stock_refuses(self, gpu):
        with samebits.disabled():
            try:
                self.on(gpu)
            except Exception:
                return True
        return False

    def stock_waits(self, gpu):
        with samebits.disabled():
            try:
                return mock_log.waits(self.on(gpu)[1]) > 0
            except Exception:
                return True  # it needs a library that the mock lacks

    def problem_on(self, gpu):
        """None if the CPU's call is not portable, or stock PyTorch has no such call on a GPU."""
        _native.enable(1, "portable", True)
        try:
            expected = samebits.fingerprint(self.on(torch.device("cpu"))[0])
        except Exception:
            return None
        try:
            results, lines = self.on(gpu)
            actual = samebits.fingerprint(results)
        except Exception as error:
            _native.enable(1, "portable", False)
            is_ours = "samebits: " in str(error) or "mock GPU" in str(error)
            return f"{error!r:.200}" if is_ours or not self.stock_refuses(gpu) else None
        if actual != expected:
            return "other bits"
        _native.enable(1, "portable", False)
        if mock_log.waits(lines) and not WAITS.match(self.name) and not self.stock_waits(gpu):
            return "it waits"
        return "; ".join(mock_log.inexact_kernels(lines))


def is_large(sample):
    tensors = [x for x in tree_leaves((sample.input, sample.args)) if isinstance(x, torch.Tensor)]
    return any(x.numel() > LARGEST_ON_THE_MOCK for x in tensors)


def slow(*arguments, id):
    return pytest.param(*arguments, id=id, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("kind", "dtype", "most", "at_least"),
    [
        pytest.param("ops", torch.float32, 1, 1000, id="ops"),
        pytest.param("modules", torch.float32, 1, 100, id="modules"),
        slow("ops", torch.float32, 4, 2000, id="float32"),
        slow("ops", torch.float64, 4, 2000, id="float64"),
        slow("ops", torch.bfloat16, 4, 1700, id="bfloat16"),
        slow("ops", torch.float16, 4, 1700, id="float16"),
        slow("ops", torch.int64, 4, 1200, id="int64"),
        slow("transforms", torch.float32, 2, 2300, id="transforms"),
        slow("ops", torch.float32, 40, 6000, id="all_ops"),
        slow("modules", torch.float32, 40, 600, id="all_modules"),
    ],
)
def test_portable_calls(kind, dtype, most, at_least, gpu, mock_file, monkeypatch):
    pytest.importorskip("expecttest")
    warnings.simplefilter("ignore")
    _native.enable(0, "portable", False)  # the import asks oneDNN what the CPU has
    from opinfo_entries import ENTRIES

    # It would hide their draws.
    monkeypatch.setattr(torch.testing._utils, "freeze_rng_state", contextlib.nullcontext)
    found = []
    for entry, calls_of in ENTRIES[kind](dtype):
        _native.enable(0, "portable", False)
        for form, function, sample in list(calls_of(most)):
            if form != "error" and not (mock_log.IS_MOCK and is_large(sample)):
                call = Call(f"{entry}, {form}", function, sample, mock_file)
                found.append((call.name, call.problem_on(gpu)))
    assert [f"{name}: {problem}" for name, problem in dict.fromkeys(found) if problem] == []
    passed = sum(problem == "" for _, problem in found)
    print(f"{kind} in {dtype}: {passed} calls have the CPU's bits")
    assert passed >= at_least
