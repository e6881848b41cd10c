"""Every op is ours, exact, or reported."""

import inspect
import re
import threading

import pytest
from torch.linalg import eig

import samebits
import torch
import torch.distributed as dist

QUANTIZED = torch._empty_affine_quantized([2], dtype=torch.quint8)


def reported():
    return {finding.op: finding.level for finding in samebits.status().findings}


def racy():
    """PyTorch has no deterministic way to resize a quantized tensor."""
    torch.ops.aten.resize(QUANTIZED, [4])


@pytest.mark.usefixtures("lenient")
def test_a_missing_kernel_is_named_once_with_the_line(capfd):
    for _ in range(2):
        result, line = eig(torch.zeros(2, 2)), inspect.currentframe().f_lineno
    assert result.eigenvalues.tolist() == [0, 0]
    status = samebits.status()
    (finding,) = status.findings
    assert (status.verdict, finding.op) == ("machine", "aten::linalg_eig")
    assert finding.location.endswith(f"test_verdict.py:{line}")
    assert capfd.readouterr().err.count("aten::linalg_eig") == 1


@pytest.mark.usefixtures("lenient")
@pytest.mark.parametrize(
    ("call", "op", "reason"),
    [
        (lambda: torch.ones(2).cfloat().tan(), "aten::tan", "complex64"),
        (lambda: torch.kaiser_window(5), "aten::kaiser_window", "no samebits kernel"),
        (lambda: torch.eye(2).to_sparse().sin(), "aten::sin", "SparseCPU"),
        (lambda: torch.quasirandom.SobolEngine(1).draw(2), "aten::_sobol_engine_draw", "kernel"),
    ],
)
def test_less_usual_routes_are_reported(call, op, reason):
    call()
    assert any(f.op == op and reason in f.reason for f in samebits.status().findings)


@pytest.mark.usefixtures("lenient")
def test_the_backward_pass_and_other_threads_are_watched():
    x = torch.ones(2, requires_grad=True)
    x.register_hook(lambda g: torch.kaiser_window(2))
    x.sum().backward()
    thread = threading.Thread(target=lambda: eig(torch.eye(2)))
    thread.start()
    thread.join()
    assert set(reported()) == {"aten::kaiser_window", "aten::linalg_eig"}


@pytest.mark.usefixtures("lenient")
@pytest.mark.filterwarnings("error")
def test_a_racy_kernel_is_unverified_and_pytorchs_switches_are_put_back():
    racy()
    assert reported() == {"aten::resize": "unverified"}
    assert not torch.are_deterministic_algorithms_enabled()
    assert torch.utils.deterministic.fill_uninitialized_memory


@pytest.mark.usefixtures("strict")
def test_data_movement_integers_and_meta_tensors_keep_the_verdict():
    x = torch.arange(12).view(3, 4)
    torch.cat([x, x.t().reshape(3, 4)]).flip(0).cumsum(1).remainder(5).sort().values.unique()
    torch.ones(3, dtype=torch.complex64).repeat(2).roll(1).clone()
    eig(torch.ones(3, 3, device="meta"))
    assert samebits.status().verdict == "portable"


@pytest.mark.usefixtures("strict")
def test_strict_raises_and_changes_nothing():
    x = torch.full((2,), 3, dtype=torch.complex64)
    with pytest.raises(RuntimeError, match="aten::linalg_eig has no samebits kernel"):
        eig(torch.eye(2), out=(x, x.new_empty(2, 2)))
    assert x.tolist() == [3, 3]
    assert samebits.status().verdict == "portable"


def test_strict_at_the_machine_level_refuses_only_races(capfd):
    samebits.enable(level="machine", strict=True)
    capfd.readouterr()
    eig(torch.eye(2))
    with pytest.raises(RuntimeError, match="resize has no deterministic kernel"):
        racy()
    assert samebits.status().verdict == "machine"
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("key", ["CPU", "CompositeImplicitAutograd", "CompositeExplicitAutograd"])
@pytest.mark.parametrize("defined_first", [True, False])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_third_party_ops_are_unverified(key, defined_first, mode):
    x = torch.ones(2)
    if not defined_first:
        samebits.enable()
    with torch.library._scoped_library("elsewhere", "DEF") as library:
        library.define("same(Tensor x) -> Tensor")
        op = torch.ops.elsewhere.same
        library.impl("same", torch.clone, key)
        samebits.enable()
        with mode():
            assert op(x).tolist() == [1, 1]
    assert reported() == {"elsewhere::same": "unverified"}


@pytest.mark.usefixtures("strict")
def test_custom_ops_are_refused_from_their_first_call():
    x = torch.ones(2)

    @torch.library.custom_op("custom::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(2 * x.numpy())

    @torch.library.custom_op("custom::make", mutates_args=(), device_types="cpu")
    def make(device: torch.device) -> torch.Tensor:
        return torch.empty(0)

    for call in (lambda: double(x), lambda: make(torch.device("cpu"))):
        with pytest.raises(RuntimeError, match=r"custom::\w+ is not one of PyTorch's core ops"):
            call()


@pytest.mark.usefixtures("lenient")
def test_collectives_without_a_fixed_order_are_reported(tmp_path):
    dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        dist.broadcast(torch.ones(2), 0)
        dist.all_reduce(torch.ones(2, dtype=torch.int64))
        dist.all_reduce(torch.ones(2))
        assert reported() == {}
        dist.group.WORLD.allreduce([torch.ones(2), torch.ones(2)]).wait()
        dist.group.WORLD._get_backend(torch.device("cpu")).allreduce([torch.ones(2)]).wait()
    finally:
        dist.destroy_process_group()
    assert reported() == {"c10d::allreduce_": "unverified", "Backend.allreduce": "unverified"}


def noise():
    torch.manual_seed(1)
    return torch.randn(5).tolist()


def test_disable_gives_pytorch_back_and_enable_starts_afresh():
    stock = noise()
    samebits.enable()
    samebits.enable()
    assert noise() != stock
    eig(torch.eye(2))
    samebits.disable()
    samebits.disable()
    assert noise() == stock
    assert (samebits.status().enabled, samebits.status().verdict) == (False, "unverified")
    samebits.enable()
    assert samebits.status().verdict == "portable"


def test_a_disabled_block_covers_its_own_thread_and_lowers_the_verdict():
    stock = noise()
    samebits.enable(strict=True)
    elsewhere = []
    with samebits.disabled():
        with samebits.disabled():
            torch.ones(2).clone()
        assert samebits.status().verdict == "portable"
        assert noise() == stock
        thread = threading.Thread(target=lambda: elsewhere.extend(noise()))
        thread.start()
        thread.join()
    assert noise() == elsewhere != stock
    assert reported() == {"samebits.disabled": "unverified"}


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"seed": -1}, ValueError, "from 0 to"),
        ({"seed": 2**32}, ValueError, "from 0 to"),
        ({"seed": 1.5}, TypeError, "integer"),
        ({"level": "fast"}, ValueError, "'fast'"),
    ],
)
def test_bad_options_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        samebits.enable(**options)
    assert not samebits.status().enabled


def test_an_unavailable_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("SAMEBITS_ISA", "mmx")
    with pytest.raises(ValueError, match=r"SAMEBITS_ISA=mmx .* choose from .*scalar"):
        samebits.enable()
    assert not samebits.status().enabled


def test_the_line_at_exit_groups_findings_and_leads_with_the_worst(project):
    source = """
        import os, random, samebits, torch
        z = torch.complex(torch.ones(4), torch.ones(4))
        z.sin().cos().tan().sinh().cosh().tanh().asin().acos()
        torch.linalg.eig(torch.eye(2))
        torch.kaiser_window(2)
        z.atan()
        random.seed(os.getpid())
        random.Random(os.getpid()).shuffle(names := [1, 2]); os.environ.get(str(names))
        print(len(samebits.status().findings))
    """
    done = project.run(source)
    *_, warning, line = done.stderr.splitlines()
    assert warning.startswith("samebits: warning: a generator was seeded from the process id")
    assert warning.endswith("(train.py:8)")
    assert "| because the generator of `random` was seeded from the process id" in line
    assert len(line) < 350
    listed = line.count("(train.py:")
    counted = sum(map(int, re.findall(r"(\d+) more", line)))
    assert listed + counted == int(done.stdout) > 8
