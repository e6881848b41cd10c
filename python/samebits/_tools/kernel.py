"""samebits kernel"""

import json
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from samebits._tools import ToolError


def main(options: Namespace) -> int:
    try:
        import ipykernel  # noqa: F401
        from jupyter_client.kernelspec import KernelSpecManager
    except ImportError:
        raise ToolError("a Jupyter kernel needs ipykernel: run `pip install ipykernel`") from None
    run = [sys.executable, "-m", "samebits", "run"]
    spec = {
        "argv": [*run, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": "Python (samebits)",
        "language": "python",
        "metadata": {"debugger": True},
    }
    where = {"prefix": sys.prefix} if options.sys_prefix else {"user": True}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "kernel.json").write_text(json.dumps(spec, indent=2), encoding="utf-8")
        installed = KernelSpecManager().install_kernel_spec(folder, "samebits", **where)
    print(f'Installed the kernel "{spec["display_name"]}" in {installed}')
    return 0
