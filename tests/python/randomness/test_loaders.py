"""A sample's randomness depends on the seed, the epoch and its position, and on nothing else."""

import itertools
import threading

import numpy as np
import pytest
import scipy.stats
from draws import LazySampler, Noisy, NoisyBatches, NoisyStream, draw, noisy_collate, seed_all
from golden import check_golden
from torch.utils.data import DataLoader, Subset

import samebits
import torch

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

WORKERS = [
    {"num_workers": 0},
    {"num_workers": 1, "persistent_workers": True},
    {"num_workers": 2, "prefetch_factor": 1},
    {"num_workers": 3, "prefetch_factor": 4, "persistent_workers": True},
]
LOADERS = {
    "shuffled": lambda **w: DataLoader(Noisy(), 5, True, collate_fn=noisy_collate, **w),
    "unbatched": lambda **w: DataLoader(Noisy(), None, True, **w),
    "subset": lambda **w: DataLoader(Subset(Noisy(), range(9)), 2, **w),
    "whole batches": lambda **w: DataLoader(Subset(NoisyBatches(), range(9)), 2, **w),
    "lazy sampler": lambda **w: DataLoader(Noisy(), 2, sampler=LazySampler(), **w),
    "own generator": lambda **w: DataLoader(Noisy(), 3, True, generator=torch.Generator(), **w),
}


def history(make, **workers):
    """Three epochs, the second cut short, with the training loop's own draws in between."""
    seed_all(1)
    loader, seen = make(**workers), []
    for limit in (None, 1, None):
        batches = iter(loader)
        seen.append(draw())
        seen += [(batch.tolist(), draw()) for batch in itertools.islice(batches, limit)]
    return seen


@pytest.mark.parametrize("name", LOADERS)
def test_batches_and_the_loops_numbers_do_not_depend_on_the_workers(name, only_with_samebits):
    def holds():
        first, *others = (history(LOADERS[name], **workers) for workers in WORKERS)
        return all(other == first for other in others)

    only_with_samebits(holds)


@pytest.mark.usefixtures("strict")
def test_nor_on_the_start_method():
    options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"}
    assert history(LOADERS["shuffled"], **options) == history(LOADERS["shuffled"])


def test_an_iterable_dataset_is_the_same_with_one_worker_and_none(only_with_samebits):
    def make(**workers):
        return DataLoader(NoisyStream(), 5, **workers)

    only_with_samebits(lambda: history(make, **WORKERS[0]) == history(make, **WORKERS[1]))


@pytest.mark.usefixtures("strict")
def test_samples_give_golden_numbers_whatever_the_batch_size():
    for size in (1, 5):
        torch.manual_seed(1)
        samples = torch.cat(list(DataLoader(Subset(Noisy(), range(12)), size, shuffle=True)))
        check_golden("loader samples", samebits.fingerprint(samples))


def test_an_epoch_draws_from_pytorchs_generator_as_it_does_today():
    def epoch():
        torch.manual_seed(1)
        order = torch.cat(list(DataLoader(range(99), 9, shuffle=True))).tolist()
        return order, torch.get_rng_state().tolist()

    stock = epoch()
    samebits.enable(strict=True)
    assert epoch() == stock


def test_restoring_pytorchs_generator_repeats_an_epoch(only_with_samebits):
    def holds():
        loader = DataLoader(Noisy(), 12, shuffle=True)
        state = torch.get_rng_state()
        (first,), (second,) = loader, loader
        torch.set_rng_state(state)
        return next(iter(loader)).equal(first) and (first[:, 1:] != second[:, 1:]).all()

    only_with_samebits(holds)


@pytest.mark.usefixtures("strict")
def test_streams_are_distinct_and_uncorrelated(monkeypatch):
    count = 1500

    def samples(rank, epochs):
        monkeypatch.setenv("RANK", str(rank))
        torch.manual_seed(1)
        loader = DataLoader(Noisy(count), count)
        return [next(iter(loader))[:, 1:5].numpy() for _ in range(epochs)]

    by_thread = []
    for _ in range(count):
        thread = threading.Thread(target=lambda: by_thread.append(draw()))
        thread.start()
        thread.join()
    tables = [*samples(0, 2), *samples(1, 2), np.array(by_thread)]
    tables.append(np.array(list(samebits.prefetch(draw, range(count)))))
    # Columns are (source, library). Shifted copies compare each stream with its neighbours.
    table = np.hstack(tables)
    doubles = table[:, np.arange(table.shape[1]) % 4 < 2]
    assert np.unique(doubles).size == doubles.size
    assert min(scipy.stats.kstest(column, "uniform").pvalue for column in table.T) > 1e-4
    columns = np.hstack([np.roll(table, shift, 0) for shift in (0, 1, 2)]).T
    assert np.abs(np.corrcoef(columns) - np.eye(len(columns))).max() < 4.8 / count**0.5


class OwnGenerator(Noisy):
    def __init__(self, used):
        super().__init__()
        self.used = used
        generator = np.random.default_rng(0)
        self.draw = lambda: generator.random()  # out of reach, in a closure

    def __getitem__(self, index):
        return self.draw() if self.used else index


class OwnIterator(DataLoader):
    def _get_iterator(self):
        return type("Own", (torch.utils.data.dataloader._MultiProcessingDataLoaderIter,), {})(self)


@pytest.mark.parametrize(
    ("make", "verdict", "advice"),
    [
        (lambda: DataLoader(NoisyStream(), num_workers=2), "machine", "use one worker"),
        (lambda: DataLoader(Noisy(), num_workers=2, in_order=False), "unverified", "in_order=True"),
        (lambda: DataLoader(OwnGenerator(True), num_workers=1), "machine", "inside __getitem__"),
        (lambda: OwnIterator(Noisy(), num_workers=1), "machine", "iterator of its own"),
    ],
)
def test_what_must_depend_on_the_workers_lowers_the_verdict(make, verdict, advice):
    samebits.enable(strict=True)
    list(DataLoader(OwnGenerator(False), num_workers=2))
    with pytest.raises(RuntimeError, match=advice):
        list(make())
    assert samebits.status().verdict == "portable"
    samebits.enable()
    list(make())
    assert samebits.status().verdict == verdict
    assert advice in samebits.status().findings[0].reason


def test_a_loop_survives_disable():
    samebits.enable()
    batches = iter(DataLoader(range(4), 2))
    samebits.disable()
    assert [batch.tolist() for batch in batches] == [[0, 1], [2, 3]]
