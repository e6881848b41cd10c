"""Writes a weak C++ function for each one of CUDA or cuBLAS that PyTorch's libraries import.

The arguments are PyTorch's folder and the file to write. The mock's own functions replace some.
"""

import re
import subprocess
import sys
from pathlib import Path

IMPORTED = re.compile(r"\b((?:__cuda|cuda|cu(?!File)|cublas)[A-Z]\w*)")
# They release or configure something of which the mock keeps no record.
IGNORED = re.compile(
    r"__cuda\w*|cuda(Graph(Exec)?Destroy|GraphRetain\w*|UserObject\w*|FuncSetAttribute|Profiler\w*)"
    r"|cu(Module(Load|Unload)|CtxSet|FuncSet)\w*"
    r"|cublas(Set|Get|Destroy)\w*|cublasLt\w*(Create|Destroy|Attribute|Init)\w*"
)


def result_of(name):
    if IGNORED.fullmatch(name):
        return "0"
    return f'{"mock_call_library" if name.startswith("cublas") else "mock_refuse"}("{name}")'


def main(torch, target):
    command = ["nm", "--dynamic", "--undefined-only", *Path(torch).glob("lib/*.so")]
    symbols = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = ["int mock_call_library(const char*);", "int mock_refuse(const char*);"]
    lines += [
        f"[[gnu::weak]] int {name}() {{ return {result_of(name)}; }}"
        for name in sorted(set(IMPORTED.findall(symbols)))
    ]
    Path(target).write_text("\n".join(['extern "C" {', *lines, "}\n"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
