"""Checks that the compiled module fits the installed PyTorch, before any of it is loaded."""

import json
import shlex
import sys


def check_torch_version() -> None:
    import torch
    from samebits import _built_for

    built, running = (str(v).partition("+")[0] for v in (_built_for.__version__, torch.__version__))
    if built != running:
        raise ImportError(
            f"this samebits was built for PyTorch {built}, but PyTorch {running} is installed. "
            f"To fix it, run: {_repair_command(built)}"
        )


def _repair_command(built_for: str) -> str:
    pip = [sys.executable, "-m", "pip", "install"]
    source = _installed_source()
    if source.endswith(".whl"):  # a wheel cannot be built again
        return shlex.join([*pip, f"torch=={built_for}"])
    return shlex.join([*pip, "--force-reinstall", "--no-deps", "--no-cache-dir", source])


def _installed_source() -> str:
    from importlib.metadata import distribution

    record = distribution("samebits").read_text("direct_url.json")
    if record is None:
        return "samebits"
    origin = json.loads(record)
    if "vcs_info" in origin:
        return f"{origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return str(origin["url"])
