"""joblib's tasks, the generators of Numba and OpenCV, and those that a dataset holds."""

import random

import albumentations
import cv2
import joblib
import numba
import numpy as np
import pytest
from draws import draw
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

import samebits
import torch


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_joblib_gives_the_same_results_for_any_number_of_jobs(project, backend):
    source = f"""
        import random, joblib, numpy as np
        def task(given):
            return given, random.random(), np.random.rand()
        def run(jobs):
            np.random.seed(1)
            tasks = (joblib.delayed(task)(np.random.rand()) for _ in range(12))
            return joblib.Parallel(jobs, backend="{backend}")(tasks), np.random.rand()
        results, after = run(1)
        print(len({{x for result in results for x in result}}), (results, after) == run(2))
    """
    assert project.run(source).stdout == "36 True\n"


def test_joblib_calls_differ_from_each_other(strict):
    calls = [joblib.Parallel()([joblib.delayed(draw)()]) for _ in range(2)]
    assert calls[0] != calls[1]


@numba.njit
def numba_draw():
    return np.random.rand() + random.random()


@numba.njit
def numba_seed(seed):
    np.random.seed(seed)
    random.seed(seed)


def opencv_draw():
    return cv2.randu(np.zeros(1), 0, 1).item()


class Drawing(Dataset):
    def __init__(self, source):
        self.source = source

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return self.source()


def epochs_of(dataset, workers, **options):
    loader = DataLoader(dataset, 2, num_workers=workers, **options)
    return [torch.cat(list(loader)).flatten().tolist() for _ in range(2)]


@pytest.mark.parametrize("name", ["numba", "opencv"])
def test_a_librarys_generator_follows_the_stream(name):
    source = {"numba": numba_draw, "opencv": opencv_draw}[name]

    def run(seed, workers):
        samebits.enable(seed, strict=True)
        first, second = epochs_of(Drawing(source), workers)
        return [*first, *second, source()]

    assert run(0, 0) == run(0, 2)
    assert len({*run(0, 0), *run(1, 0)}) == 26


@pytest.mark.parametrize("name", ["numba", "opencv"])
def test_one_that_the_script_seeds_keeps_its_sequence(name):
    seed, source = {
        "numba": (numba_seed, numba_draw),
        "opencv": (lambda value: cv2.setRNGSeed(value), opencv_draw),
    }[name]
    samebits.enable()  # compiled code that draws must be typed while samebits is on
    source()
    samebits.disable()
    seed(7)
    stock = [source() for _ in range(3)]
    samebits.enable(strict=True)
    seed(7)
    ours = [source()]
    torch.manual_seed(3)
    epochs_of(Drawing(source), 0)
    assert [*ours, source(), source()] == stock


class Holding(Dataset):
    def __init__(self):
        self.generators = {
            "a": [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)],
            "b": np.random.Generator(np.random.Philox(0)),
        }
        self.own = torch.Generator().manual_seed(0)

    def __len__(self):
        return 6

    def __getitem__(self, index):
        held = [*self.generators["a"], self.generators["b"]]
        return torch.tensor(
            [g.random() for g in held] + [torch.rand((), generator=self.own).item()]
        )


class Augmented(Dataset):
    def __init__(self):
        noise = albumentations.OneOf([albumentations.GaussNoise(p=1)], p=1)
        self.transform = albumentations.Compose([albumentations.RandomCrop(2, 2), noise])

    def __len__(self):
        return 6

    def __getitem__(self, index):
        image = np.linspace(0.4, 0.6, 64, dtype=np.float32).reshape(8, 8, 1)
        return self.transform(image=image)["image"].sum()


class Streaming(IterableDataset):
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __iter__(self):
        return (self.generator.random() for _ in range(6))


@pytest.mark.parametrize("make", [Holding, lambda: Subset(Augmented(), range(6)), Streaming])
def test_held_generators_give_the_same_batches_for_any_workers(make):
    def run(workers, **options):
        samebits.enable(strict=True)
        return epochs_of(make(), workers, **options)

    first, second = run(0)
    assert len({*first, *second}) == 2 * len(first)
    assert run(1, persistent_workers=True) == [first, second]
    assert make is Streaming or run(2) == [first, second]


def test_seeding_a_held_generator_again_repeats_its_epoch(strict):
    dataset = Streaming()
    loader = DataLoader(dataset)
    first = list(loader)
    assert list(loader) != first
    dataset.generator = np.random.default_rng(0)
    assert list(loader) == first
    assert dataset.generator.random() == np.random.default_rng(0).random()


def test_held_generators_resume(strict):
    loader = DataLoader(Holding(), 2)
    list(loader)
    batches = iter(loader)
    next(batches)
    state = samebits.state_dict()
    expected = samebits.fingerprint([*batches, *loader])
    del loader, batches
    loader = DataLoader(Holding(), 2)
    samebits.load_state_dict(state)
    assert samebits.fingerprint([*loader, *loader]) == expected
