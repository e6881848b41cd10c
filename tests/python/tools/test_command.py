"""samebits run, from a user's shell."""

import os
import re
import signal
import sys

import pytest

TRAIN = """
    import torch, samebits

    def main():
        model = torch.nn.Linear(3, 2)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        model(torch.randn(4, 3)).square().sum().backward()
        optimizer.step()
        print(samebits.fingerprint(model))

    main()
"""


def test_one_line_gives_verdict_seed_numerics_and_weights(project):
    # Without the tests' own `sitecustomize`, Python starts and ends just as it does for a user.
    done = project.run(TRAIN, "--seed", "7", PYTHONPATH=os.getenv("PYTHONPATH", ""))
    weights = done.stdout.strip()
    assert done.stderr == f"samebits: portable | seed 7 (--seed) | numerics 1 | weights {weights}\n"
    quick = TRAIN.replace("import torch", "import without_dynamo, torch")
    assert project.run(quick, "--seed=7", OMP_NUM_THREADS="1").stdout == done.stdout
    default = project.run(quick)
    assert default.stdout != done.stdout
    assert "seed 0 (default)" in default.stderr


def test_a_fall_is_told_when_it_happens_and_at_exit(project):
    source = """
        import sys, torch
        torch.manual_seed(5)
        torch.linalg.eig(torch.eye(2))
        print("later", file=sys.stderr)
    """
    cause = "aten::linalg_eig has no samebits kernel (train.py:3)"
    assert project.run(source).stderr.splitlines() == [
        f"samebits: at best machine: {cause}",
        "later",
        "samebits: machine | seed 5 (torch.manual_seed at train.py:2) | numerics 1 "
        f"| no optimizer step | because {cause}",
    ]
    refused = project.samebits("run", "--strict", "train.py")
    assert refused.returncode == 1
    assert 'train.py", line 3' in refused.stderr
    assert "later" not in refused.stderr


def test_file_names_cannot_drive_the_terminal(project):
    name = "a\x1b[2J\n\x9b.py"
    project.write(name, "import torch; torch.linalg.eig(torch.eye(2))")
    assert "(a?[2J??.py:1)" in project.samebits("run", name).stderr.splitlines()[-1]


def test_random_and_numpy_are_seeded_without_importing_torch(project):
    source = """
        import random, sys, numpy
        print(random.random(), numpy.random.rand(), hash("a"), "torch" in sys.modules)
    """
    seeded = "import random, numpy; random.seed(3); numpy.random.seed(3); "
    seeded += "print(random.random(), numpy.random.rand(), hash('a'), False)"
    expected = project.call(sys.executable, "-c", seeded, PYTHONHASHSEED="0").stdout
    assert project.run(source, "--seed", "3").stdout == expected


@pytest.mark.parametrize(
    "target", [["show.py"], ["-m", "show"], ["--", sys.executable, "show.py"]], ids=str
)
def test_the_script_keeps_its_arguments_input_and_exit_status(project, target):
    source = """
        import random, sys
        print(__name__, sys.argv[1:], input(), sys.path[1:], random.random())
        sys.exit(42)
    """
    project.write("show.py", source)
    arguments = ["--seed", "9", "--", "a b", "$HOME", "", "--help"]
    stock = project.call(sys.executable, "show.py", *arguments, stdin="typed\n")
    done = project.samebits("run", *target, *arguments, stdin="typed\n")
    assert done.returncode == 42
    assert done.stdout == stock.stdout.rsplit(" ", 1)[0] + " 0.8444218515250481\n"


def test_the_script_keeps_its_signals_and_pythons_options(project):
    project.write("die.py", "import os, sys; print(sys.flags.optimize); os.kill(os.getpid(), 15)")
    done = project.call(sys.executable, "-u", "-O", "-m", "samebits", "run", "die.py")
    assert (done.stdout, done.returncode) == ("1\n", -signal.SIGTERM)
    piped = project.samebits("run", "--", "sh", "-c", "kill -PIPE $$")
    assert piped.returncode == -signal.SIGPIPE


def test_an_existing_sitecustomize_still_runs(project):
    project.write("sitecustomize.py", "print('theirs')")
    done = project.run("print('script')", PYTHONPATH=str(project.folder))
    assert done.stdout.splitlines()[-2:] == ["theirs", "script"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_fall_in_a_child_reaches_the_parents_verdict(project, method):
    source = f"""
        import multiprocessing, torch

        def work():
            torch.linalg.eig(torch.eye(2))

        if __name__ == "__main__":
            child = multiprocessing.get_context("{method}").Process(target=work)
            child.start()
            child.join()
    """
    lines = project.run(source).stderr.splitlines()
    assert len(lines) == 2
    assert re.match(r"samebits: machine .* because aten::linalg_eig .*train.py:4", lines[1])


def test_disabling_inside_a_run_is_remembered(project):
    source = """
        import samebits
        samebits.disable()
        samebits.enable()
        print(samebits.status().verdict, samebits.status().strict)
    """
    done = project.run(source, "--strict")
    assert done.stdout == "unverified True\n"
    assert "because samebits.disable" in done.stderr


def test_a_failed_start_is_fatal_even_if_the_script_catches_everything(project):
    source = """
        try:
            import torch
        except BaseException:
            pass
        print("carried on")
    """
    project.write("train.py", source)
    done = project.samebits("run", "train.py", SAMEBITS_ISA="mmx")
    assert (done.returncode, done.stdout) == (2, "")
    assert "SAMEBITS_ISA=mmx is not available" in done.stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "required"),
        (["run"], 2, "give a TARGET"),
        (["run", "--"], 2, "give a TARGET"),
        (["run", "missing.py"], 2, "there is no script 'missing.py'"),
        (["run", "--seed", "x", "a.py"], 2, "invalid int"),
        (["run", "--seed", "-1", "a.py"], 2, "from 0 to"),
        (["run", "--level", "fast", "a.py"], 2, "invalid choice"),
        (["run", "--stric", "a.py"], 2, "--stric"),
        (["run", "--", "no-such-program"], 127, "cannot run 'no-such-program'"),
    ],
)
def test_mistakes_are_explained(project, words, status, message):
    done = project.samebits(*words)
    assert done.returncode == status
    assert message in done.stderr
    assert "Traceback" not in done.stderr
