"""samebits.state_dict and load_state_dict."""

import hashlib
import io
import json
import random
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from draws import LazySampler, Noisy, NoisyStream, draw
from golden import check_golden
from torch.utils.data import DataLoader, DistributedSampler

import samebits
import torch

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
SAMPLE = Path(__file__).with_name("state_version_1.json")

TRAIN = """
    import os, random, signal
    import numpy as np, torch, samebits
    from torch import nn

    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 30

        def __getitem__(self, i):
            return torch.randn(4) * random.gauss(1, 0.1) + np.random.randn() + i % 2, i % 2

    torch.manual_seed(3)
    model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 2))
    optimizer = torch.optim.Adam(model.parameters())
    workers = int(os.environ["WORKERS"])
    loader = torch.utils.data.DataLoader(
        Data(), 4, shuffle=True, num_workers=workers, persistent_workers=workers == 2
    )
    first_epoch = step = 0
    if os.path.exists("last.pt"):
        saved = torch.load("last.pt", weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        samebits.load_state_dict(saved["samebits"])
        first_epoch, step = saved["epoch"], saved["step"]

    for epoch in range(first_epoch, 4):
        for x, y in loader:
            gain = random.gauss(1, 0.1) + np.random.randn() / 9 + np.random.default_rng().random()
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x * gain), y).backward()
            optimizer.step()
            step += 1
            if step == int(os.environ["KILL_AT"]):
                os.killpg(0, signal.SIGKILL)
            if step % 2 == 0:
                saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                saved |= {"samebits": samebits.state_dict(), "epoch": epoch, "step": step}
                torch.save(saved, "last.pt")
    print(samebits.fingerprint(model))
"""


@pytest.mark.slow
def test_a_run_killed_at_random_steps_ends_with_the_same_bits(project):
    source = "    import os; os.setsid()" + TRAIN
    expected = project.run(source, "--strict", WORKERS="0", KILL_AT="0").stdout
    (project.folder / "last.pt").unlink()
    # Step 17 follows a checkpoint on an epoch's last batch.
    steps = sorted({17, *random.Random(2).sample(range(3, 32), 3)})
    for turn, step in enumerate(steps):
        machine = {"WORKERS": str((turn + 1) % 4), "OMP_NUM_THREADS": str(turn + 1)}
        killed = project.samebits("run", "train.py", KILL_AT=str(step), **machine)
        assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert project.run(source, "--strict", WORKERS="1", KILL_AT="0").stdout == expected


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


LOADERS = {
    "shuffled": lambda **w: DataLoader(Noisy(), 5, True, **w),
    "lazy sampler": lambda **w: DataLoader(Noisy(), 4, sampler=LazySampler(), **w),
    "own generator": lambda **w: DataLoader(Noisy(), 4, True, generator=torch.Generator(), **w),
    "iterable": lambda **w: DataLoader(NoisyStream(), 5, **w),
}


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize("loads_first", [False, True])
def test_every_point_of_a_run_resumes(name, loads_first):
    def run(loader, first_epoch, note):
        seen = []
        for epoch in range(first_epoch, 2):
            for batch in loader:
                seen.append((batch.tolist(), draw()))
                note(epoch, len(seen))
            note(epoch + 1, len(seen))
        return seen

    samebits.enable(strict=True)
    points = []
    whole = run(
        LOADERS[name](num_workers=1, persistent_workers=True),
        0,
        lambda *point: points.append((*point, through_a_file(samebits.state_dict()))),
    )
    assert len(points) == 8
    for epoch, done, state in points:
        samebits.disable()
        samebits.enable(9, strict=True)
        loader = None if loads_first else LOADERS[name]()
        samebits.load_state_dict(state)
        assert (
            run(LOADERS[name]() if loads_first else loader, epoch, lambda *_: None) == whole[done:]
        )


@pytest.mark.usefixtures("strict")
def test_skipped_samples_are_not_loaded_and_twin_loaders_keep_their_own_places():
    loaders = [DataLoader(Noisy(), 2) for _ in range(3)]
    iterators = [iter(loader) for loader in loaders]
    for iterator, count in zip(iterators, (5, 2, 3), strict=True):
        for _ in range(count):
            next(iterator)
    del iterator, iterators[2]  # as after a break
    samebits.load_state_dict(samebits.state_dict())
    for loader, first in zip(loaders, (10, 4, 0), strict=True):
        loader.dataset.loaded.clear()
        list(loader)
        assert loader.dataset.loaded == list(range(first, 12))


@pytest.mark.usefixtures("strict")
def test_a_sampler_that_was_not_restored_is_refused():
    sampler = DistributedSampler(Noisy(), 1, 0)
    loader = DataLoader(Noisy(), 4, sampler=sampler)
    sampler.set_epoch(3)
    batches = iter(loader)
    next(batches)
    samebits.load_state_dict(samebits.state_dict())
    sampler.set_epoch(0)
    with pytest.raises(RuntimeError, match="call set_epoch"):
        iter(loader)
    sampler.set_epoch(3)
    assert len(list(loader)) == 2


def test_a_loader_that_no_longer_fits_its_position_says_so(capfd):
    samebits.enable()
    loader = DataLoader(Noisy(), 4)
    batches = iter(loader)
    next(batches)
    state = samebits.state_dict()
    samebits.disable()
    samebits.enable()
    samebits.load_state_dict(state)
    assert len(list(DataLoader(Noisy(), 3))) == 4
    assert "this loader starts a new epoch" in capfd.readouterr().err


@pytest.mark.usefixtures("strict")
def test_a_running_threads_stream_is_saved_too():
    ask, done = threading.Semaphore(0), threading.Semaphore(0)
    seen = []

    def work():
        for _ in range(3):
            ask.acquire()
            seen.append(draw())
            done.release()

    def next_draw():
        ask.release()
        done.acquire()
        return seen[-1]

    threading.Thread(target=work, daemon=True).start()
    next_draw()
    state = samebits.state_dict()
    expected = next_draw()
    samebits.load_state_dict(state)
    assert next_draw() == expected


def rewritten(state, change):
    content = json.loads(state["json"])
    change(content)
    text = json.dumps(content)
    return state | {"json": text, "sha256": hashlib.sha256(text.encode()).hexdigest()}


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda s: None, "did not come from"),
        (lambda s: {"model": s}, "did not come from"),
        (lambda s: s | {"version": 2}, "format version 2.*Upgrade"),
        (lambda s: s | {"json": s["json"][:-9]}, "damaged"),
        (lambda s: s | {"json": s["json"].replace("1", "2", 1)}, "damaged"),
        (lambda s: {k: v for k, v in s.items() if k != "sha256"}, "damaged"),
        (lambda s: rewritten(s, lambda c: c.update(numerics=2)), "numerics version 2"),
        (lambda s: rewritten(s, lambda c: c.update(numerics=3)), "version 3.*Upgrade"),
        (lambda s: rewritten(s, lambda c: c["caller"].update(torch="00")), "cannot be used"),
    ],
)
def test_a_damaged_or_newer_state_is_refused_and_changes_nothing(damage, words):
    state = samebits.state_dict()
    draw()
    before = samebits.state_dict()
    with pytest.raises(ValueError, match=words):
        samebits.load_state_dict(damage(state))
    assert samebits.state_dict() == before


def test_it_needs_samebits_to_be_on():
    with pytest.raises(RuntimeError, match="samebits is off"):
        samebits.state_dict()


@pytest.mark.usefixtures("strict")
def test_a_stored_version_1_state_gives_golden_numbers():
    loader = LOADERS["own generator"]()
    samebits.load_state_dict(json.loads(SAMPLE.read_text()))
    rest = list(loader)
    assert len(rest) == 2
    numbers = torch.tensor([*draw(), np.random.default_rng().random()], dtype=torch.float64)
    check_golden("state version 1", samebits.fingerprint([rest, list(loader), numbers]))
