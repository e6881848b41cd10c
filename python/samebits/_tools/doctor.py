"""samebits doctor"""

import importlib.metadata
import os
import platform
from argparse import Namespace

import samebits
from samebits._libraries import pins
from samebits._tools import DIFFERENT, SAME, ToolError, terminal
from samebits._tools.recordings import Json

_VARIABLES = (
    "SAMEBITS_ISA OMP_NUM_THREADS MKL_NUM_THREADS PYTHONHASHSEED ATEN_CPU_CAPABILITY "
    "CUDA_VISIBLE_DEVICES CUBLAS_WORKSPACE_CONFIG OPENBLAS_CORETYPE OPENBLAS_NUM_THREADS "
    "NPY_DISABLE_CPU_FEATURES NPY_ENABLE_CPU_FEATURES OPENCV_CPU_DISABLE OPENCV_IPP NUMBA_CPU_NAME"
)


def _test_gpu(device: str) -> str:
    from samebits._torch import _native
    from samebits._torch.self_test import GOLDEN, run_self_test

    try:
        if obstacle := _native.gpu_obstacle(device):
            return f"at best `machine`: {obstacle}"
        return "passed" if run_self_test(device) == GOLDEN else "FAILED"
    except RuntimeError as error:
        return f"FAILED: {str(error).splitlines()[0]}"


def _library_versions() -> dict[str, str]:
    installed = importlib.metadata.packages_distributions()
    return {
        name: importlib.metadata.version(installed[module][0])
        for module, name in pins.LIBRARIES.items()
        if module in installed
    }


def _examine() -> Json:
    import torch
    from samebits._torch import _native
    from samebits._torch.self_test import GOLDEN, run_self_test
    from samebits._torch.watching import processor

    variables = {name: os.environ[name] for name in _VARIABLES.split() if name in os.environ}
    _native.enable(0, "portable", True)
    status = samebits.status()
    facts = {
        "samebits": f"{samebits.__version__}, numerics {status.numerics}",
        "PyTorch": str(torch.__version__),
        "CUDA": torch.version.cuda or "none",
        "Python": platform.python_version(),
        "system": platform.platform(),
        "processor": processor(),
        "instruction set": status.isa,
        "threads": torch.get_num_threads(),
        "library pins": "hold" if pins.CAN_PIN else "cannot hold: this CPU lacks AVX2",
        **_library_versions(),
    }
    devices = []
    isas = _native.available_isas()
    with terminal.progress(len(isas)) as begin:
        for isa in isas:
            begin(f"self-test on {isa}")
            os.environ["SAMEBITS_ISA"] = isa
            _native.enable(0, "portable", True)
            passed = run_self_test() == GOLDEN
            devices.append(
                {"device": f"cpu ({isa})", "self_test": "passed" if passed else "FAILED"}
            )
    for index in range(torch.cuda.device_count()):
        name = f"cuda:{index} ({torch.cuda.get_device_name(index)})"
        devices.append({"device": name, "self_test": _test_gpu(f"cuda:{index}")})
    return {"facts": facts, "variables": variables, "devices": devices}


def main(options: Namespace) -> int:
    try:
        report = _examine()
    except (ImportError, ValueError) as error:
        raise ToolError(str(error)) from None
    if options.json:
        terminal.show_json(report)
    else:
        terminal.show_table(
            "", ("Setting", "Value"), (report["facts"] | report["variables"]).items()
        )
        terminal.show_table("", ("Device", "Self-test"), (d.values() for d in report["devices"]))
    return (
        DIFFERENT if any(d["self_test"].startswith("FAILED") for d in report["devices"]) else SAME
    )
