"""Choosing the version, what carries it, and its golden fingerprints."""

import json

import pytest
import torch.nn.functional as F
from golden import check_golden
from numerics_2_cases import CASES

import samebits
import torch
from samebits._torch import _native


def bits_of(name, numerics):
    samebits.enable(7, strict=True, numerics=numerics)
    return samebits.fingerprint(CASES[name]())


@pytest.mark.parametrize("name", CASES)
def test_golden_fingerprints_on_each_instruction_set(name, monkeypatch):
    first = bits_of(name, 1)
    for threads, isa in enumerate(_native.available_isas(), 1):
        monkeypatch.setenv("SAMEBITS_ISA", isa)
        torch.set_num_threads(threads)
        check_golden(f"numerics 2: {name}", second := bits_of(name, 2))
    assert bits_of(name, 1) == first != second


def test_the_version_lasts_until_it_is_chosen_again_or_samebits_ends():
    samebits.enable(numerics=2)
    samebits.enable(1)
    assert samebits.status().numerics == 2
    samebits.disable()
    samebits.enable()
    assert samebits.status().numerics == 1


@pytest.mark.parametrize("bad", [0, 3, "2", True])
def test_an_unknown_version_is_refused(bad):
    with pytest.raises(ValueError, match="must be 1 or 2"):
        samebits.enable(numerics=bad)
    assert not samebits.status().enabled


def test_a_backward_pass_keeps_its_forward_passs_version(numerics_2):
    x = torch.randn(1, 1, 300, 4, requires_grad=True)
    out = F.scaled_dot_product_attention(x, x, x).sum()
    expected = torch.autograd.grad(out, x, retain_graph=True)
    samebits.enable(numerics=1)
    assert samebits.fingerprint(torch.autograd.grad(out, x)) == samebits.fingerprint(expected)


def test_draws_resolve_what_float32s_steps_cannot(numerics_2):
    def drawn(fill):
        torch.manual_seed(4)
        return fill(torch.empty(1000))

    units = drawn(lambda x: x.double().uniform_())
    for p, expected in ((units, False), (units + 2**-52, True)):
        assert (drawn(lambda x, p=p: x.bernoulli_(p)) == expected).all()
    least = units.min().item()
    assert drawn(lambda x: x.bernoulli_(least)).sum() == 0
    assert drawn(lambda x: x.bernoulli_(least + 2**-52)).sum() == 1
    assert drawn(torch.Tensor.exponential_).equal((-torch.log1p(-units)).float())


def test_a_state_from_the_other_version_is_refused(numerics_2):
    state = samebits.state_dict()
    samebits.load_state_dict(state)
    samebits.enable(numerics=1)
    with pytest.raises(ValueError, match=r"version 2, and this run has version 1.*--numerics 2"):
        samebits.load_state_dict(state)


def test_children_recordings_and_comparisons_carry_the_version(project):
    source = """
        import subprocess, sys, samebits, torch
        samebits.enable(3)
        child = "import samebits._session as s; print(s.numerics_in_force())"
        subprocess.run([sys.executable, "-c", child])
        torch.empty(9).exponential_().sum().item()
        """
    second = project.run(source, "--numerics", "2", "--record", "second")
    assert second.stdout == "2\n" and " | numerics 2 | " in second.stderr
    assert " | numerics 2 | " in project.run(source, "--expect", "second").stderr
    refused = project.samebits("run", "--numerics", "1", "--expect", "second", "train.py")
    assert refused.returncode == 2 and "recorded under numerics 2, not 1" in refused.stderr
    project.run(source.replace("(3)", "(3, numerics=1)"), "--numerics", "2", "--record", "first")
    cause = json.loads(project.samebits("diff", "--json", "first", "second").stdout)["cause"]
    assert cause["kind"] == "numerics"
    assert cause["what"].startswith("The first run used numerics 1, and the second numerics 2.")


def test_ranks_that_disagree_get_an_error(project):
    done = project.run(
        """
        import os, samebits, torch, torch.distributed as dist
        rank = int(os.fork() == 0)
        samebits.enable(numerics=1 + rank)
        store = dist.FileStore("store", 2)
        try:
            dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
        except RuntimeError as error:
            print(error, flush=True)
        store.set(str(rank), "")
        store.wait(["0", "1"])
        os._exit(0)
        """,
        GLOO_SOCKET_IFNAME="lo",
    )
    assert done.stdout.count("on another. Give every rank the same --numerics.") == 1
