"""Each op's signature is checked against PyTorch's schema, and a declined call says why."""

import pytest

import samebits
import torch

CHANGED_OP = """
    import torch, samebits
    library = torch.library.Library("torchvision", "DEF")
    library.define("nms({arguments}) -> Tensor")
    library.impl("nms", lambda *_: torch.tensor([7]), "CPU")
    print(torch.ops.torchvision.nms(torch.rand(1, 4), torch.rand(1), 0.5{more}).item())
    print(*(finding.reason for finding in samebits.status().findings))
"""


def test_every_signature_fits_this_pytorch(project):
    done = project.run("import torch; torch.ones(2).exp()")
    assert len(done.stderr.splitlines()) == 1, done.stderr


@pytest.mark.parametrize(
    ("arguments", "more", "complaint"),
    [
        ("Tensor boxes, Tensor scores, float iou_threshold", "", "it has no argument `dets`"),
        ("Tensor dets, Tensor scores, float iou_threshold, bool soft=False", ", True", "`soft`"),
    ],
)
def test_a_changed_op_runs_its_own_kernel_and_is_named(project, arguments, more, complaint):
    done = project.run(CHANGED_OP.format(arguments=arguments, more=more))
    result, reason = done.stdout.splitlines()
    assert result == "7"
    assert complaint in reason


def test_a_new_argument_at_its_default_is_still_served(project):
    arguments = "Tensor dets, Tensor scores, float iou_threshold, bool soft=False"
    assert project.run(CHANGED_OP.format(arguments=arguments, more="")).stdout == "0\n\n"


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: torch.ones((2,) * 9).sum(), "it needs at most 8 dimensions"),
        (lambda: torch.ones(2, dtype=torch.float8_e5m2).float(), "float8_e5m2"),
    ],
)
def test_a_declined_call_gives_its_reason(lenient, call, reason):
    call()
    assert any(reason in finding.reason for finding in samebits.status().findings)
