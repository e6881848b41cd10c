"""Prints the folder of the PyTorch that samebits must be built against, or nothing.

That is the one in the environment being installed into. pip's build isolation hides it, but only
through environment variables. Without one there, it is the build environment's own.
"""

import os
import subprocess
import sys

_QUERY = """
import importlib.util
spec = importlib.util.find_spec("torch")
print(spec.submodule_search_locations[0] if spec and spec.origin else "")
"""


def locate_torch() -> str:
    hiding = ("PYTHONPATH", "PYTHONNOUSERSITE")
    unhidden = {name: value for name, value in os.environ.items() if name not in hiding}
    for environment in (unhidden, dict(os.environ)):
        command = [sys.executable, "-c", _QUERY]
        folder = subprocess.check_output(command, env=environment, cwd="/", text=True).strip()
        if folder:
            return os.path.realpath(folder)
    return ""


if __name__ == "__main__":
    print(locate_torch())
