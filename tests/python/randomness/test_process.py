"""Hashing, directory listings, fresh memory and child processes."""

import glob
import multiprocessing
import os
import resource
import shutil
import sys
from os import listdir
from pathlib import Path

import pytest
from draws import draw_into, seed_all

import samebits
import torch


def twice(project, source, *launcher, **variables):
    project.write("train.py", source)
    runs = [project.call(sys.executable, *launcher, "train.py", **variables) for _ in range(2)]
    assert [run.returncode for run in runs] == [0, 0], runs[0].stderr
    return [run.stdout for run in runs]


def repeats_only_with_samebits(project, source, **variables):
    assert len(set(twice(project, source, **variables))) == 2
    first, second = twice(project, source, "-m", "samebits", "run", **variables)
    assert first == second
    return first


def test_string_hashing_is_fixed(project):
    repeats_only_with_samebits(project, "print(hash('a'))", PYTHONHASHSEED="random")


def test_enable_says_when_it_came_too_late_for_hashing(project):
    source = "import os, samebits; os.environ['PYTHONHASHSEED'] = '1'; samebits.enable()"
    assert "too late to fix string hashing" in project.call(sys.executable, "-c", source).stderr
    assert "too late" not in project.call(sys.executable, "-c", source, PYTHONHASHSEED="7").stderr


@pytest.mark.parametrize(
    "listing",
    [
        lambda folder: os.listdir(folder),
        lambda folder: listdir(os.fsencode(folder)),
        lambda folder: [entry.name for entry in os.scandir(path=folder)],
        lambda folder: next(os.walk(folder))[2],
        lambda folder: glob.glob(f"{folder}/*"),
        lambda folder: list(folder.iterdir()),
        lambda folder: list(folder.rglob("*")),
    ],
)
def test_directory_listings_are_sorted(listing, tmp_path, only_with_samebits):
    for number in range(30):
        (tmp_path / f"{number * 7 % 30:02}").touch()
    only_with_samebits(lambda: listing(tmp_path) == sorted(listing(tmp_path)))
    assert len(listing(tmp_path)) == 30
    shutil.rmtree(tmp_path)


def test_names_are_rebound_in_a_frozen_heap(project):
    source = """
        import gc, os, samebits
        from os import listdir
        stock = [listdir]
        gc.freeze()
        samebits.enable()
        print(listdir is os.listdir, listdir not in stock)
    """
    project.write("train.py", source)
    assert project.call(sys.executable, "train.py").stdout == "True True\n"


def test_freed_memory_is_reused_without_page_faults(project):
    source = """
        import resource, torch
        def faults():
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            [torch.ones(5_000_000) for _ in range(8)]
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        print(min(faults() for _ in range(12)) < 20)
    """
    assert project.run(source).stdout == "True\n"
    assert project.run(source, MALLOC_TRIM_THRESHOLD_="1000000").stdout == "False\n"


def test_rmtree_keeps_its_protection_from_symlinks(project):
    source = """
        import os, shutil
        print(shutil.rmtree.avoids_symlink_attacks, {os.listdir, os.scandir} <= os.supports_fd)
    """
    assert project.run(source).stdout == "True True\n"


def test_uninitialised_tensors_read_as_zero(project):
    source = """
        import torch
        x = torch.ones(300)
        fresh = [torch.empty(300), torch.Tensor(300), torch.empty_like(x), x.new_empty(300)]
        fresh += [torch.empty_strided([100], [3]).as_strided([298], [1]), torch.LongTensor(300)]
        fresh += [x.clone().resize_(600)[300:], torch.empty(300, out=torch.ones(0))]
        fresh += [torch.empty(9_000_001)]
        torch.use_deterministic_algorithms(True)
        fresh += [torch.empty(300)]
        print(*(bool(t.any()) for t in fresh), bool(x.resize_(600)[:300].all()))
    """
    assert project.run(source, MALLOC_PERTURB_="193").stdout == "False " * 10 + "True\n"
    stock = project.call(sys.executable, "train.py", MALLOC_PERTURB_="193")
    assert stock.stdout.count("True") > 5


@pytest.mark.usefixtures("strict")
def test_a_huge_empty_tensor_takes_no_memory_until_it_is_used():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    before = resident()
    buffer = torch.empty(2**28)
    assert resident() - before < buffer.nbytes / 10


def test_children_get_the_same_streams_under_every_start_method(only_with_samebits):
    def run(method):
        context = multiprocessing.get_context(method)
        queue, results = context.SimpleQueue(), []
        seed_all(1)
        for _ in range(2):
            child = context.Process(target=draw_into, args=(queue,))
            child.start()
            results += queue.get()
            child.join()
        return results

    def holds():
        forked = run("fork")
        return len(set(forked)) == 8 and run("spawn") == forked

    only_with_samebits(holds)


def test_every_kind_of_child_has_a_stream_of_its_own_and_does_not_load_pytorch(project):
    source = """
        import os, random, shlex, subprocess, sys
        show = "import random, sys; print(random.random(), 'torch' in sys.modules, flush=True)"
        command = [sys.executable, "-c", show]
        for _ in range(2):
            subprocess.run(command)
            subprocess.run(command, env={"PYTHONPATH": "elsewhere"})
            os.system(shlex.join(command))
            os.spawnv(os.P_WAIT, sys.executable, command)
            if os.fork() == 0:
                exec(show)
                os._exit(0)
            os.wait()
        exec(show)
    """
    lines = repeats_only_with_samebits(project, source).splitlines()
    assert len(set(lines)) == 11
    assert all(line.endswith("False") for line in lines)
    assert not set(lines) & set(project.run(source, "--seed", "1").stdout.splitlines())


def test_a_ranks_stream_does_not_depend_on_its_launcher(project):
    source = """
        import os, subprocess, sys
        for rank in os.environ["RANKS"]:
            show = "import random; print(random.random())"
            subprocess.run([sys.executable, "-c", show], env={"RANK": rank})
    """
    both = project.run(source, RANKS="01").stdout.split()
    assert both[0] != both[1]
    assert project.run(source, RANKS="1").stdout.split() == both[1:]


@pytest.mark.parametrize(("options", "covered"), [([], True), (["-I"], False)])
def test_run_says_so_if_no_process_started_samebits(project, options, covered):
    done = project.samebits("run", "--", "env", sys.executable, *options, "-c", "print(1)")
    assert (done.returncode, done.stdout) == (0, "1\n")
    assert ("no process started samebits" in done.stderr) == (not covered)


def test_a_python_without_samebits_may_work_but_not_import_pytorch(project):
    project.call(sys.executable, "-m", "venv", "--without-pip", "bare")
    project.write("torch.py", "")
    done = project.samebits(
        "run", "--", "bare/bin/python", "-c", "print(1, flush=True); import torch"
    )
    assert (done.returncode, done.stdout) == (2, "1\n")
    assert "samebits: cannot start in" in done.stderr


def test_enable_covers_children_until_disable(project):
    show = [sys.executable, "-c", "import random; print(random.random())"]

    def child():
        samebits.enable(4)
        return project.call(*show).stdout

    assert child() == child()
    samebits.disable()
    assert project.call(*show).stdout != project.call(*show).stdout
