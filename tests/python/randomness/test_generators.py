"""Global and unseeded generators, and the streams of threads and tasks."""

import copy
import gc
import itertools
import os
import pickle
import random
import secrets
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import Pool, ThreadPool
from random import gauss
from random import random as bound_early

import numpy as np
import pytest
import scipy.stats
import sklearn.utils
from draws import draw, seed_all
from golden import check_golden
from numpy.random import randn
from torch.utils.checkpoint import checkpoint

import samebits
import torch
from samebits._random import twisters


@pytest.fixture
def _visible_heap():
    """As in a user's process, where `enable` must find each holder of a global generator."""
    gc.unfreeze()


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def unseeded_draws():
    random.seed()
    np.random.seed()
    torch.seed()
    own = torch.Generator()
    own.seed()
    return [
        random.Random().random(),
        random.Random().random(),
        np.random.default_rng().random(),
        np.random.default_rng().random(),
        np.random.RandomState().rand(),
        np.random.Generator(np.random.Philox()).random(),
        torch.rand((), generator=own).item(),
        *draw(),
    ]


def test_unseeded_generators_repeat_with_streams_of_their_own():
    def run(start):
        start()
        seed_all(3)
        return unseeded_draws()

    assert run(samebits.disable) != run(samebits.disable)
    first, second = run(samebits.enable), run(samebits.enable)
    assert first == second
    assert len(set(first)) == len(first)


def test_the_main_thread_keeps_the_stock_sequences():
    def sequences():
        random.seed("text")
        np.random.seed([1, 2])
        return random.sample(range(99), 9), gauss(0, 1), randn(3).tolist(), np.random.ranf()

    stock = sequences()
    samebits.enable()
    assert sequences() == stock
    assert in_thread(sequences) == stock


@pytest.mark.parametrize(
    ("library", "name"), [(random, "seed"), (np.random, "seed"), (torch, "manual_seed")]
)
def test_derived_streams_follow_the_latest_seeding_call(library, name):
    def derived(fallback, own=None):
        samebits.enable(fallback)
        if own is not None:
            getattr(library, name)(own)
        return np.random.default_rng().random(), in_thread(draw)

    assert derived(0, own=1) == derived(5, own=1) == derived(1)
    assert not set(derived(0, own=1)) & set(derived(0, own=2))


def test_secrets_and_temporary_names_stay_unpredictable():
    def unpredictable():
        samebits.enable()
        name = next(tempfile._RandomNameSequence())
        return {
            secrets.token_hex(),
            os.urandom(9),
            uuid.uuid4(),
            name,
            random.SystemRandom().random(),
        }

    assert not unpredictable() & unpredictable()


@pytest.mark.parametrize(
    "sample",
    [
        draw,
        lambda: (bound_early(), random._inst.random()),
        lambda: gauss(0, 1),
        lambda: randn(),
        lambda: scipy.stats.norm.rvs(),
        lambda: sklearn.utils.shuffle(list(range(99))),
        lambda: torch.rand(2, generator=torch.default_generator).tolist(),
        lambda: torch.randperm(99).tolist(),
    ],
)
@pytest.mark.usefixtures("_visible_heap")
def test_a_thread_and_its_parent_do_not_disturb_each_other(sample, only_with_samebits):
    def run(thread_first):
        seed_all(1)
        sample()  # leaves a Gaussian in the cache
        if thread_first:
            return in_thread(sample), sample()
        own = sample()
        return in_thread(sample), own

    only_with_samebits(lambda: run(True) == run(False) and run(True)[0] != run(True)[1])


def test_seeding_and_state_calls_act_on_the_callers_stream(only_with_samebits):
    def rewinds():
        seed_all(7)
        states = random.getstate(), np.random.get_state(), torch.get_rng_state()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(8)
        first = draw()
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
        assert (draw(), torch.initial_seed()) == (first, 7)
        return first

    def holds():
        expected = rewinds(), draw()
        rewinds()
        assert in_thread(lambda: (rewinds(), draw(), draw()))[:2] == expected
        return draw() == expected[1]

    only_with_samebits(holds)


def test_checkpointing_in_a_thread_replays_its_own_masks(only_with_samebits):
    counts = itertools.count(1)

    def block(x):
        x = torch.nn.functional.dropout(x)
        in_thread(lambda: torch.manual_seed(next(counts)))  # another value during the replay
        return torch.nn.functional.dropout(x)

    def holds():
        x = torch.ones(99, requires_grad=True)
        y = checkpoint(block, x, use_reentrant=True)
        y.sum().backward()
        return x.grad.equal(y)

    only_with_samebits(lambda: in_thread(holds))


@pytest.mark.usefixtures("strict")
def test_the_stream_follows_a_backward_pass_onto_autograds_own_threads():
    class Nested(torch.autograd.Function):
        @staticmethod
        def forward(context, x, depth):
            context.depth = depth
            return x.clone()

        @staticmethod
        def backward(context, slope):
            if context.depth == 0:
                seen.append((threading.get_ident(), draw(), torch.initial_seed()))
            else:
                descend(context.depth - 1)
            return slope, None

    def descend(depth):
        with torch.enable_grad():
            Nested.apply(torch.ones((), requires_grad=True), depth).backward()

    def run():
        seed_all(7)
        descend(65)  # beyond 60 levels, autograd moves to another thread
        seed_all(7)
        return threading.get_ident(), draw()

    seen = []
    caller, expected = in_thread(run)
    assert seen[0][0] != caller
    assert seen[0][1:] == (expected, 7)


def test_a_thread_that_started_before_pytorch_was_imported_has_its_stream(project):
    source = """
        import threading
        imported = threading.Event()

        def work():
            imported.wait()
            print(torch.rand(()).item())

        thread = threading.Thread(target=work)
        thread.start()
        import torch
        before = torch.get_rng_state()
        imported.set()
        thread.join()
        assert torch.get_rng_state().equal(before)
    """
    printed = float(project.run(source).stdout)
    project.write("late.py", "import torch\n" + (project.folder / "train.py").read_text())
    assert float(project.samebits("run", "late.py").stdout) == printed


@pytest.mark.usefixtures("strict")
def test_a_librarys_threads_do_not_move_the_scripts():
    expected = in_thread(draw)
    samebits.enable()
    exec("t = Thread(); t.start(); t.join()", {"__name__": "logger", "Thread": threading.Thread})
    assert in_thread(draw) == expected


def slow_draw(index, *_):
    time.sleep(0.002 * (index % 3))
    return draw()


POOL_CALLS = {
    "submit": lambda pool: [f.result() for f in [pool.submit(slow_draw, i) for i in range(9)]],
    "executor map": lambda pool: list(pool.map(slow_draw, range(9), chunksize=pool._max_workers)),
    "apply": lambda pool: [r.get() for r in [pool.apply_async(slow_draw, [i]) for i in range(9)]],
    "map": lambda pool: pool.map(slow_draw, range(9)),
    "starmap": lambda pool: pool.starmap(slow_draw, [(i, i) for i in range(9)]),
    "imap": lambda pool: sorted(pool.imap_unordered(slow_draw, range(9))),
}


@pytest.mark.parametrize("call", POOL_CALLS)
def test_in_a_pool_the_stream_belongs_to_the_task(call, only_with_samebits):
    is_executor = call in ("submit", "executor map")
    kinds = (ThreadPoolExecutor, ProcessPoolExecutor) if is_executor else (ThreadPool, Pool)

    def run(kind, workers):
        seed_all(1)
        with kind(workers) as pool:
            return *POOL_CALLS[call](pool), draw()

    def holds():
        results = {run(kind, workers) for kind in kinds for workers in (1, 3)}
        return len(results) == 1 and len(set(results.pop())) == 10

    only_with_samebits(holds)


@pytest.mark.usefixtures("strict")
def test_copies_of_a_global_generator_are_plain_snapshots():
    for generator in (random._inst, np.random.mtrand._rand):
        for snapshot in (copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))):
            assert "samebits" not in type(snapshot).__module__
            assert snapshot.random() == copy.deepcopy(generator).random()


@pytest.mark.usefixtures("strict")
def test_derived_streams_give_golden_numbers():
    with ThreadPoolExecutor(1) as pool:
        numbers = [
            *in_thread(draw),
            *pool.submit(draw).result(),
            *next(samebits.prefetch(draw, "a")),
        ]
    numbers += unseeded_draws()
    check_golden(
        "derived streams", samebits.fingerprint(torch.tensor(numbers, dtype=torch.float64))
    )


@pytest.mark.parametrize(
    ("kind", "seed", "plain"),
    [
        (twisters.PythonTwister, twisters.seed_python, random.Random),
        (twisters.NumpyTwister, twisters.seed_numpy, np.random.RandomState),
    ],
)
def test_seeding_in_place_gives_the_numbers_of_the_public_interface(kind, seed, plain):
    def numbers(generator):
        normal = getattr(generator, "gauss", None) or generator.normal
        return [normal(0, 1), *(generator.random() for _ in range(999))]

    twister, slow = kind(), plain(0)
    numbers(twister.seeded(1))
    seed(slow, 2**62 + 5)
    assert numbers(twister.seeded(2**62 + 5)) == numbers(slow)


@pytest.mark.usefixtures("_visible_heap")
def test_disable_puts_back_everything():
    def everything():
        names = "random os numpy.random numpy.random.bit_generator tempfile torch torch._C"
        owners = [sys.modules[name] for name in (*names.split(), __name__, "numpy.random.mtrand")]
        owners += [random.Random, threading.Thread, ThreadPoolExecutor, ProcessPoolExecutor, Pool]
        owners += [
            sys.modules["subprocess"].Popen,
            sys.modules["multiprocessing"].process.BaseProcess,
        ]
        loaders = torch.utils.data.dataloader
        owners += [loaders.DataLoader, loaders._BaseDataLoaderIter, loaders._DatasetKind]
        owners += [torch.Generator, torch.library.Library, scipy.stats.norm]
        identities = [{name: id(value) for name, value in vars(o).items()} for o in owners]
        return identities, dict(os.environ), set(os.supports_fd), list(sys.meta_path)

    before = everything()
    samebits.enable()
    assert everything() != before
    samebits.disable()
    assert everything() == before
