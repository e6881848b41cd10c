"""run --record, run --expect and diff."""

import html.parser
import json
import shutil
import signal
from pathlib import Path

import pytest
from project import Project, slow

SAMPLE = Path(__file__).with_name("recording_version_1")
TRAIN = """
    import os, resource, numpy, torch, without_dynamo
    from torch import nn

    PLANT = os.environ.get("PLANT")
    library = torch.library.Library("planted", "DEF")
    library.define("same(Tensor x) -> Tensor")

    def same(x):
        y = x.clone(memory_format=torch.contiguous_format)
        y.view(torch.int32).view(-1)[5] ^= int(step == 1 and PLANT == phase)
        return y

    library.impl("same", same, "CPU")

    class Same(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return torch.ops.planted.same(x)

        @staticmethod
        def backward(context, slope):
            return torch.ops.planted.same(slope)

    class Suspect(nn.Module):
        def forward(self, x):
            return Same.apply(x)

    model = nn.Sequential(nn.Linear(4, 8), Suspect(), nn.BatchNorm1d(8), nn.Dropout())
    optimizer = torch.optim.Adam(model.parameters(), foreach=PLANT == "foreach")
    for step in range(3):
        x = torch.from_numpy(numpy.random.rand(6, 4) + (PLANT == "data" and step == 1)).float()
        if PLANT == "layout":
            x = x.t().contiguous().t()
        if PLANT == "memory":
            x.numpy()[0, 0] += 1
        if PLANT == "draw":
            torch.rand(1)
        phase = "forward"
        y = model(x)
        loss = y.abs().mean() if PLANT == "sequence" else y.square().mean()
        phase = "backward"
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5, foreach=PLANT == "foreach")
        optimizer.step()
        if PLANT == "validate":
            with torch.no_grad():
                model.eval()(torch.ones(6, 4))
            model.train()
        if PLANT == "kill" and step == 1:
            os.kill(os.getpid(), 9)
        if PLANT == "full" and step == 0:
            resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize("b") + 999,) * 2)
    print("trained")
"""


def line_of(text):
    (number,) = [n for n, line in enumerate(TRAIN.splitlines()) if text in line]
    return f"train.py:{number}"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded"))
    project.run(TRAIN, "--record", "a")
    return project.folder


@pytest.fixture
def project(tmp_path, recorded):
    shutil.copytree(recorded, tmp_path, dirs_exist_ok=True)
    return Project(tmp_path)


def diff(project, first="a", second="b"):
    done = project.samebits("diff", "--json", first, second)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("phase", [slow("forward"), "backward"])
def test_one_flipped_bit_is_traced_to_its_op(project, phase):
    stopped = project.samebits("run", "--record", "b", "--expect", "a", "train.py", PLANT=phase)
    assert (stopped.returncode, stopped.stdout) == (1, "")
    assert "differs from the recording in step 2. planted::same in Sequential.1" in stopped.stderr
    assert f"in {phase}" in stopped.stderr  # the user's traceback
    status, report = diff(project)
    op = report["cause"]["second"]
    assert (status, report["cause"]["kind"], report["equal_steps"]) == (1, "kernel", 1)
    assert (op["op"], op["module"], op["step"]) == ("planted::same", "Sequential.1", 2)
    assert op["backward"] == (phase == "backward")
    assert op["line"] == line_of("planted.same(x)")
    assert op["outputs"][0]["shape"] == "float32[6, 8]"


@pytest.mark.parametrize(
    ("plant", "kind", "text"),
    [
        ("data", "data", "from_numpy"),
        slow("memory", "data", "from_numpy"),
        ("draw", "generator", "torch.rand(1)"),
        slow("sequence", "sequence", "y.abs()"),
    ],
)
def test_the_first_cause_is_named_and_not_the_first_symptom(project, plant, kind, text):
    project.run(TRAIN, "--record", "b", PLANT=plant)
    for order in ("ab", "ba"):
        status, report = diff(project, *order)
        assert (status, report["cause"]["kind"], report["cause"]["line"]) == (
            1,
            kind,
            line_of(text),
        )


@pytest.mark.parametrize("plant", [slow("validate"), "foreach", slow("layout")])
def test_another_route_to_the_same_weights_is_no_difference(project, plant):
    machine = {"OMP_NUM_THREADS": "1", "SAMEBITS_ISA": "scalar"}
    done = project.run(TRAIN, "--record", "b", "--expect", "a", PLANT=plant, **machine)
    assert "3 of 3 steps" in done.stderr
    assert [diff(project, *order)[0] for order in ("ab", "ba")] == [0, 0]


def test_the_light_form_is_small_and_names_the_step(project):
    project.run(TRAIN, "--record", "b", "--light")
    assert (project.folder / "b").stat().st_size < 500
    assert diff(project)[0] == 0
    stopped = project.samebits("run", "--expect", "b", "train.py", PLANT="data")
    assert stopped.returncode == 1
    assert "The weights first differ after step 2" in stopped.stderr


@pytest.mark.parametrize(("plant", "status"), [("kill", -signal.SIGKILL), ("full", 0)])
def test_a_recording_that_is_cut_short_says_so(project, plant, status):
    done = project.samebits("run", "--record", "b", "train.py", PLANT=plant)
    assert done.returncode == status
    assert ("stopped recording" in done.stderr, "trained" in done.stdout) == (plant == "full",) * 2
    status, report = diff(project)
    assert (status, report["equal_steps"]) == (2, 2 if plant == "kill" else 1)
    assert "b was cut short" in report["remarks"][0]


def test_a_run_that_ends_early_does_not_pass_as_the_same(project):
    project.write("train.py", TRAIN.replace("range(3)", "range(2)"))
    done = project.samebits("run", "--expect", "a", "train.py")
    assert done.returncode == 2
    assert "2 of 3 steps" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "--record", "a", "train.py"], "a exists"),
        (["run", "--record", "nowhere/a", "train.py"], "folder is missing"),
        (["run", "--expect", "train.py", "train.py"], "not a samebits recording"),
        (["run", "--light", "train.py"], "--light needs --record"),
        (["diff", "a", "missing"], "missing cannot be read"),
        (["diff", "a", "a", "--html", "a"], "not a samebits page"),
    ],
)
def test_bad_files_are_refused_and_nothing_is_overwritten(project, words, message):
    before = (project.folder / "a").read_bytes()
    done = project.samebits(*words)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert (project.folder / "a").read_bytes() == before


def test_each_rank_has_its_own_file(project):
    source = """
        import os, subprocess, sys
        work = "import os, torch; torch.ones(2) * float(os.environ['X'][int(os.environ['RANK'])])"
        for rank in "01":
            subprocess.run([sys.executable, "-c", work], env=os.environ | {"RANK": rank})
    """
    project.run(source, "--record", "c", X="23")
    project.run(source, "--record", "d", X="24")
    assert sorted(path.name for path in project.folder.glob("c*")) == ["c.rank0", "c.rank1"]
    status, report = diff(project, "c", "d")
    assert (status, report["part"], report["cause"]["kind"]) == (1, "rank1", "data")


def test_users_text_stays_text_on_the_page_and_in_the_terminal(project):
    name = "<script>[red]\x1b[2J.py"
    project.write(name, "import os, torch; torch.tensor(float(os.environ['X']))")
    for run in "12":
        project.samebits("run", "--record", f"<b>{run}", name, X=run)
    done = project.samebits("diff", "<b>1", "<b>2")
    assert "Line: <script>[red]?[2J.py:1" in done.stdout
    tags, texts = [], []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((project.folder / "samebits-diff.html").read_text())
    assert not {"script", "b", "src", "href"} & set(tags)
    assert "<script>[red]?[2J.py:1" in texts


def test_a_stored_version_1_recording_still_matches(project):
    assert diff(project, "a", SAMPLE)[0] == 0
    assert diff(project, SAMPLE, SAMPLE)[1]["runs"][0]["ops"] > 100


@pytest.mark.slow
def test_recording_takes_no_more_memory_as_the_run_goes_on(project):
    source = """
        import resource, torch
        peaks = []
        for count in (400_000, 400_000):
            for size in range(count):
                torch.ones(size % 500).neg()
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(peaks[1] - peaks[0])
    """
    assert int(project.run(source, "--record", "b").stdout) < 4096
