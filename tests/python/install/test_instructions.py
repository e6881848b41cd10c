"""What the compiler made of the installed library."""

import platform
import re
from pathlib import Path

import pytest

import samebits


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 instructions")
def test_no_complex_product_was_fused(project):
    """GCC 12.2 fuses one whatever the flags say, with instructions that we never ask for."""
    folder = Path(samebits.__file__).with_name("lib")
    libraries = [folder / "libsamebits_core.so", next(folder.glob("*/libsamebits.so"))]
    code = project.call("objdump", "--disassemble", "--no-show-raw-insn", *libraries).stdout
    assert code.count("vfmadd231") > 0
    assert re.findall(r"vfm(?:addsub|subadd)\w+", code) == []
