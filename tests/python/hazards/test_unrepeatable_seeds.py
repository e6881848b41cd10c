"""Seeds from the clock, the process id and the system's entropy, and their innocent lookalikes."""

import sys
import time

import pytest
from hazard_programs import assert_reported, assert_silent, assert_warned, run_program

CLOCK, PID, ENTROPY = "the clock", "the process id", "the system's entropy"
DATASET = """
class Noisy(Dataset):
    def __init__(self):
        self.rng = {}  # here
    def __len__(self):
        return 4
    def __getitem__(self, i):
        return data[i] + {}
for batch in DataLoader(Noisy(), batch_size=2):
    learn(batch)
"""
GUILTY = {
    "seconds": (CLOCK, "np.random.seed(int(time.time()))  # here"),
    "float": (CLOCK, "random.seed(time.time())  # here"),
    "text": (CLOCK, "random.seed(str(datetime.datetime.now()))  # here"),
    "small remainder": (CLOCK, "torch.manual_seed(time.time_ns() % 97)  # here"),
    "microseconds": (CLOCK, "torch.manual_seed(datetime.datetime.now().microsecond)  # here"),
    "formatted": (CLOCK, "random.seed(int(time.strftime('%H%M%S')))  # here"),
    "alias": (CLOCK, "from time import perf_counter as t\nrandom.seed(t() * 3)  # here"),
    "pid": (PID, "np.random.seed(os.getpid() + 1)  # here"),
    "process": (PID, "np.random.seed(multiprocessing.current_process().pid)  # here"),
    "urandom": (ENTROPY, "torch.manual_seed(int.from_bytes(os.urandom(4), 'big') // 7)  # here"),
    "secrets": (ENTROPY, "np.random.seed(secrets.randbits(30))  # here"),
    "SystemRandom": (ENTROPY, "np.random.seed(random.SystemRandom().randint(0, 99))  # here"),
    "uuid": (ENTROPY, "np.random.seed(uuid.uuid4().int % 1000)  # here"),
    "device": (
        ENTROPY,
        "with open('/dev/urandom', 'rb') as f:\n    random.seed(f.read(8))  # here",
    ),
    "through helpers": (
        CLOCK,
        """
        def fresh():
            return int(time.time() * 7) % 1009
        def seed_all(offset, seed):
            np.random.seed(seed + offset)  # here
        chosen = fresh()
        seed_all(3, seed=chosen)
        """,
    ),
    "when none is given": (
        CLOCK,
        """
        def seed_all(seed=None):
            if seed is None:
                seed = int(time.time()) % 13
            torch.manual_seed(seed)  # here
        seed_all(1)
        seed_all()
        """,
    ),
    "option's default": (
        CLOCK,
        """
        parser = argparse.ArgumentParser()
        parser.add_argument("--seed", type=int, default=int(time.time()))
        args = parser.parse_args([])
        torch.manual_seed(args.seed)  # here
        """,
    ),
    "field": (
        CLOCK,
        """
        args = argparse.Namespace()
        if not hasattr(args, "seed"):
            args.seed = int(time.time()) % 89
        torch.manual_seed(args.seed)  # here
        """,
    ),
    "hidden way": (
        CLOCK,
        """
        import json
        text = json.dumps([time.time_ns() % 2**32])
        np.random.seed(eval(text)[0])  # here
        """,
    ),
    "dataset's Random": (CLOCK, DATASET.format("random.Random(time.time())", "self.rng.random()")),
    "dataset's Generator": (
        CLOCK,
        DATASET.format("np.random.default_rng(time.time_ns())", "self.rng.normal()"),
    ),
    "dataset's RandomState": (
        PID,
        DATASET.format("np.random.RandomState(os.getpid())", "self.rng.rand()"),
    ),
    "dataset's torch.Generator": (
        CLOCK,
        DATASET.format(
            "torch.Generator().manual_seed(time.time_ns())", "torch.rand(1, generator=self.rng)"
        ),
    ),
    "loader's generator": (
        CLOCK,
        """
        order = torch.Generator()
        order.manual_seed(int(time.time()))  # here
        list(DataLoader(data, shuffle=True, generator=order))
        """,
    ),
    "own generator in the loop": (
        CLOCK,
        """
        rng = np.random.default_rng(int(time.time()))  # here
        for _ in range(2):
            learn(data[rng.permutation(6)])
        """,
    ),
}
INNOCENT = {
    "timestamp in a name": """
        name = f"run-{int(time.time())}-{os.getpid()}-{uuid.uuid4()}"
        torch.manual_seed(5)
        """,
    "on one line": "start = time.time(); np.random.seed(random.randint(0, 9))",
    "beside it in a call": """
        def begin(seed, name):
            torch.manual_seed(seed)
        begin(int("7"), name=str(time.time()))
        """,
    "large seed": "time.time()\nnp.random.seed(1798430000)\ntorch.manual_seed(2**63 + 12345)",
    "branch not taken": """
        def seed_all(seed=None):
            if seed is None:
                seed = int(time.time())
            random.seed(seed if seed else os.getpid())
        seed_all(3)
        """,
    "overwritten": "seed = int(time.time())\nprint(seed)\nseed = 3\ntorch.manual_seed(seed)",
    "other field": """
        config = argparse.Namespace(seed=4, started=time.time())
        options = {"seed": 4, "started": time.time()}
        torch.manual_seed(config.seed)
        np.random.seed(options["seed"])
        """,
    "retries": """
        jitter = random.Random(time.time())
        def read(i):
            for attempt in range(2):
                delay = 0.001 * 2**attempt * jitter.uniform(0.5, 1)
                logging.debug("waiting %f", delay)
                time.sleep(delay)
            return data[i]
        class Remote(Dataset):
            def __len__(self):
                return 2
            def __getitem__(self, i):
                return read(i)
        learn(read(0))
        for batch in DataLoader(Remote()):
            learn(batch)
        """,
    "retries by NumPy": """
        jitter = np.random.default_rng(time.time_ns())
        def backoff():
            return jitter.random() / 1000
        time.sleep(backoff())
        learn(data)
        """,
    "seeded again": """
        rng = random.Random(time.time())
        rng.seed(3)
        learn(data * rng.random())
        """,
    "derived from the stream": "time.time()\nnp.random.seed(torch.seed() % 2**32)\nrandom.seed()",
}


@pytest.mark.parametrize("name", GUILTY)
def test_is_reported_at_the_seeding_line(tmp_path, name):
    source, body = GUILTY[name]
    assert_reported(tmp_path, body, source)


@pytest.mark.parametrize("name", INNOCENT)
def test_innocent_program_is_left_alone(tmp_path, name):
    assert_silent(tmp_path, INNOCENT[name])


def test_explicit_seed_may_equal_the_time(tmp_path):
    assert_silent(tmp_path, f"time.time()\nnp.random.seed({int(time.time())})")


def test_option_that_is_given_hides_its_default(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py", "--seed", "12"])
    assert_silent(tmp_path, GUILTY["option's default"][1].replace("([])", "()"))


def test_generator_of_unknown_use_gets_a_warning(tmp_path):
    body = """
        rng = random.Random(time.time())  # here
        os.environ.get(str(rng.random()))
        """
    assert_warned(tmp_path, body)


def test_strict_mode_names_the_line_and_the_fix(tmp_path):
    with pytest.raises(RuntimeError, match=r"from the clock \(give it a fixed seed\) \(.*py:\d+\)"):
        run_program(tmp_path, GUILTY["seconds"][1], strict=True)


def test_reading_before_enable_counts(project):
    script = "import time, samebits, torch\nseed = int(time.time())\nsamebits.enable(seed=seed)\n"
    project.write("train.py", script)
    done = project.call(sys.executable, "train.py")
    assert "samebits: unverified |" in done.stderr
    assert "the clock, read at train.py:2 (give it a fixed seed) (train.py:3)" in done.stderr


def test_seed_before_pytorch_is_imported_is_refused_at_the_first_backward_pass(project):
    project.write(
        "train.py",
        """
        import random, time
        random.seed(time.time())
        import torch
        torch.ones(1, requires_grad=True).backward()
        print("trained")
        """,
    )
    done = project.samebits("run", "--strict", "train.py")
    assert (done.returncode, done.stdout) == (1, "")
    assert "(train.py:2), which strict mode refuses" in done.stderr
