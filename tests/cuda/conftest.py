"""These tests run on the emulated GPU, or on a real one with SAMEBITS_TEST_DEVICE=cuda."""

import gc
import os
import sys
from pathlib import Path

import pytest

import samebits
import torch

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "tests/python"), str(ROOT / "bench")]
IS_REAL = os.environ.get("SAMEBITS_TEST_DEVICE") == "cuda"
if not IS_REAL:
    import emulated_gpu


def pytest_collection_finish():
    # Each `enable` searches the heap, and the libraries that tests import make it huge.
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _strict():
    samebits.enable(strict=True)
    yield
    samebits.disable()
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def gpu():
    """Not the first one, where there are several."""
    return torch.device(f"cuda:{torch.cuda.device_count() - 1}" if IS_REAL else "emulated:1")


@pytest.fixture
def is_real():
    return IS_REAL


@pytest.fixture
def emulator():
    if IS_REAL:
        pytest.skip("it looks inside the emulator")
    return emulated_gpu.control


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
