"""PyTorch's own op samples, as a search for wrong values and wrong `portable` verdicts."""

import json
import sys
from pathlib import Path

import pytest

SWEEP = Path(__file__).with_name("opinfo_sweep.py")
ANOTHER_MACHINE = {
    "ATEN_CPU_CAPABILITY": "default",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "MKL_CBWR": "COMPATIBLE",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2",
    "OMP_NUM_THREADS": "3",
    "SAMEBITS_ISA": "scalar",
    "FLUSH_TO_ZERO": "1",
}
# PyTorch's float64 gradient multiplies by a float32 sixth.
LESS_EXACT_IN_PYTORCH = {("nn.functional.hardsigmoid", "float64")}


def sweep(project, dtype, **variables):
    done = project.call(sys.executable, SWEEP, dtype, "10", **variables)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    "dtype",
    ["float32"]
    + [pytest.param(name, marks=pytest.mark.slow) for name in ("float64", "bfloat16", "int64")],
)
def test_portable_calls_are_right_and_the_same_on_another_machine(project, dtype):
    here = sweep(project, dtype)
    wrong = [line for line in here if line.get("problem")]
    assert [line for line in wrong if (line["op"], dtype) not in LESS_EXACT_IN_PYTORCH] == []
    there = sweep(project, dtype, **ANOTHER_MACHINE)
    pairs = [
        (a, b)
        for a, b in zip(here, there, strict=True)
        if "inputs" in a and a["inputs"] == b.get("inputs")
    ]
    assert len(pairs) > 1000
    assert [a for a, b in pairs if a["results"] != b["results"]] == []
