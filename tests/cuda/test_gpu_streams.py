"""Random numbers on a GPU."""

import threading

import pytest
import torch.nn.functional as F

import samebits
import torch
from samebits import fingerprint


def draws(device, generator=None):
    where = {"device": device, "generator": generator}
    return [
        torch.randn(70, **where),
        torch.randperm(700, **where),
        torch.rand(3, 3, **where),
        torch.randint(2**40, (5, 130), **where),
        torch.empty(4, 6, device=device).mT.random_(9, generator=generator),
        torch.bernoulli(torch.full((9,), 0.5, device=device), generator=generator),
    ]


def test_the_default_stream_is_the_cpus(same_bits):
    same_bits(
        lambda device: [*draws(device), F.dropout(torch.ones(99, device=device)), *draws("cpu")]
    )


def test_a_threads_stream_serves_the_gpu(same_bits):
    def work(device):
        found = []
        thread = threading.Thread(target=lambda: found.extend(draws(device)))
        thread.start()
        thread.join()
        return [*found, *draws(device)]

    same_bits(work)


def test_a_gpus_generator_yields_what_the_cpus_would(same_bits):
    def work(device):
        generator = torch.Generator(device).manual_seed(11)
        first = draws(device, generator)
        state = generator.get_state()
        second = draws(device, generator)
        restored = torch.Generator(device)
        restored.set_state(state)
        assert fingerprint(draws(device, restored)) == fingerprint(second) != fingerprint(first)
        return [*first, *second, *draws(device)]

    same_bits(work)


def test_seeding_the_gpu_with_the_cpus_seed_changes_nothing(gpu, same_bits):
    def work(device):
        torch.get_device_module(gpu).manual_seed_all(5)
        torch.manual_seed(5)
        first = draws(device)
        torch.get_device_module(gpu).manual_seed_all(5)
        return [*first, *draws(device)]

    same_bits(work)
    assert samebits.status().verdict == "portable"


def test_another_seed_gives_the_gpu_its_own_stream_and_the_verdict_says_so(gpu):
    torch.get_device_module(gpu).manual_seed_all(6)
    with pytest.raises(RuntimeError, match="a CPU run would differ"):
        torch.rand(3, device=gpu)
    samebits.enable()
    torch.get_device_module(gpu).manual_seed_all(6)
    before = torch.get_rng_state()
    assert fingerprint(draws(gpu)) == fingerprint(draws("cpu", torch.Generator().manual_seed(6)))
    assert torch.get_rng_state().equal(before)
    assert samebits.status().verdict == "machine"

    saved = samebits.state_dict()
    expected = fingerprint(draws(gpu))
    torch.manual_seed(9)
    samebits.load_state_dict(saved)
    assert fingerprint(draws(gpu)) == expected


def test_a_graph_cannot_capture_a_random_op(gpu, emulator):
    x = torch.ones(1, 2, 4, 4, device=gpu) * 2
    emulator.emulate_capture(gpu.index, True)
    try:
        F.avg_pool2d(x + x, 2)
        for draw in (F.dropout, lambda x: F.scaled_dot_product_attention(x, x, x, None, 0.5)):
            with pytest.raises(RuntimeError, match="cannot be captured in a CUDA graph"):
                draw(x)
    finally:
        emulator.emulate_capture(gpu.index, False)
