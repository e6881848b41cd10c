"""Runs a few lines of a script in this process, and says what samebits made of them."""

import runpy
import textwrap
from typing import NamedTuple

import samebits
from samebits import _session

PRELUDE = """
import argparse, asyncio, datetime, heapq, logging, multiprocessing, os, queue, random, secrets
import threading, time, uuid
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from multiprocessing.pool import ThreadPool
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

net = torch.nn.Linear(2, 1)
data = torch.rand(6, 2)

def learn(batch):
    net(torch.as_tensor(batch, dtype=torch.float32)).sum().backward()

def load(i):
    time.sleep(0.002)
    return data[i]

def in_threads(target, count=2):
    threads = [threading.Thread(target=target, args=(me,)) for me in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

"""


class Outcome(NamedTuple):
    verdict: str
    blamed: list[str]  # the text of each finding's line
    warned: list[str]  # and of each warning's
    reasons: str


def run_program(folder, body, strict=False):
    path = folder / "program.py"
    path.write_text(PRELUDE + textwrap.dedent(body))
    samebits.enable(strict=strict)
    runpy.run_path(str(path), run_name="__main__")
    lines = path.read_text().splitlines()
    status = samebits.status()
    warnings = _session._session.torch.report.hazards.warnings()

    def text_at(location):
        return lines[int(location.rstrip(")").rpartition(":")[2]) - 1].strip()

    return Outcome(
        status.verdict,
        [text_at(finding.location) for finding in status.findings],
        [text_at(warning) for warning in warnings],
        " ".join([finding.reason for finding in status.findings] + warnings),
    )


def marked(body):
    """The line that ends in `# here`."""
    (line,) = (line.strip() for line in body.splitlines() if line.endswith("# here"))
    return line


def assert_reported(folder, body, reason, verdict="unverified"):
    outcome = run_program(folder, body)
    assert (outcome.verdict, outcome.blamed[:1]) == (verdict, [marked(body)]), outcome
    assert reason in outcome.reasons


def assert_warned(folder, body):
    outcome = run_program(folder, body, strict=True)
    assert outcome[:3] == ("portable", [], [marked(body)]), outcome


def assert_silent(folder, body):
    assert run_program(folder, body, strict=True) == ("portable", [], [], "")
