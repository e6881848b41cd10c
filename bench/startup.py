"""What `samebits run` adds to a script that imports PyTorch and runs one op."""

import statistics
import tempfile
import time

from ratios import SAMEBITS, child_result

PAIRS = 11


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    child_result(*arguments)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".py") as script:
        print("import torch; print(torch.ones(2).sum().item())", file=script, flush=True)
        added = [seconds(*SAMEBITS, script.name) - seconds(script.name) for _ in range(PAIRS)]
    spread = f"({min(added):.2f} to {max(added):.2f})"
    print(f"\nStart-up and exit add {statistics.median(added):.2f} s {spread}")


if __name__ == "__main__":
    main()
