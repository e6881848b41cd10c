"""A build that cannot succeed says so before it fetches or compiles anything."""

import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def ask_backend(project, before="", **variables):
    source = (
        f"import platform; {before}\nimport build_backend as b; b.get_requires_for_build_wheel()"
    )
    done = project.call(sys.executable, "-c", source, PYTHONPATH=str(ROOT / "tools"), **variables)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    return done.stderr


def configure(project, *words, **variables):
    command = ["cmake", "-G", "Ninja", "-S", ROOT, "-B", "build", "-DSAMEBITS_TORCH=OFF", *words]
    done = project.call(*command, **variables)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize(
    ("fact", "value", "message"),
    [
        ("system", "Windows", "WSL2"),
        ("system", "Darwin", "macOS"),
        ("machine", "ppc64le", "ppc64le"),
    ],
)
def test_another_system_is_named(project, fact, value, message):
    assert message in ask_backend(project, f"platform.{fact} = lambda: {value!r}")


def test_a_missing_or_old_compiler_is_named_with_what_to_install(project):
    said = ask_backend(project, CXX="no-such-c++")
    assert "there is no no-such-c++" in said and "apt install g++" in said
    old = "c++ -w -U__GNUC__ -D__GNUC__=10 -U__clang__"
    assert "older than GCC 11" in ask_backend(project, CXX=old)
    status, said = configure(project, CXX=old)
    assert status != 0 and "older than GCC 11" in said


@pytest.mark.parametrize(
    ("header", "minor", "is_taken"), [("highway", 0, False), ("base", 3, True)]
)
def test_an_old_highway_is_passed_over(project, header, minor, is_taken):
    (project.folder / "old/hwy").mkdir(parents=True)
    for name in ("highway", "base"):
        version = f"#define HWY_MAJOR 1\n#define HWY_MINOR {minor}\n#define HWY_PATCH 0\n"
        project.write(f"old/hwy/{name}.h", version if name == header else "")
    missing = project.folder / "missing.tar.gz"
    status, said = configure(
        project,
        f"-DSAMEBITS_HIGHWAY_URL=file://{missing}",
        SAMEBITS_HIGHWAY_INCLUDE=str(project.folder / "old"),
    )
    assert (status == 0) == is_taken
    assert ("Highway 1.0.0, in" in said and "apt install libhwy-dev" in said) != is_taken


def test_a_long_build_shows_its_progress_and_a_failed_one_its_output(project):
    build = "echo '[3/70] Building'; sleep 3; echo the cause; exit 7"
    done = project.call(sys.executable, ROOT / "tools/show_progress.py", "sh", "-c", build)
    assert done.returncode == 7
    assert "3 of 70 files" in done.stdout and "the cause" in done.stderr
