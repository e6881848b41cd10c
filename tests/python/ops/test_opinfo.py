"""PyTorch's op and module samples, as a search for wrong values and wrong verdicts."""

import json
import sys
from pathlib import Path

import pytest
from project import slow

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


def sweep(project, *arguments, **variables):
    done = project.call(sys.executable, SWEEP, *map(str, arguments), **variables)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def is_pytorchs_wide_tangent(line):
    """It gives the float32 `ldexp` of scalars a float64 tangent. test_functions.py checks ours."""
    narrow, wide = "(torch.Size([]), torch.float32)", "(torch.Size([]), torch.float64)"
    problem = f"[{narrow}, {narrow}] against [{narrow}, {wide}]"
    return (line["op"], line["form"], line["problem"]) == ("ldexp", "jvp", problem)


def right_calls(project, kind, dtype, most):
    lines = sweep(project, kind, dtype, most)
    wrong = [
        line
        for line in lines
        if line.get("problem")
        and not (kind == "transforms" and "against NotImplementedError" in line["problem"])
        and not is_pytorchs_wide_tangent(line)
    ]
    assert wrong == []
    return lines


def on_two_machines(project, kinds, dtype, most):
    """All portable calls must be right."""
    here = right_calls(project, kinds, dtype, most)
    return here, sweep(project, "--only-bits", kinds, dtype, most, **ANOTHER_MACHINE)


def passing_entries(sweeps, kind):
    """Those with every valid call portable, and the others. All portable calls must be the same on
    both machines."""
    here, there = ([line for line in lines if line["kind"] == kind] for lines in sweeps)
    with_results = [(a, b) for a, b in zip(here, there, strict=True) if "inputs" in a]
    pairs = [(a, b) for a, b in with_results if a["inputs"] == b.get("inputs")]
    assert [a for a, b in pairs if a["results"] != b["results"]] == []
    assert len(pairs) > 0.9 * len(with_results)
    assert sum(not a["random"] for a, _ in pairs) > 0.8 * len(pairs)
    reported = {line["op"] for line in here if not line["portable"] and line["form"] != "error"}
    passing = {a["op"] for a, _ in with_results} - reported
    print(f"{kind}: {len(passing)} pass, {len(reported)} reported, {len(here)} calls")
    return passing, reported


@pytest.mark.parametrize("most", [2, slow(400)])
def test_float32_ops_and_every_module(project, most):
    sweeps = on_two_machines(project, "ops,modules", "float32", most)
    passing, reported = passing_entries(sweeps, "ops")
    assert len(passing) >= 600
    assert reported <= {"linalg.eig", "linalg.eigvals"}
    passing, reported = passing_entries(sweeps, "modules")
    assert len(passing) > 100
    assert reported == set()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "float16", "int64"])
def test_ops_in_other_types(project, dtype):
    passing, reported = passing_entries(on_two_machines(project, "ops", dtype, 12), "ops")
    assert len(passing) > 4 * len(reported)


@pytest.mark.slow
def test_complex_ops(project):
    passing, _ = passing_entries(on_two_machines(project, "ops", "complex64", 12), "ops")
    assert len(passing) >= 240


@pytest.mark.slow
def test_badly_scaled_inputs(project):
    lines = sweep(project, "scaled", "float32", 6)
    assert [line for line in lines if line.get("problem")] == []
    assert len({line["op"] for line in lines if "results" in line}) > 450


@pytest.mark.slow
def test_forward_mode_vmap_and_second_derivatives(project):
    lines = right_calls(project, "transforms", "float32", 4)
    for form in ("jvp", "vmap", "second derivative"):
        assert (
            len({line["op"] for line in lines if line["form"] == form and "results" in line}) > 400
        )
