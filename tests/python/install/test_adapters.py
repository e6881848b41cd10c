"""Choosing the adapter for the installed PyTorch."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import samebits
import torch
from samebits._adapters import find_adapter

MINOR = ".".join(torch.__version__.split(".")[:2])


def refusal():
    with pytest.raises(ImportError) as error:
        find_adapter()
    cause, _, command = str(error.value).partition(" To fix it, run: ")
    assert shlex.split(command)[:4] == [sys.executable, "-m", "pip", "install"]
    return cause, shlex.split(command)[-1]


def test_a_pytorch_without_an_adapter_gets_the_command_that_builds_one(project, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "9.1.0.dev20300101+cpu")
    cause, source = refusal()
    assert f"{MINOR}." in cause and "PyTorch 9.1.0.dev20300101 is installed" in cause
    subprocess.run(["tar", "xf", source], cwd=project.folder, check=True)
    words = ["-G", "Ninja", "-B", "build", "-DSAMEBITS_PYTHON=ON"]
    done = project.call(
        "cmake", *words, f"-DPython_EXECUTABLE={sys.executable}", SAMEBITS_CUDA="OFF"
    )
    assert done.returncode == 0, done.stderr
    assert (project.folder / "python/samebits/_adapters.py").exists()


def test_an_old_pytorch_is_refused_before_anything_is_loaded(project):
    source = "import torch, samebits; torch.__version__ = '2.0.1'; samebits.enable()"
    done = project.call(sys.executable, "-c", source)
    assert re.search(r"2.0.1 is installed. To fix it, run: .* install 'torch>=2.10'", done.stderr)


@pytest.mark.parametrize("change", [None, "edit", "remove"])
def test_a_patch_release_is_taken_only_if_its_headers_are_the_same(tmp_path, monkeypatch, change):
    adapter, name = find_adapter(), "c10/core/TensorImpl.h"
    assert name in json.loads((adapter / "headers.json").read_text())
    subprocess.run(["cp", "-rs", Path(torch.__file__).with_name("include"), tmp_path], check=True)
    monkeypatch.setattr(torch, "__version__", f"{MINOR}.99+cu126")
    monkeypatch.setattr(torch, "__file__", str(tmp_path / "__init__.py"))
    for other_build in ("torch/headeronly/version.h", "ATen/Config.h"):
        (tmp_path / "include" / other_build).unlink()
    if change is None:
        assert find_adapter() == adapter
        return
    header = tmp_path / "include" / name
    text = header.read_text()
    header.unlink()
    if change == "edit":
        header.write_text(text.replace("numel_ = 1", "numel_ = 0"))
    assert f"which has another {name}" in refusal()[0]


def test_no_library_brings_an_openmp_runtime_or_a_path_of_the_build():
    libraries = list(Path(samebits.__file__).parent.rglob("*.so"))
    dynamic = subprocess.check_output(["readelf", "--dynamic", *libraries], text=True)
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert "libtorch_cpu.so" in needed and [name for name in needed if "omp" in name] == []
    paths = ":".join(re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic)).split(":")
    assert all(path.startswith("$ORIGIN") for path in paths)


def test_the_core_has_no_variable_in_a_header_that_an_adapter_would_copy():
    core = Path(samebits.__file__).with_name("lib") / "libsamebits_core.so"
    symbols = subprocess.check_output(["nm", "--dynamic", core], text=True)
    assert "kNoName" in symbols
    assert re.findall(r" [uV] (_ZZ?NK?8samebits\w+)", symbols) == []
