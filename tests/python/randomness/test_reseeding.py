"""A seed that is used again, or undone, must not make fresh numbers repeat."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from draws import Noisy, draw
from torch.utils.data import DataLoader

import samebits
import torch

pytestmark = pytest.mark.usefixtures("strict")

SEEDERS = [random.seed, np.random.seed, torch.manual_seed]
FRESH = {
    "random.seed": lambda: random.seed() or random.random(),
    "np.random.seed": lambda: np.random.seed() or np.random.rand(),
    "torch.seed": lambda: (torch.seed(), torch.rand(()).item())[1],
    "Random": lambda: random.Random().random(),
    "default_rng": lambda: np.random.default_rng().random(),
    "Generator.seed": lambda: torch.Generator().seed(),
}


@contextlib.contextmanager
def restoring(read, write):
    state = read()
    yield
    write(state)


UNDONE = [
    (torch.manual_seed, torch.random.fork_rng),
    (random.seed, lambda: restoring(random.getstate, random.setstate)),
    (np.random.seed, lambda: restoring(np.random.get_state, np.random.set_state)),
]


def in_thread():
    results = []
    thread = threading.Thread(target=lambda: results.append(draw()))
    thread.start()
    thread.join()
    return results[0]


def in_task():
    with ThreadPoolExecutor(2) as pool:
        return pool.submit(draw).result()


@pytest.mark.parametrize("seed", SEEDERS)
def test_what_has_no_seed_is_new_in_every_epoch_and_the_same_in_every_run(seed):
    def run():
        samebits.enable(strict=True)
        return [(seed(42), fresh())[1] for fresh in FRESH.values() for _ in range(3)]

    first = run()
    assert len(set(first)) == len(first)
    assert run() == first


@pytest.mark.parametrize(("seed", "scope"), UNDONE)
def test_an_undone_seed_leaves_no_trace(seed, scope):
    def run(inside):
        samebits.enable(strict=True)
        numbers = []
        for _ in range(2):
            with scope():
                inside()
            numbers += [FRESH["default_rng"](), in_thread(), in_task()]
        return numbers

    numbers = run(lambda: seed(42))
    assert len(set(numbers)) == len(numbers)
    assert numbers == run(lambda: None)


def test_another_librarys_seed_outlasts_a_restored_state():
    def run(fallback):
        samebits.enable(fallback)
        with torch.random.fork_rng():
            np.random.seed(42)
        return in_thread()

    assert run(1) == run(2)


def test_threads_tasks_and_loaders_repeat_after_a_seed_that_stands():
    def epoch():
        torch.manual_seed(42)
        return in_thread(), in_task(), [b.tolist() for b in DataLoader(Noisy(4), shuffle=True)]

    assert epoch() == epoch()


def test_tasks_that_seed_alike_and_then_leave_the_seed_go_their_own_ways():
    def task(_):
        np.random.seed(42)
        return FRESH["np.random.seed"]()

    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(task, range(4)))) == 4


def test_a_saved_state_knows_how_often_a_seed_was_used():
    def epoch():
        torch.manual_seed(42)
        return FRESH["torch.seed"]()

    epoch()
    state, expected = samebits.state_dict(), [epoch(), epoch()]
    samebits.enable()
    samebits.load_state_dict(state)
    assert [epoch(), epoch()] == expected
