"""What a GPU's user sees besides the bits: errors, levels, fallbacks and the tools."""

import dataclasses
import importlib
import json
import math
import os
import re
import signal

import mock_log
import pytest
import tensor_cores
import torch.nn.functional as F
from mock_log import IS_MOCK

import samebits
import torch
from torch import nn

only_on_the_mock = pytest.mark.skipif(not IS_MOCK, reason="it needs the mock")


def test_bad_indices_and_values_fail_an_assertion_on_the_device(python):
    source = """
        import multiprocessing, torch, samebits, torch.nn.functional as F

        def fail(call):
            samebits.enable()
            x, bad = torch.zeros(3, 3, device="cuda"), torch.tensor([0, 1, 3], device="cuda")
            pool = torch.ops.aten.max_pool2d_with_indices_backward
            eval(call).cpu()

        for call in [
            "x.index_add(0, bad, x)",
            "x.index_add(0, -bad, x)",
            "x.index_put((bad,), x, accumulate=True)",
            "F.nll_loss(x, bad)",
            "F.binary_cross_entropy(x + 2, x)",
            "pool(x[None, :1], x[None], [3, 1], [1, 1], 0, 1, False, bad.view(1, 1, 3))",
        ]:
            child = multiprocessing.get_context("fork").Process(target=fail, args=(call,))
            child.start()
            child.join()
            print("status", child.exitcode, flush=True)
    """
    done = python("train.py", source=source)
    said = done.stdout + done.stderr
    assert said.count(f"status {-signal.SIGABRT if IS_MOCK else 1}\n") == 6, said
    assert said.count("index out of bounds") >= 4
    assert "between 0 and 1" in said and "outside its window" in said


def test_tensors_on_two_devices_are_an_error(gpu):
    x = torch.ones(3, 3, device=gpu)
    with pytest.raises(RuntimeError, match="same device"):
        x + x.cpu()
    with pytest.raises(RuntimeError, match="same device"):
        x @ x.cpu()


@pytest.fixture
def cudnn(monkeypatch):
    """On, as it is by default outside the mock."""
    monkeypatch.setattr(torch.backends.cudnn, "enabled", True)


def test_the_machine_level_leaves_products_to_the_vendor_but_not_dilation(gpu, cudnn):
    samebits.enable(level="machine", strict=True)
    x = torch.randn(2, 4, 30, device=gpu, requires_grad=True)
    weight = torch.randn(4, 4, 3, device=gpu)
    F.adaptive_max_pool1d(F.conv1d(x, weight, dilation=2), 3).sum().backward()
    assert samebits.status().verdict == "portable"
    assert torch.backends.cudnn.enabled
    assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"
    x[0] @ x[1].mT
    assert [finding.op for finding in samebits.status().findings] == ["aten::mm"]
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_the_machine_level_keeps_an_rnns_dropout_in_the_stream(gpu, dropout):
    samebits.enable(level="machine", strict=True)
    layers = torch.nn.RNN(3, 3, 2, dropout=dropout).to(gpu)
    with torch.autograd.profiler.profile() as profile:
        layers(torch.ones(2, 3, device=gpu))
    ours = "aten::split_with_sizes" in {event.name for event in profile.function_events}
    assert ours == (dropout > 0)


def test_the_machine_level_keeps_grid_sampling_off_cudnn(gpu, cudnn, same_bits):
    samebits.enable(level="machine", strict=True)

    def work(device):
        x, grid = (torch.rand(1, 3, 4, 2, device=device, requires_grad=True) for _ in "xg")
        return torch.autograd.grad(F.grid_sample(x, grid, align_corners=True).sum(), (x, grid))

    same_bits(work)
    assert samebits.status().verdict == "portable"


def test_the_machine_level_takes_pytorchs_own_overrides_for_pytorchs(gpu, request):
    registry = pytest.importorskip("torch._native.registry")
    samebits.enable(level="machine", strict=True)
    if IS_MOCK:
        # The route is PyTorch's, but its kernel is Triton's, which needs a real driver.
        route = "aten", "bmm", "CUDA"
        (stock,) = registry._graphs[route]
        node = dataclasses.replace(stock, impl_fn=torch.mul, try_initialize_runtime=None)
        registry._register_overrides_from_graph(*route, [node])
        request.addfinalizer(lambda: registry._register_overrides_from_graph(*route, [stock]))
    with torch.autograd.profiler.profile() as profile:
        torch.ones(2, 3, 1, device=gpu).bmm(torch.ones(2, 1, 4, device=gpu))
    assert any(event.name.startswith("_native::bmm") for event in profile.function_events)
    assert samebits.status().verdict == "machine"


@only_on_the_mock
def test_data_parallel_adds_in_the_order_of_the_gpus_and_is_not_portable(gpu):
    parts = [torch.randn(50, device=f"cuda:{index}") for index in (0, 1)]
    total = nn.parallel.comm.reduce_add([*parts, parts[1] * 3], 0)
    assert total.cpu().equal(parts[0].cpu() + parts[1].cpu() + (parts[1] * 3).cpu())

    model, x = nn.Linear(4, 4).to("cuda:0"), torch.randn(6, 4, device="cuda:0")
    nn.DataParallel(model, [0])(x)
    assert samebits.status().verdict == "portable"
    with pytest.raises(RuntimeError, match="splits each batch among this machine's GPUs"):
        nn.DataParallel(model, [0, 1])(x)
    with pytest.raises(RuntimeError, match="is a collective whose order is not fixed"):
        torch.cuda.nccl.all_reduce(parts)


def test_disabling_gives_pytorchs_settings_back(gpu, cudnn):
    torch.ones(2, device=gpu).exp()
    assert not torch.backends.cudnn.enabled and not torch._C._is_multithreading_enabled()
    samebits.disable()
    assert torch.backends.cudnn.enabled and torch._C._is_multithreading_enabled()


@only_on_the_mock
def test_the_first_use_of_a_gpu(python):
    source = """
        import ctypes, os, torch, samebits, torch.nn.functional as F
        os.environ.pop("CUBLAS_WORKSPACE_CONFIG", None)
        torch.cuda.init()
        samebits.enable(level="machine")
        samebits.enable()
        half = torch.ones(2, 2, device="cuda:0").half()
        half @ half @ half

        old = torch.ones(1, 1, 9, device="cuda:2")
        print((old.exp() + old).sum().item(), samebits.status().verdict)

        torch.backends.cudnn.enabled = True
        library = torch.library.Library("aten", "IMPL")
        def convolution(x, *_):
            print("cuDNN", torch.backends.cudnn.enabled)
            return x.clone()
        library.impl("convolution", convolution, "CUDA")
        F.conv1d(old, old[..., :2], dilation=2)
        F.conv1d(old, old[..., :2])

        ctypes.CDLL(None).mock_lose_launches(1)
        torch.ones(2, device="cuda:1")
    """
    done = python("train.py", source=source, MOCK_CC="86,86,61", MOCK_DEVICES="3")
    assert done.stdout.split()[1:] == ["machine", "cuDNN", "False", "cuDNN", "True"], done.stderr
    assert float(done.stdout.split()[0]) == pytest.approx(9 * (torch.e + 1))
    assert "CUDA had already started" in done.stderr
    assert done.stderr.count("use --level machine") == 1
    assert done.stderr.count("at best machine: cuda:2") == 1
    assert "its compute capability is 6.1, and samebits needs 7.5 or newer" in done.stderr
    assert "on cuda:1, the self-test's results differ from the CPU's" in done.stderr


def test_the_check_of_pytorchs_kernels_finds_inexact_ones(gpu, log):
    x = torch.ones(3, 3, device=gpu)
    with samebits.disabled():
        for inexact in (x.exp, x.sum, x.half, lambda: x @ x, lambda: x + x, lambda: x > 0):
            assert mock_log.inexact_kernels(log.of(inexact))
        assert mock_log.inexact_kernels(log.of(lambda: torch.cat([x.T.contiguous(), x]))) == []


@only_on_the_mock
def test_the_benchmarks_run(gpu, capsys, monkeypatch):
    samebits.disable()
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setattr("sys.argv", ["gpu.py", "--small", "mlp"])
    importlib.import_module("gpu").main()
    monkeypatch.setattr("sys.argv", ["tensor_cores.py", "--small"])
    tensor_cores.main()
    said = capsys.readouterr().out
    assert "layer norm:" in said and "under autocast" in said
    # The CPU's adders stand in for the tensor cores, and must be exact too.
    assert "only exact sums" in said and re.search(
        r"normal: 0 of 1088 .*, [1-9]\d* with plain", said
    )


@pytest.mark.parametrize("name", tensor_cores.OPERANDS)
def test_the_probes_rounding_keeps_every_partial_sum_below_2_to_the_24(name):
    x = tensor_cores.OPERANDS[name](20).bfloat16()
    for plain, row in zip(x.tolist(), tensor_cores.rounded(x).tolist(), strict=True):
        unit = 2.0 ** math.ceil(math.log2(math.hypot(*plain) / 4080))
        assert row == [round(value / unit) * unit for value in plain]
        assert sum((value / unit) ** 2 for value in row) < 2**24


TRAINING = """
    import os, torch, without_dynamo
    from torch import nn
    device = os.environ["DEVICE"]
    model = nn.Sequential(nn.Linear(5, 9), nn.Dropout(), nn.Linear(9, 3)).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(3):
        x = torch.randn(4, 5).to(device) * (1 + step * float(os.environ["DRIFT"]))
        loss = nn.functional.cross_entropy(model(x), torch.arange(4, device=device) % 3)
        logged = loss.detach().to("cpu", non_blocking=True, copy=True)
        loss.backward()
        optimizer.step()
"""


def test_the_recordings_of_a_cpu_and_a_gpu_agree(gpu, python):
    for name, device, drift in (("cpu", "cpu", "0"), ("gpu", gpu, "0"), ("drifting", gpu, "1e-6")):
        run = "-m", "samebits", "run", "--record", name, "train.py"
        done = python(*run, source=TRAINING, DEVICE=str(device), DRIFT=drift)
        assert done.returncode == 0, done.stderr
    same, different = (python("-m", "samebits", "diff", "cpu", x) for x in ("gpu", "drifting"))
    assert same.returncode == 0, same.stdout
    assert different.returncode == 1 and "train.py:7" in different.stdout, different.stdout


@only_on_the_mock
def test_the_profile_times_the_devices_work(python):
    source = """
        import torch, without_dynamo
        x = torch.ones(9, 9, device="cuda", requires_grad=True)
        optimizer = torch.optim.SGD([x])
        for _ in range(3):
            x.tanh().tanh().tanh()
            optimizer.step()
    """
    done = python("-m", "samebits", "profile", "--json", "train.py", source=source)
    assert done.returncode == 0, done.stderr
    # By the mock's clock, each kernel takes a millisecond.
    assert [mode["op"]["aten::tanh"] for mode in json.loads(done.stdout).values()] == [3] * 3
