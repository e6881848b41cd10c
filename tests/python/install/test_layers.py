"""The layering check of `make lint` catches each kind of wrong include."""

import shutil
import sys

import pytest
from project import ROOT


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("spec/map.h", '#include "cpu/simd.h"', "cpu is not below spec"),
        ("cpu/map.cc", '#include "../cuda/launch.h"', "cuda is not below cpu"),
        ("torch/support/call.h", '#include "torch/ops/fused.h"', "ops is not below torch/support"),
        ("composite/taps.cc", "#include <ATen/ATen.h>", "only src/torch may see PyTorch"),
        ("torch/loose.cc", "", "belongs in one of the folders"),
    ],
)
def test_a_wrong_include_is_named(project, file, line, complaint):
    source = shutil.copytree(ROOT / "src", project.folder / "src")
    with (source / file).open("a") as edited:
        print(line, file=edited)
    done = project.call(sys.executable, ROOT / "tools/check_layers.py", ".")
    assert done.returncode == 1
    [fault] = done.stdout.splitlines()
    assert fault.startswith(f"src/{file}:") and complaint in fault
