"""Samples that depend on the worker that fetched them."""

import pytest
from hazard_programs import assert_reported, assert_silent, assert_warned

LOADER = """
rng = np.random.default_rng(0)
def initialise(worker):
    {initialise}
class Samples(Dataset):
    offset = 0.0
    def __init__(self):
        self.calls = 0
    def __len__(self):
        return 4
    def __getitem__(self, i):
        {fetch}
        return data[i]
loader = DataLoader(Samples(), num_workers=1, worker_init_fn=initialise, {options})
for epoch in range({epochs}):
    for batch in loader:{mark}
        {loop}
"""
LAZY_SAMPLER = """
class Picks:
    rng = None
    def __iter__(self):
        return (self.rng.randrange(4) for _ in range(9))
picks = Picks()
picks.rng = random.Random(0)
"""


def program(fetch="pass", initialise="pass", options="", loop="pass", epochs=1):
    mark = "" if "# here" in fetch else "  # here"
    return LOADER.format(**locals())


@pytest.mark.parametrize(
    "body",
    [
        program("return data[i] + rng.normal()  # here"),
        program("return own.random()  # here", "global own; own = random.Random(worker)"),
        program("return data[i] + get_worker_info().seed % 7  # here"),
    ],
)
def test_lowers_the_verdict_to_machine(tmp_path, body):
    assert_reported(tmp_path, body, "depend on num_workers", verdict="machine")


@pytest.mark.parametrize(
    "body",
    [
        program("return data[get_worker_info().id]  # here"),
        program(initialise="get_worker_info().dataset.offset = np.random.rand()"),
        program("self.calls += 1"),
        LAZY_SAMPLER + program(options="sampler=picks", loop="break", epochs=2),
    ],
)
def test_suspicion_is_only_a_warning(tmp_path, body):
    assert_warned(tmp_path, body)


@pytest.mark.parametrize(
    "body",
    [
        program("return np.random.default_rng(i).normal() + random.Random().random()"),
        program("return np.random.rand()", "np.random.seed(get_worker_info().seed % 2**32)"),
        program("time.sleep(rng.random() / 1000); logging.debug(get_worker_info().id)"),
        program(initialise="get_worker_info().dataset.file = open(os.devnull)"),
        LAZY_SAMPLER + program(options="sampler=picks", epochs=2),
    ],
)
def test_innocent_program_is_left_alone(tmp_path, body):
    assert_silent(tmp_path, body)
