"""These tests need a GPU, or the mock of one that mock/run gives."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import mock_log
import pytest
from project import QUICK_START

import samebits
import torch

HERE = Path(__file__).parent
FOLDERS = [
    str(HERE.parent / "python" / name) for name in ("support", "ops", "distributed", "programs")
]
FOLDERS.append(str(HERE.parents[1] / "bench"))
sys.path += FOLDERS
os.environ.setdefault("MOCK_DEVICES", "2")


@pytest.fixture(autouse=True)
def mock_file(tmp_path):
    """On the mock, a test that ends as `portable` must have launched no inexact kernel."""
    log = mock_log.Log(tmp_path / "mock.log")
    if mock_log.IS_MOCK:
        mock_log.runtime.mock_log_to(bytes(log.path))
    had_cudnn = torch.backends.cudnn.enabled
    samebits.enable(strict=True)
    yield log
    was_portable = samebits.status().verdict == "portable"
    samebits.disable()
    # `disable` gives back what a test switched on. PyTorch's op samples freeze the public flag.
    torch._C._set_cudnn_enabled(had_cudnn)
    torch.use_deterministic_algorithms(False)
    assert not was_portable or mock_log.inexact_kernels(log.take()) == []
    log.path.unlink()


@pytest.fixture
def gpu():
    """Not the first one, where there are several."""
    assert torch.cuda.is_available(), "run these tests on a GPU, or through tests/cuda/mock/run"
    return torch.device("cuda", torch.cuda.device_count() - 1)


@pytest.fixture
def log(mock_file, gpu):
    if not mock_log.IS_MOCK:
        pytest.skip("it reads the mock's log")
    torch.zeros(1, device=gpu)  # the first use of a GPU runs a self-test
    return mock_file


@pytest.fixture
def same_bits(gpu):
    """Checks that work(device) gives one fingerprint on the CPU and the GPU, from one seed."""

    def check(work):
        found = []
        for device in (torch.device("cpu"), gpu):
            torch.manual_seed(3)
            found.append(samebits.fingerprint(work(device)))
        assert found[0] == found[1]

    return check


@pytest.fixture
def skip_unless_fused_on_gpu(gpu):
    """Older PyTorch has fused Adagrad for the CPU alone."""

    def check(name):
        weight = torch.zeros(1, device=gpu)
        weight.grad = weight.clone()
        try:
            getattr(torch.optim, name)([weight], fused=True).step()
        except RuntimeError as error:
            if name != "Adagrad" or "supported devices" not in str(error):
                raise
            pytest.skip("this PyTorch's fused Adagrad is for the CPU alone")

    return check


@pytest.fixture
def python(tmp_path):
    """Runs Python in a process of its own. `source` is first saved as train.py."""

    def run(*arguments, source=None, **variables):
        samebits.disable()  # or the child would inherit it
        if source is not None:
            (tmp_path / "train.py").write_text(textwrap.dedent(source).lstrip("\n"))
        path = os.pathsep.join([os.getenv("PYTHONPATH", "."), *FOLDERS, QUICK_START])
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path, "PYTHONHASHSEED": "0"} | variables,
            capture_output=True,
            text=True,
        )

    return run
