"""pip install, into environments outside the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from project import Project, slow

import samebits
import torch

ROOT = Path(__file__).parents[3]
SCRIPT = """
    import torch, samebits
    print(torch.__file__, samebits.fingerprint(torch.randn(99).exp()))
"""


def check(project, *command, **variables):
    done = project.call(*command, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_environment(project, with_torch=True):
    """Borrows this environment's PyTorch, and nothing of its samebits or its build tools."""
    check(project, sys.executable, "-m", "venv", "env")
    (packages,) = project.folder.glob("env/lib/*/site-packages")
    for entry in Path(torch.__file__).parents[1].iterdir() if with_torch else ():
        link = packages / entry.name
        if not link.exists() and not entry.name.startswith(("samebits", "scikit_build")):
            link.symlink_to(entry)
    return packages


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository with the working tree's files."""
    project = Project(tmp_path_factory.mktemp("source"))
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_bytes((ROOT / name).read_bytes())
    check(project, "git", "init")
    check(project, "git", "add", ".")
    check(project, "git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy")
    return project.folder


@pytest.mark.slow
@pytest.mark.parametrize("route", ["folder", "wheel", "git", "own source"])
def test_pip_installs_a_working_command_and_keeps_pytorch(project, source, route, monkeypatch):
    monkeypatch.setenv("SKBUILD_BUILD_DIR", "build/pip")  # so that ccache serves the later routes
    packages = make_environment(project)
    requirement = {"folder": source, "git": f"git+file://{source}"}.get(route)
    if route == "own source":
        (requirement,) = Path(samebits.__file__).parent.glob("*.tar.gz")
    if route == "wheel":
        check(project, "env/bin/pip", "wheel", "--no-deps", source)
        (requirement,) = project.folder.glob("*.whl")
        assert b"libhwy" not in zipfile.ZipFile(requirement).read(
            "samebits/lib/libsamebits_core.so"
        )
    log = check(project, "env/bin/pip", "install", "--verbose", requirement)
    assert "Collecting torch" not in log
    project.write("train.py", SCRIPT)
    output = check(project, "env/bin/samebits", "run", "--strict", "train.py")
    samebits.enable(strict=True)
    expected = samebits.fingerprint(torch.randn(99).exp())
    assert output == f"{packages}/torch/__init__.py {expected}\n"


@pytest.mark.parametrize("with_torch", [slow(False), True])
def test_the_build_asks_for_pytorch_only_where_there_is_none(project, with_torch):
    make_environment(project, with_torch)
    # As under pip's isolation: the build tools come through PYTHONPATH, and the rest is hidden.
    (project.folder / "tools").mkdir()
    for name in ("scikit_build_core", "packaging", "pathspec"):
        (project.folder / "tools" / name).symlink_to(Path(torch.__file__).parents[1] / name)
    project.write("tools/sitecustomize.py", "import sys; sys.path.pop()")
    query = f"import os, build_backend as b; os.chdir({str(ROOT)!r}); "
    query += "print(b.get_requires_for_build_wheel())"
    paths = f"{project.folder}/tools:{ROOT}/tools"
    answer = check(project, project.folder / "env/bin/python", "-c", query, PYTHONPATH=paths)
    assert ("torch" in answer) == (not with_torch)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """The build's search for nvcc, on a machine with the given GPUs, driver and nvcc."""
    monkeypatch.syspath_prepend(ROOT / "tools")
    monkeypatch.delenv("SAMEBITS_CUDA", raising=False)
    import locate_nvcc

    def describe(gpus, driver, release=None, compiles=True):
        nvcc = tmp_path / "bin/nvcc"
        for folder in ("bin", "lib"):
            (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / "lib/libcudart_static.a").touch()
        refusal = "" if compiles else 'test $# -eq 1 || { echo "error: other headers"; exit 1; }\n'
        nvcc.write_text(f"#!/bin/sh\n{refusal}echo release {release}.0 sm_75 sm_80 sm_86 sm_90\n")
        nvcc.chmod(0o755)
        monkeypatch.setattr(locate_nvcc, "installed_gpus", lambda: gpus)
        monkeypatch.setattr(locate_nvcc, "driver_major", lambda: driver)
        monkeypatch.setattr(locate_nvcc, "_candidates", lambda: [nvcc] if release else [])
        return locate_nvcc

    return describe


@pytest.mark.parametrize(
    ("gpus", "driver", "release", "fetches", "codes", "error"),
    [
        ([], 0, None, False, [], None),
        ([], 0, 12, False, ["75", "80", "90"], None),
        ([86], 13, 12, False, ["86"], None),
        ([120], 13, 12, False, ["75"], None),
        ([86], 13, None, True, [], "pip install 'cuda-toolkit[nvcc"),
        ([86], 13, 11, True, [], "pip install 'cuda-toolkit[nvcc"),
        ([86], 12, 13, False, [], "cuda-nvcc=12"),
    ],
)
def test_the_build_finds_or_fetches_an_nvcc_that_suits_the_gpu(
    machine, capsys, gpus, driver, release, fetches, codes, error
):
    search = machine(gpus, driver, release)
    assert search.needs_packages() == fetches
    complaint = search.main("AUTO", "c++")
    assert complaint is None if error is None else error in complaint
    assert capsys.readouterr().out.strip().split(";")[2:] == codes


@pytest.mark.parametrize("gpus", [[], [86]])
def test_an_nvcc_that_cannot_compile_is_named_at_once(machine, capsys, gpus):
    search = machine(gpus, 13, 13, compiles=False)
    complaint = search.main("AUTO", "c++")
    said = capsys.readouterr()
    assert said.out == "" and (complaint is not None) == bool(gpus) == search.needs_packages()
    assert "nvcc cannot compile with c++: error: other headers" in (complaint or said.err)


@pytest.mark.parametrize(("headers", "version"), [(13000, "13.0"), (13020, "13.2"), (None, "13.0")])
def test_the_nvcc_to_fetch_fits_pytorchs_headers(machine, monkeypatch, tmp_path, headers, version):
    search = machine([86], 13)
    for folder in ("torch", "nvidia/cu13/include"):
        (tmp_path / folder).mkdir(parents=True)
    if headers:
        header = tmp_path / "nvidia/cu13/include/cuda_runtime_api.h"
        header.write_text(f"#define CUDART_VERSION  {headers}\n")
    monkeypatch.setattr(search, "locate_torch", lambda: str(tmp_path / "torch"))
    assert search.nvcc_package() == f"cuda-toolkit[nvcc,cccl]=={version}.*"
