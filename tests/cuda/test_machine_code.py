"""What nvcc made of the kernels, read from the PTX in the installed library."""

import ctypes
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import samebits
import torch

LIBRARY = Path(samebits.__file__).parent / "lib/libsamebits_cuda.so"
pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")

FLOAT = re.compile(r"b?f(16|32|64)(x2)?|tf32|e[45]m[23]x2")
# These never round.
EXACT = set("abs copysign ld max min mov neg selp set setp shfl st testp".split())
ROUNDED = set("add div fma mul rcp sqrt sub".split())
TUNED = re.compile(
    "TiledGemm|UntiledGemm|AttentionKernel|FoldSegment|SoftmaxRow|Everyday|CellUnit|CellStep"
    "|ScatterRuns|RandomBlock|NormalizeLine|LineGradients|OptimizerKernel|NormBlocks"
)


def faults_in(ptx):
    """The instructions whose result could differ between GPUs, or from IEEE 754's."""
    faults = set()
    for instruction in set(re.findall(r"^\s*(?:@!?%\w+\s+)?([a-z][\w.:]*)\s", ptx, re.M)):
        name, *parts = instruction.split(".")
        types = [part for part in parts if FLOAT.fullmatch(part)]
        if not types:
            continue
        if name == "cvt":
            rounds_to_whole = any(part in parts for part in ("rni", "rzi", "rmi", "rpi"))
            good = "rn" in parts or rounds_to_whole or types == ["f64", "f32"]
        else:
            good = name in EXACT or (name in ROUNDED and "rn" in parts)
        if not good or {"ftz", "approx", "full", "sat"} & set(parts):
            faults.add(instruction)
    return faults


def kernels_in(ptx):
    return re.findall(r"\.entry (\w+)", ptx)


def assemble(ptx, architecture, folder, is_wanted=bool):
    """The bytes that each wanted kernel spills."""
    wanted = list(filter(is_wanted, kernels_in(ptx)))
    if not wanted:
        return {}
    (folder / "kernels.ptx").write_text(ptx)
    command = ["ptxas", "-v", f"-arch=sm_{architecture}", "-e", ",".join(wanted), "kernels.ptx"]
    report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    found = re.findall(r"Function properties for (\S+)\s.*?(\d+) bytes spill stores", report)
    return {name: int(spilled) for name, spilled in found}


@pytest.fixture(scope="module")
def modules():
    found = re.findall(rb"\.version \d+\.\d+\s+\.target sm_75[^\0]*", LIBRARY.read_bytes())
    return [module.decode() for module in found]


def test_the_library_carries_ptx_for_every_kernel_that_it_launches(modules):
    launched = re.findall(rb"_ZN8samebits4cuda5entry\w+(?=\0)", LIBRARY.read_bytes())
    carried = {name for name in kernels_in("".join(modules)) if name.startswith("_ZN8samebits")}
    assert carried == {name.decode() for name in launched}
    assert set(TUNED.findall("".join(modules))) == set(TUNED.pattern.split("|"))


def test_every_floating_point_instruction_is_exactly_defined(modules):
    assert "fma.rn.f32" in "".join(modules)
    assert faults_in("".join(modules)) == set()


@pytest.mark.parametrize(
    "architecture", [90, *(pytest.param(n, marks=pytest.mark.slow) for n in (75, 80, 100, 120))]
)
def test_no_tuned_kernel_spills_registers(modules, architecture, tmp_path_factory):
    def assemble_tuned(module, folder):
        return assemble(module, architecture, folder, TUNED.search)

    folders = [tmp_path_factory.mktemp("ptx") for _ in modules]
    spills = {}
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(assemble_tuned, modules, folders):
            spills |= {name: size for name, size in found.items() if TUNED.search(name)}
    assert len(spills) >= 40
    assert {name: size for name, size in spills.items() if size} == {}


@pytest.mark.slow
def test_the_untuned_kernels_assemble(modules, tmp_path):
    def is_untuned(name):
        return not TUNED.search(name)

    kernels = [name for module in modules for name in assemble(module, 75, tmp_path, is_untuned)]
    assert len(kernels) >= 40


def test_the_checks_find_planted_faults(tmp_path):
    (tmp_path / "bad.cu").write_text("""
        __global__ void sloppy(float* x) {
          atomicAdd(x, x[1] * x[2]);
          x[3] = __fdividef(x[4], x[5]) + __fadd_rz(x[6], x[7]);
        }
        __global__ void __launch_bounds__(1024, 2) crowded(volatile float* x) {
          float kept[80];
          for (int i = 0; i < 80; ++i) kept[i] = x[i];
          for (int i = 0; i < 80; ++i) x[i] = kept[79 - i];
        }
    """)
    subprocess.run(["nvcc", "-arch=sm_75", "-ptx", "bad.cu"], cwd=tmp_path, check=True)
    ptx = (tmp_path / "bad.ptx").read_text()
    assert faults_in(ptx) >= {"atom.global.add.f32", "mul.f32", "div.approx.f32", "add.rz.f32"}
    assert faults_in("\tadd.rn.ftz.f32 %f1, %f2, %f3;")
    assert any(assemble(ptx, 90, tmp_path).values())


def test_the_library_loads_and_keeps_its_cuda_runtime_to_itself():
    library = ctypes.CDLL(str(LIBRARY))
    assert hasattr(library, "samebits_open_gpu") and not hasattr(library, "cudaSetDevice")


@pytest.mark.skipif(not torch.version.cuda, reason="this PyTorch has no CUDA")
def test_pytorch_has_the_function_that_gives_its_stream():
    library = ctypes.CDLL("libtorch_cuda.so", os.RTLD_NOLOAD)
    assert hasattr(library, "aoti_torch_get_current_cuda_stream")
