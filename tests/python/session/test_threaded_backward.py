"""A backward pass adds in one order, whichever threads built the graph."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import samebits
import torch
from torch import nn

ITEMS = range(12)


def on_executor(part):
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(part, ITEMS))


def on_pool(part):
    with ThreadPool(3) as pool:
        return pool.map(part, ITEMS, chunksize=1)


def on_prefetch(part):
    return list(samebits.prefetch(part, ITEMS, threads=3))


def on_own_workers(part):
    jobs, parts = queue.Queue(), [None] * len(ITEMS)
    for job in [*ITEMS, None, None, None]:
        jobs.put(job)

    def work():
        while (item := jobs.get()) is not None:
            parts[item] = part(item)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return parts


def gradients(share_out, slow, derive):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    x = torch.randn(len(ITEMS), 4, 4)

    def part(item):
        time.sleep(0.02 if item == slow else 0.001)
        return net(x[item]).square().mean()

    return samebits.fingerprint(derive(sum(share_out(part)), list(net.parameters())))


def by_backward(loss, weights):
    loss.backward()
    return [weight.grad for weight in weights]


@pytest.mark.parametrize("share_out", [on_executor, on_pool, on_prefetch, on_own_workers])
@pytest.mark.parametrize("derive", [by_backward, torch.autograd.grad])
def test_gradients_are_those_of_one_thread(strict, share_out, derive):
    alone = gradients(lambda part: map(part, ITEMS), None, derive)
    assert [gradients(share_out, slow, derive) for slow in (0, 4)] == [alone, alone]
