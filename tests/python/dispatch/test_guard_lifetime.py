"""Guards come and go while ops run."""

import sys

import pytest

import samebits
import torch


def reported():
    return [finding.op for finding in samebits.status().findings]


@pytest.mark.usefixtures("lenient")
@pytest.mark.parametrize("key", ["CPU", "CompositeImplicitAutograd"])
def test_an_op_that_was_defined_past_python_is_reported_on_its_first_call(key):
    x = torch.ones(2, requires_grad=True)
    with torch.library._scoped_library("unseen", "DEF") as library:
        library.m.define("twice(Tensor x) -> Tensor")
        library.m.impl("twice", key, lambda x: x + x, False)
        op = torch._C._dispatch_find_schema_or_throw("unseen::twice", "")
        result = torch._C._dispatch_call_boxed(op, x)
    assert result.tolist() == [2, 2]
    assert result.requires_grad
    assert reported() == ["unseen::twice"]


@pytest.mark.usefixtures("lenient")
def test_an_op_can_be_defined_again_with_another_schema():
    for schema, arguments in (("(Tensor x)", ()), ("(Tensor x, int n)", (3,))):
        with torch.library._scoped_library("again", "DEF") as library:
            library.define(f"op{schema} -> Tensor")
            library.impl("op", lambda x, *rest: x.clone(), "CPU")
            assert torch.ops.again.op(torch.ones(1), *arguments).tolist() == [1]
        assert "again::op" not in torch._C._dispatch_get_all_op_names()
    assert reported() == ["again::op"]


def test_a_guard_outlives_its_removal_by_another_thread(project):
    project.write(
        "train.py",
        """
        import threading, time, torch, samebits

        samebits.enable()
        torch.set_num_threads(1)
        x = torch.ones(2500, 2500)
        thread = threading.Thread(target=lambda: print(x.mm(x)[0, 0].item()))
        thread.start()
        while time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) < 0.02:
            time.sleep(0.001)
        samebits.disable()
        """,
    )
    overwrite_freed_memory = "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"
    done = project.call(sys.executable, "train.py", GLIBC_TUNABLES=overwrite_freed_memory)
    assert (done.returncode, done.stdout) == (0, "2500.0\n"), done.stderr
