"""A caller must not be able to tell that a function is patched."""

import argparse
import asyncio
import concurrent.futures
import functools
import gc
import inspect
import multiprocessing.pool
import multiprocessing.queues
import os
import pickle
import queue
import random
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from draws import draw

import samebits
import torch

OWNERS = [
    *(os, time, random, np.random, asyncio, concurrent.futures, torch.cuda, torch.autograd),
    *(random.Random, threading.Thread, threading.Event, threading.Condition, subprocess.Popen),
    *(queue.Queue, multiprocessing.queues.Queue, multiprocessing.process.BaseProcess),
    *(ThreadPoolExecutor, ProcessPoolExecutor, concurrent.futures.Future),
    *(multiprocessing.pool.Pool, torch.utils.data.DataLoader, torch.nn.Parameter),
]


def members():
    """Not a dictionary, whose values `enable` would replace."""
    return [
        (owner, name, getattr(owner, name))
        for owner in OWNERS
        for name in vars(owner)
        if callable(vars(owner)[name]) and (name[0] != "_" or name.endswith("__"))
    ]


def appearance(function):
    try:
        parameters = [p for p in inspect.signature(function).parameters if p != "self"]
    except ValueError:
        parameters = None
    return function.__name__, function.__doc__, parameters


def test_patched_functions_keep_their_names_documents_and_parameters():
    stock = members()
    samebits.enable()
    patched = [(o, name, value) for o, name, value in stock if getattr(o, name) != value]
    assert len(patched) > 100
    assert [(o, name, appearance(getattr(o, name))) for o, name, _ in patched] == [
        (o, name, appearance(value)) for o, name, value in patched
    ]


@pytest.mark.parametrize("name", ["os.listdir", "os.system", "concurrent.futures.wait"])
def test_a_patched_function_can_be_pickled(strict, name):
    function = eval(name)
    assert pickle.loads(pickle.dumps(function)) is function


def test_a_built_in_does_not_become_a_method(strict, tmp_path):
    class Files:
        names = os.listdir

    assert Files().names(tmp_path) == []


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_an_executor_takes_any_callable_and_any_keyword(strict, kind):
    model = torch.nn.Identity()
    model.args, model.func = argparse.Namespace(lr=1), None
    keywords = dict.fromkeys(("self", "fn", "pool", "key", "function"), 1)
    with kind(1) as pool:
        assert pool.submit(model, 7).result() == 7
        assert list(pool.map(model, [7, 8], chunksize=2)) == [7, 8]
        assert pool.submit(dict, **keywords).result() == keywords


@pytest.mark.parametrize("wrap", [lambda function: function, functools.partial])
def test_a_subclass_sees_the_callers_function_and_arguments(strict, wrap):
    seen = []

    class Logging(ThreadPoolExecutor):
        def submit(self, fn, /, *args):
            seen.append((fn, args))
            return super().submit(wrap(fn), *args)

    def run(workers):
        torch.manual_seed(0)
        with Logging(workers) as pool:
            return list(pool.map(draw, "ab", "cd"))

    first = run(1)
    assert seen == [(draw, ("a", "c")), (draw, ("b", "d"))]
    assert first[0] != first[1]
    assert run(2) == first


def test_results_are_freed_when_the_script_drops_them(strict):
    results = queue.Queue()
    with ThreadPoolExecutor(2) as pool:
        futures = concurrent.futures.as_completed([pool.submit(torch.ones, 1) for _ in range(3)])
    for future in futures:
        results.put(future.result())
        result = weakref.ref(results.get())
        del future
        gc.collect(0)
        assert result() is None


def test_a_failure_of_the_source_analysis_does_not_reach_the_script(strict, monkeypatch):
    from samebits._hazards import origins

    calls = []
    monkeypatch.setattr(origins, "trace_seed", lambda *_: calls.append(1) or [][0])
    random.seed(3)
    assert calls


@pytest.mark.parametrize("library", ["cv2", "numba", "numpy.random", "sklearn", "triton"])
def test_a_library_that_the_script_has_barred_is_left_alone(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    samebits.enable(strict=True)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(samebits.enable).result()
    assert samebits.status().verdict == "portable"
