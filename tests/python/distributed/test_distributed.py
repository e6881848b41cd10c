"""Real processes over Gloo. The scripts in ranks/ pack many checks into one launch."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from golden import check_golden

RANKS = Path(__file__).with_name("ranks")
EXAMPLE = str(Path(__file__).parents[3] / "examples" / "distributed.py")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
RUN = [sys.executable, "-m", "samebits", "run", "--"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def torchrun(ranks):
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [*TORCHRUN, *meeting, f"--nproc-per-node={ranks}"]


def last_line(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def verdicts(stderr):
    return [line for line in stderr.splitlines() if " | numerics " in line]


def test_reductions_follow_the_tree_and_a_lost_rank_is_named(project):
    done = project.call(sys.executable, RANKS / "collectives.py")
    check_golden("sync batch norm on three ranks", last_line(done))


def test_training_on_ranks(project):
    results = json.loads(last_line(project.call(sys.executable, RANKS / "training.py")))
    assert len(set(results["stock"])) == 2
    for kind in ("ddp", "fsdp"):
        (digest,) = {digest for rank in results["unchanged"] for digest in rank[kind]}
        check_golden(f"{kind} on three ranks", digest)
    alone, *others = results["replicas"]
    assert others == [alone] * 9
    assert alone["four"] == results["ddp on four"]
    assert alone["seven"] == alone["seven by collectives"]
    check_golden("distributed example", alone["example"])
    for too_many, other_batches in results["refusals"]:
        assert "3 processes cannot share 2 replicas. Start at most 2" in too_many
        assert "the ranks have different batches" in other_batches


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [0, 1, 2, 3, 4])
def test_the_example_has_one_fingerprint(project, ranks):
    done = project.call(*(torchrun(ranks) if ranks else [sys.executable]), EXAMPLE, **LOOPBACK)
    check_golden("distributed example", last_line(done))
    assert len(verdicts(done.stderr)) == 1


@pytest.mark.slow
def test_a_job_that_loses_one_of_four_ranks_resumes_on_two(project):
    project.write(
        "doomed.py",
        f"""
        import itertools, os, runpy, signal
        from torch.optim.optimizer import register_optimizer_step_pre_hook

        def die_in_step_six(*_, steps=itertools.count(1)):
            if next(steps) == 6 and os.environ["RANK"] == "2":
                os.kill(os.getpid(), signal.SIGKILL)

        register_optimizer_step_pre_hook(die_in_step_six)
        runpy.run_path({EXAMPLE!r}, run_name="__main__")
        """,
    )
    killed = project.call(*RUN, *torchrun(4), "doomed.py", "--checkpoint=saved", **LOOPBACK)
    assert killed.returncode != 0 and signal.SIGKILL.name in killed.stderr
    assert killed.stdout.count("loss") == 5
    resumed = project.call(*RUN, *torchrun(2), EXAMPLE, "--checkpoint=saved", **LOOPBACK)
    assert resumed.stdout.count("loss") == 7
    check_golden("distributed example", last_line(resumed))
    (line,) = verdicts(resumed.stderr)
    assert line.startswith("samebits: portable | seed 0 (samebits.enable) | numerics 1 | weights ")


@pytest.fixture
def two_namespaces():
    """Joined by one link, named `wire` in each, with the addresses 10.0.0.1 and 10.0.0.2."""
    names = [f"samebits-test-{os.getpid()}-{node}" for node in "01"]
    steps = [f"netns add {name}" for name in names]
    steps.append(f"link add name wire netns {names[0]} type veth peer name wire netns {names[1]}")
    for host, name in enumerate(names, 1):
        steps.append(f"-n {name} address add 10.0.0.{host}/24 dev wire")
        steps += [f"-n {name} link set dev {device} up" for device in ("wire", "lo")]
    if shutil.which("ip") is None:
        pytest.skip("there is no `ip` command")
    try:
        for step in steps:
            done = subprocess.run(["ip", *step.split()], capture_output=True, text=True)
            if done.returncode != 0:
                pytest.skip(f"cannot make network namespaces: {done.stderr.strip()}")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


@pytest.mark.slow
def test_two_nodes_give_the_same_fingerprint_and_one_verdict(project, two_namespaces):
    project.write(
        "train.py",
        f"""
        import os, runpy, samebits, torch, torch.distributed as dist

        def report_late_and_destroy(destroy=dist.destroy_process_group):
            if dist.get_rank() == 2:
                with samebits.disabled():
                    torch.ones(2).exp()
            destroy()

        dist.destroy_process_group = report_late_and_destroy
        runpy.run_path({EXAMPLE!r}, run_name="__main__")
        """,
    )

    def start(node):
        where = ["--nnodes=2", f"--node-rank={node}", "--master-addr=10.0.0.1"]
        command = [*RUN, *TORCHRUN, *where, f"--nproc-per-node={node + 1}", "train.py"]
        inside = ["ip", "netns", "exec", two_namespaces[node]]
        return project.call(*inside, *command, **LOOPBACK | {"GLOO_SOCKET_IFNAME": "wire"})

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(start, (0, 1))
    assert second.returncode == 0, second.stderr
    check_golden("distributed example", last_line(first))
    (line,) = verdicts(first.stderr)
    assert line.startswith("samebits: unverified") and "(train.py:6)" in line
    assert verdicts(second.stderr) == []


def test_spawned_ranks_have_one_line_with_the_last_finding(project):
    done = project.run(
        """
        import os, time, samebits, torch, torch.distributed as dist

        def work(rank):
            dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
            torch.manual_seed(5)
            dist.all_reduce(torch.ones(3))
            dist.destroy_process_group()
            if rank == 1:
                time.sleep(1)
                with samebits.disabled():
                    torch.ones(2).exp()

        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, nprocs=2)
        """,
        **LOOPBACK,
    )
    (line,) = verdicts(done.stderr)
    assert line.startswith("samebits: unverified | seed 5 (torch.manual_seed at train.py:5)")
    assert line.endswith(
        "because samebits.disabled let PyTorch's own kernels compute (train.py:11)"
    )


@pytest.mark.slow
def test_diff_names_the_rank_where_a_difference_began(project):
    def diff(*processes):
        """Of those processes alone. Each job has three in a row."""
        folder = project.folder / "".join(map(str, processes))
        folder.mkdir()
        for file in (f"{name}.process{number}" for name in "ab" for number in processes):
            shutil.copy(project.folder / file, folder)
        report = json.loads(project.samebits("diff", "--json", folder / "a", folder / "b").stdout)
        return report["part"], report["cause"]

    for name, rank in (("a", ""), ("b", "2")):
        done = project.samebits("run", "--record", name, RANKS / "faulty.py", FAULTY_RANK=rank)
        assert done.returncode == 0, done.stderr
    source = (RANKS / "faulty.py").read_text().splitlines()
    lines = [number for number, text in enumerate(source, 1) if "if is_off" in text]
    for first, rank, line, through in [
        (1, 2, lines[0], "c10d::allgather_"),
        (4, 1, lines[1], "samebits.Replicas"),
        (7, 2, lines[2], "c10d::allreduce_"),
    ]:
        part, cause = diff(first, first + 1, first + 2)
        assert (part, cause["line"]) == (f"rank{rank}", f"{RANKS}/faulty.py:{line}")
        part, cause = diff(*(first + other for other in range(3) if other != rank))
        assert (part, cause["kind"]) == ("", "received") and through in cause["what"]


@pytest.mark.slow
def test_ranks_replay_and_light_recordings_blame_none(project):
    for name, rank in (("a", ""), ("b", "2")):
        project.samebits("run", "--record", name, "--light", RANKS / "faulty.py", FAULTY_RANK=rank)
    report = json.loads(project.samebits("diff", "--json", "a", "b").stdout)
    assert (report["part"], report["cause"]["kind"]) == ("", "weights")
    for option in ("--record", "--expect"):
        done = project.samebits("run", option, "full", RANKS / "faulty.py", FAULTY_RANK="")
        assert done.returncode == 0, done.stderr
    assert done.stderr.count("3 of 3 steps") == done.stderr.count("2 of 2 steps") == 3


@pytest.mark.slow
def test_ranks_without_a_launcher_share_their_verdict(project):
    project.write(
        "train.py",
        """
        import os, sys, samebits, torch, torch.distributed as dist

        rank, covered = int(sys.argv[1]), sys.argv[2] == "covered"
        if rank == 0 or covered:
            samebits.enable()
        if rank == 1 and covered:
            with samebits.disabled():
                torch.ones(2).exp()
        store = f"file://{os.getcwd()}/{sys.argv[2]}"
        dist.init_process_group("gloo", store, rank=rank, world_size=2)
        dist.barrier()
        print(samebits.status().verdict)
        """,
    )

    def start(rank, mode):
        return project.call(sys.executable, "train.py", rank, mode, **LOOPBACK)

    for mode, seen, reason in (
        ("covered", "unverified", "(train.py:8)"),
        ("bare", "portable", "has a rank that did not start samebits"),
    ):
        with ThreadPoolExecutor(2) as pool:
            first, second = pool.map(start, "01", [mode] * 2)
        (line,) = verdicts(first.stderr + second.stderr)
        assert line in first.stderr and line.startswith("samebits: unverified") and reason in line
        assert last_line(first) == seen
