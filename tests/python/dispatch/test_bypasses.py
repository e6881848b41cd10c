"""Kernels that are launched past the dispatcher."""

import contextlib

import pytest

import samebits
import torch


def test_a_triton_kernel_is_reported(lenient):
    triton = pytest.importorskip("triton")

    @triton.jit
    def kernel(pointer):
        pass

    with contextlib.suppress(RuntimeError, ValueError):  # it needs a GPU, and a tensor on it
        kernel[(1,)](torch.ones(1))
    (finding,) = samebits.status().findings
    assert (finding.op, finding.level) == ("a Triton kernel", "unverified")
    assert "test_bypasses.py" in finding.location


def test_a_compiled_package_is_refused(strict):
    from torch._inductor.package.package import AOTICompiledModel

    with pytest.raises(RuntimeError, match="a compiled package runs past the dispatcher"):
        AOTICompiledModel(None)(torch.ones(1))
