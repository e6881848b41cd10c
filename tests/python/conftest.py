import pytest
from project import Project

import samebits
import torch


def pytest_itemcollected(item):
    if "check_golden" in item.function.__code__.co_names:
        item.add_marker(pytest.mark.golden)


@pytest.fixture(autouse=True)
def _leave_stock_pytorch():
    threads = torch.get_num_threads()
    yield
    samebits.disable()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def strict():
    samebits.enable(strict=True)


@pytest.fixture
def numerics_2():
    samebits.enable(strict=True, numerics=2)


@pytest.fixture
def lenient():
    samebits.enable()


@pytest.fixture
def only_with_samebits():
    """Checks that a property fails on stock PyTorch, and then that it holds on samebits."""

    def check(holds):
        assert not holds()
        samebits.enable(strict=True)
        assert holds()

    return check


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
