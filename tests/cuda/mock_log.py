"""Reads the log of the mock of CUDA."""

import ctypes
from pathlib import Path

runtime = ctypes.CDLL(None)
IS_MOCK = hasattr(runtime, "mock_log_to")

# PyTorch's kernels that move floating-point values without rounding or comparing them.
EXACT_KERNELS = """
    FillFunctor direct_copy_kernel_cuda CatArrayBatchedCopy split_with_sizes_copy
    chunk_cat_cuda_kernel<char, transpose_copy_tiled_kernel strided_chunk_copy
    index_kernel_impl index_put_kernel_impl index_fill_kernel_impl indexSelect gather_kernel
    ::TensorAssign> take_kernel masked_fill_kernel masked_scatter where_kernel_impl flip_kernel_impl
    roll_cuda_kernel triu_tril_kernel _indices_kernel<long> im2col_kernel reflection_pad
    replication_pad_forward ZeroFunctor ::Copy< _assert_async_cuda_kernel
    ScanTileState<long policy_hub<long, conj_kernel_cuda
""".split()


class Log:
    """Each line is its fields: a kind, details, and last the ops of PyTorch that were running."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()
        self._read = 0

    def take(self):
        """The lines since the last call."""
        with self.path.open() as file:
            file.seek(self._read)
            lines = [line.rstrip("\n").split("\t") for line in file.readlines()]
            self._read = file.tell()
        return lines

    def of(self, work):
        self.take()
        work()
        return self.take()


def launches(lines):
    """Fills and copies within the device count too."""
    return sum(line[0] in ("KERNEL", "LIB", "SET") or line[:2] == ["COPY", "D2D"] for line in lines)


def waits(lines):
    """A copy from pageable memory may make the host wait."""
    return sum(line[0] == "SYNC" or line[:2] == ["COPY", "H2D pageable"] for line in lines)


def copies_to_host(lines):
    return sum(line[0] == "COPY" and line[1].startswith("D2H") for line in lines)


def inexact_kernels(lines):
    """Those of PyTorch and cuBLAS that a portable run must not launch."""

    def is_exact(name, ops):
        op = ops.split()[-1] if ops.split() else ""
        if name.startswith(("samebits::", "cub::")) or op.endswith("(integers)"):
            return True
        return not op.endswith("(converting)") and any(part in name for part in EXACT_KERNELS)

    kernels = {(line[1], line[-1]) for line in lines if line[0] in ("KERNEL", "LIB")}
    return sorted(f"{ops}launches {name:.200}" for name, ops in kernels if not is_exact(name, ops))
