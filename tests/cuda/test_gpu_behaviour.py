"""What a GPU's user sees besides the bits: waits, errors, levels and fallbacks."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch.nn.functional as F
from workloads import WORKLOADS, small

import samebits
import torch

HERE = Path(__file__).parent


def run_alone(source, is_real=False, *arguments):
    samebits.disable()  # or the child would inherit it
    start = "import torch, samebits\n" + ("" if is_real else "import emulated_gpu\n")
    path = os.pathsep.join([str(HERE), str(HERE.parents[1] / "bench"), os.getenv("PYTHONPATH", "")])
    return subprocess.run(
        [sys.executable, "-c", start + textwrap.dedent(source), *arguments],
        env=os.environ | {"PYTHONPATH": path, "PYTHONHASHSEED": "0"},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_training_step_never_waits_for_the_gpu(name, gpu, is_real, request):
    model, inputs, labels = (x.to(gpu) for x in WORKLOADS[name](small))
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        F.cross_entropy(model(inputs), labels).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    if is_real:
        torch.cuda.set_sync_debug_mode("error")
        request.addfinalizer(lambda: torch.cuda.set_sync_debug_mode("default"))
        return step()
    waits = request.getfixturevalue("emulator").emulated_waits
    before = waits(gpu.index)
    step()
    assert waits(gpu.index) == before
    inputs.sum().cpu()
    assert waits(gpu.index) == before + 1


def test_a_list_of_tensors_takes_few_launches(gpu, emulator):
    tensors = [torch.ones(n, device=gpu) for n in range(2, 102)]
    factor = torch.full((), 3.0, device=gpu)
    before = emulator.emulated_launches(gpu.index)
    torch._foreach_mul_(tensors, factor)
    roots = torch._foreach_sqrt(tensors)
    assert emulator.emulated_launches(gpu.index) - before == 8
    assert torch.cat(roots).cpu().equal(torch.full((5150,), 3.0).sqrt())


def test_a_bad_index_fails_an_assertion_on_the_device(gpu, is_real):
    source = f"""
        samebits.enable()
        x = torch.zeros(3, device="{gpu}")
        x.index_add(0, torch.tensor([3], device=x.device), x[:1]).cpu()
    """
    done = run_alone(source, is_real)
    assert done.returncode == (1 if is_real else -signal.SIGABRT)
    assert "index out of bounds" in done.stdout + done.stderr


def test_tensors_on_two_devices_are_an_error(gpu):
    x = torch.ones(3, 3, device=gpu)
    with pytest.raises(RuntimeError, match="same device"):
        x + x.cpu()
    # The emulated GPU's stock kernels take anything, so there it is strict mode that refuses.
    with pytest.raises(RuntimeError, match=r"same device|strict mode"):
        x @ x.cpu()


def test_the_machine_level_leaves_products_to_the_vendor_but_not_dilation(gpu):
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


def test_disabling_gives_pytorchs_settings_back(gpu):
    torch.ones(2, device=gpu).exp()
    assert not torch.backends.cudnn.enabled and not torch._C._is_multithreading_enabled()
    samebits.disable()
    assert torch.backends.cudnn.enabled and torch._C._is_multithreading_enabled()


@pytest.mark.usefixtures("emulator")
def test_the_first_use_of_a_gpu():
    done = run_alone("""
        import os, torch.nn.functional as F
        del os.environ["CUBLAS_WORKSPACE_CONFIG"]
        samebits.enable(level="machine")
        samebits.enable()
        half = torch.ones(2, 2, device="emulated:0").half()
        half @ half @ half

        emulated_gpu.control.emulate_capability(2, 61)
        old = torch.ones(1, 1, 9, device="emulated:2")
        print((old.exp() + old).sum().item(), samebits.status().verdict)

        torch.backends.cudnn.enabled = True
        library = torch.library.Library("aten", "IMPL")
        def convolution(x, *_):
            print("cuDNN", torch.backends.cudnn.enabled)
            return x.clone()
        library.impl("convolution", convolution, "PrivateUse1")
        F.conv1d(old, old[..., :2], dilation=2)
        F.conv1d(old, old[..., :2])

        emulated_gpu.control.emulate_fault(True)
        torch.ones(2, device="emulated:1")
    """)
    assert done.stdout.split()[1:] == ["machine", "cuDNN", "False", "cuDNN", "True"]
    assert float(done.stdout.split()[0]) == pytest.approx(9 * (torch.e + 1))
    assert "CUDA had already started" in done.stderr
    assert done.stderr.count("use --level machine") == 1
    assert done.stderr.count("at best machine: emulated:2") == 1
    assert "its compute capability is 6.1, and samebits needs 7.5 or newer" in done.stderr
    assert "on emulated:1, the self-test's results differ from the CPU's" in done.stderr


@pytest.mark.usefixtures("emulator")
def test_the_benchmark_runs():
    done = run_alone("import gpu; gpu.main()", False, "--device=emulated", "--small", "mlp")
    assert done.returncode == 0, done.stderr
    assert "layer norm:" in done.stdout and "under autocast" in done.stdout


def test_the_recordings_of_a_cpu_and_a_gpu_agree(gpu, is_real, tmp_path, request):
    start = ""
    if not is_real:
        # Importing torch starts samebits here, and the emulated device must be there by then.
        libraries = [
            Path(torch.__file__).parent / "lib/libtorch.so",
            Path(samebits.__file__).parent / "lib/libsamebits.so",
            request.getfixturevalue("emulator")._name,
        ]
        start = f"import ctypes; [ctypes.CDLL(path) for path in {list(map(str, libraries))}]; "
        start += f"import sys; sys.path.append({str(HERE)!r}); import emulated_gpu"
    source = f"""
        {start}
        import os, torch
        from torch import nn
        device = os.environ["DEVICE"]
        model = nn.Sequential(nn.Linear(5, 9), nn.Dropout(), nn.Linear(9, 3)).to(device)
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(3):
            x = torch.randn(4, 5).to(device) * (1 + step * float(os.environ["DRIFT"]))
            nn.functional.cross_entropy(model(x), torch.arange(4, device=device) % 3).backward()
            optimizer.step()
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(source))
    samebits.disable()

    def call(*words, **variables):
        command = [sys.executable, "-m", "samebits", *words]
        environment = os.environ | variables
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    for name, device, drift in (("cpu", "cpu", "0"), ("gpu", gpu, "0"), ("drifting", gpu, "1e-6")):
        done = call("run", "--record", name, "train.py", DEVICE=str(device), DRIFT=drift)
        assert done.returncode == 0, done.stderr
    same, different = call("diff", "cpu", "gpu"), call("diff", "cpu", "drifting")
    assert same.returncode == 0, same.stdout
    assert different.returncode == 1 and "train.py:9" in different.stdout, different.stdout
