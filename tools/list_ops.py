"""Prints docs/ops.md, from the registry of the installed samebits."""

import re
import textwrap
from collections import defaultdict

import torch
from samebits._torch import _native

INTRODUCTION = """\
# Ops

Look an op up here to see whether it keeps [the verdict](verdict.md) `portable`. Or run your script
with `--strict`, which raises at the first op that does not:

```console
$ samebits run --strict train.py
RuntimeError: samebits: aten::linalg_eig has no samebits kernel …
```

These are all the ATen ops that can compute. An op
stands for its overloads and its in-place form. Views are exact, and ops that PyTorch rewrites into
others before they reach a kernel, such as `linear`, are judged by those. Arguments that a kernel
does not take, such as most complex numbers, are reported even where the op is portable.

`python tools/list_ops.py > docs/ops.md` writes this page from the registry.
"""
# An op is listed under the first of these that one of its overloads has.
PORTABLE = {
    "kernel": "A samebits kernel",
    "sparse": "A samebits kernel, for sparse tensors",
    "composed": "PyTorch's composition of other ops, which are judged in turn",
    "exact": "Exact: moves data, or draws integers",
    "integers": "Exact for integers, and reported for floats",
}
# The first pattern that matches gives the reason.
REASONS = {
    "Complex arithmetic": r"fft|complex|conj|^polar|linalg_eig(vals)?$|as_real",
    "Quantized and 8-bit arithmetic": (
        r"quant|^_?q_|qparams|qscheme|int[48]|_int_mm|scaled_(add|grouped_)?mm|fbgemm|int_repr"
        r"|_obs_|_wrapped|saturate|rowwise_prune|mixed_dtypes"
    ),
    "One backend's own op": (
        r"cudnn|miopen|mkldnn|mps|nnpack|thnn|slow_conv|depthwise|overrideable|triton|attention"
        r"|_cslt|transform|cpu_fallback|^(linear|matmul|max_pool2d)_backward"
    ),
    "Sparse and nested layouts": r"sparse|nested|jagged|padded|sp(diags|solve|addmm|mm)|_indices_",
    "A special function without a formula here": r"^special_|kaiser",
    "Linear algebra without a kernel here": r"linalg",
    "No kernel yet": r"",
}


def section(title: str, names: set[str]) -> str:
    words = textwrap.fill(" ".join(sorted(names)), 100)
    return f"### {title} ({len(names)})\n\n```\n{words}\n```\n"


def main() -> None:
    kinds = defaultdict(set)
    for overload, kind in _native.coverage():
        name = overload.removeprefix("aten::").partition(".")[0]
        kinds[name if name.endswith("__") else name.removesuffix("_")].add(kind)
    groups = defaultdict(set)
    for name, found in kinds.items():
        titles = [title for kind, title in PORTABLE.items() if kind in found]
        titles += [reason for reason, pattern in REASONS.items() if re.search(pattern, name)]
        groups[titles[0]].add(name)
    print(INTRODUCTION)
    print(f"## Portable ops, on PyTorch {torch.__version__.partition('+')[0]}\n")
    print(*(section(title, groups[title]) for title in PORTABLE.values()), sep="\n")
    print("## Reported ops, by reason\n")
    print(*(section(title, groups[title]) for title in REASONS), sep="\n", end="")


if __name__ == "__main__":
    main()
