"""`import torch` calls this through its entry point for backends, in child processes too."""

import ctypes

_libraries = []


def install():
    import torch

    ctypes.CDLL("libcpu_doubles.so").mock_install_cpu_doubles()
    # The real cuDNN would look for a real driver.
    torch.backends.cudnn.enabled = False
    # cuBLAS's product of 16-bit matrices with a wider result has no CPU kernel to stand for it.
    _libraries.append(torch.library.Library("aten", "IMPL", "CPU"))
    _libraries[0].impl("mm.dtype", lambda a, b, dtype: a.to(dtype) @ b.to(dtype))
