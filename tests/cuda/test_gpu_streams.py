"""Random numbers on a GPU."""

import ast
import threading
from concurrent.futures import ThreadPoolExecutor

import mock_log
import pytest
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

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
        torch.cuda.manual_seed_all(5)
        torch.manual_seed(5)
        first = draws(device)
        torch.cuda.manual_seed_all(5)
        return [*first, *draws(device)]

    same_bits(work)
    assert samebits.status().verdict == "portable"


def test_another_seed_gives_the_gpu_its_own_stream_and_the_verdict_says_so(gpu):
    torch.cuda.manual_seed_all(6)
    with pytest.raises(RuntimeError, match="a CPU run would differ"):
        torch.rand(3, device=gpu)
    samebits.enable()
    torch.cuda.manual_seed_all(6)
    before = torch.get_rng_state()
    assert fingerprint(draws(gpu)) == fingerprint(draws("cpu", torch.Generator().manual_seed(6)))
    assert torch.get_rng_state().equal(before)
    assert samebits.status().verdict == "machine"

    saved = samebits.state_dict()
    expected = fingerprint(draws(gpu))
    torch.manual_seed(9)
    samebits.load_state_dict(saved)
    assert fingerprint(draws(gpu)) == expected


def test_a_gpus_own_stream_resumes_before_cuda_has_started(gpu, python, tmp_path):
    samebits.enable()
    torch.cuda.manual_seed_all(6)
    torch.rand(3, device=gpu)
    torch.save(samebits.state_dict(), tmp_path / "state")
    expected = torch.rand(3, device=gpu).tolist()
    source = f"""
        import samebits, torch
        samebits.load_state_dict(torch.load("state"))
        print(torch.rand(3, device="{gpu}").tolist())
    """
    assert python("-m", "samebits", "run", "train.py", source=source).stdout == f"{expected}\n"


def on_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize("run", [lambda work: work(), on_a_thread], ids=["main", "thread"])
def test_restoring_the_gpus_generator_replays_its_draws_and_no_others(gpu, run):
    def work():
        draws(gpu)
        state = torch.cuda.get_rng_state(gpu)
        first = [*draws(gpu), torch.rand(5), *draws(gpu)]
        with torch.random.fork_rng([gpu]):
            torch.manual_seed(8)
            draws(gpu)
        torch.cuda.set_rng_state(state, gpu)
        second = [*draws(gpu), torch.rand(5), *draws(gpu)]
        same = [a.equal(b) for a, b in zip(first, second, strict=True)]
        assert same == [True] * 6 + [False] + [True] * 6
        assert fingerprint(draws(gpu)) not in (fingerprint(first[:6]), fingerprint(first[7:]))

    run(work)
    assert samebits.status().verdict == "portable"


def test_other_ops_after_a_restored_state_repeat_too(gpu):
    state = torch.cuda.get_rng_state(gpu)
    draws(gpu)
    found = []
    for _ in range(3):
        torch.cuda.set_rng_state(state, gpu)
        found.append(fingerprint([torch.randperm(999, device=gpu), *draws(gpu)]))
        torch.rand(3)
    assert len(set(found)) == 1


def test_the_state_is_a_seed_and_a_growing_offset(gpu):
    torch.manual_seed(12)
    generator = torch.cuda.default_generators[gpu.index]
    offsets = []
    for _ in range(3):
        seed, offset = torch.cuda.get_rng_state(gpu).view(torch.int64).tolist()
        assert (seed, offset, offset % 4) == (12, generator.get_offset(), 0)
        offsets.append(offset)
        torch.rand(3, device=gpu)
    assert 0 == offsets[0] < offsets[1] < offsets[2]


def test_restoring_both_generators_or_the_cpus_goes_on_as_the_cpu_would(gpu, same_bits):
    def work(device):
        found = draws(device)
        for gpus in ([gpu], []):
            with torch.random.fork_rng(gpus):
                found += draws(device)
            found += [*draws("cpu"), *draws(device), *draws("cpu")]
        states = torch.get_rng_state(), torch.cuda.get_rng_state(gpu)
        for _ in range(2):
            torch.manual_seed(3)
            found += [*draws("cpu"), *draws(device)]
        torch.cuda.set_rng_state(states[1], gpu)
        torch.set_rng_state(states[0])
        return [*found, *draws(device), *draws("cpu")]

    same_bits(work)


def test_a_threads_checkpointing_leaves_the_main_stream_alone(gpu, same_bits):
    def work(device):
        forked, drawn = threading.Event(), threading.Event()

        def fork():
            with torch.random.fork_rng([gpu]):
                forked.set()
                drawn.wait()

        thread = threading.Thread(target=fork)
        thread.start()
        forked.wait()
        found = draws(device)
        drawn.set()
        thread.join()
        return [*found, *draws(device)]

    same_bits(work)


def test_a_moved_offset_gives_numbers_of_its_own_and_the_verdict_says_so(gpu):
    generator = torch.cuda.default_generators[gpu.index]
    generator.set_offset(400)
    with pytest.raises(RuntimeError, match="took the GPU off the CPU's random stream"):
        torch.rand(3, device=gpu)
    samebits.enable()
    found = []
    for offset in (400, 404, 2**50, 400):
        generator.set_offset(offset)
        found.append(torch.randint(2**40, (500,), device=gpu).tolist())
        torch.rand(1)
    assert found[0] == found[3] and len({n for numbers in found for n in numbers}) == 1500
    assert samebits.status().verdict == "machine"


def test_pytorchs_own_draws_leave_the_gpu_on_the_stream(gpu):
    with samebits.disabled():
        torch.rand(3, device=gpu)
    state = torch.get_rng_state()
    found = fingerprint(draws(gpu))
    torch.set_rng_state(state)
    assert found == fingerprint(draws("cpu"))


def test_resuming_in_another_process(gpu, python):
    source = """
        import sys, torch
        torch.manual_seed(4)
        step = lambda: print(torch.rand(2, device="cuda").tolist(), torch.rand(1).item())
        if sys.argv[1] == "first":
            step(), step()
            torch.save([torch.get_rng_state(), torch.cuda.get_rng_state()], "states")
            step()
            sys.exit()
        cpu, gpu = torch.load("states")
        torch.cuda.init()
        torch.cuda.set_rng_state(gpu)
        try:
            step()
        except RuntimeError as error:
            print(str(error).splitlines()[0])
        torch.set_rng_state(cpu)
        step()
    """
    run = "-m", "samebits", "run", "--strict", "train.py"
    first, resumed = python(*run, "first", source=source), python(*run, "resumed")
    refusal, step = resumed.stdout.splitlines()
    assert step == first.stdout.splitlines()[-1]
    assert "restore torch.get_rng_state() with it" in refusal


def test_integers_come_from_pinned_memory(gpu, log):
    lines = log.of(lambda: draws(gpu))
    assert mock_log.waits(lines) == 0
    assert sum(line[:2] == ["COPY", "H2D"] for line in lines) == 3


def test_pytorchs_attention_draws_its_dropout_from_the_saved_stream(gpu):
    samebits.enable(level="machine", strict=True)
    x = torch.ones(1, 2, 16, 64, device=gpu, dtype=torch.float16)
    seen = []

    def attention(keys, *args, **kwargs):
        seen.append(fingerprint(torch.cuda.get_rng_state(gpu)))
        return stock.call_boxed(keys, *args, **kwargs)

    name = "aten::_scaled_dot_product_efficient_attention"
    stock = torch.library.get_kernel(name, "CUDA")
    with (
        torch.library._scoped_library("aten", "IMPL") as library,
        sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION),
    ):
        library.impl(name, attention, "CUDA", with_keyset=True, allow_override=True)
        saved = samebits.state_dict()
        after = []
        for _ in range(2):
            samebits.load_state_dict(saved)
            for rate in (0.5, 0.5, 0):
                F.scaled_dot_product_attention(x, x, x, dropout_p=rate)
            after.append(fingerprint(draws(gpu)))
    assert seen[:3] == seen[3:] and len(set(seen)) == 3 and after[0] == after[1]
    assert [finding.op for finding in samebits.status().findings if "cuda" in finding.op] == []


def test_shards_differ_and_replicas_agree(gpu, python):
    source = """
        import torch, torch.distributed as dist
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard
        from torch.distributed.tensor import Replicate, Shard, rand
        import samebits
        from ranks.launch import on_ranks

        def initialise():
            torch.manual_seed(7)
            torch.rand(1 + dist.get_rank())  # the CPUs' streams are now apart
            torch.cuda.set_device(dist.get_rank() % torch.cuda.device_count())
            mesh = init_device_mesh("cuda", (2,), backend_override={0: "gloo"})
            parts = [rand(8, 5, device_mesh=mesh, placements=[p]) for p in (Replicate(), Shard(0))]
            with torch.device("meta"):
                layers = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.Linear(5, 8))
            for layer in fully_shard(layers, mesh=mesh).to_empty(device="cuda"):
                layer.reset_parameters()
                parts.append(layer.weight)
            parts.append(rand(8, 5, device_mesh=mesh, placements=[Replicate()]))
            return [samebits.fingerprint(p.to_local()) for p in parts], samebits.status().verdict

        print(on_ranks(2, initialise))
    """
    done = python("-m", "samebits", "run", "train.py", source=source)
    assert done.returncode == 0, done.stderr
    (first, verdict), (second, _) = ast.literal_eval(done.stdout.splitlines()[-1])
    assert [a == b for a, b in zip(first, second, strict=True)] == [True, False, False, False, True]
    assert len({*first, *second}) == 8
    assert verdict == "machine" and "DTensor" in done.stderr
