"""What samebits costs outside PyTorch: its patched draws, and its pins of NumPy's kernels."""

import json
import statistics
import subprocess
import sys
import timeit

SETUP = """
import random
import numpy as np
from sklearn.cluster import KMeans
items, a = list(range(10)), np.random.rand(1024, 1024).astype("float32")
"""
CASES = {
    "random.random()": 200_000,
    "random.uniform(0, 1)": 200_000,
    "random.randint(0, 9)": 100_000,
    "random.choice(items)": 100_000,
    "random.gauss(0, 1)": 100_000,
    "np.random.rand()": 100_000,
    "np.random.randint(9)": 20_000,
    "np.random.normal()": 100_000,
    "a @ a": 5,
    "np.linalg.svd(a[:256])": 2,
    "np.exp(a)": 20,
    "KMeans(8, n_init=1, max_iter=10, random_state=0).fit(a)": 2,
}
PAIRS = 5


def measure() -> dict[str, float]:
    return {
        code: min(timeit.repeat(code, SETUP, number=n, repeat=3)) / n for code, n in CASES.items()
    }


def main() -> None:
    def run(*launcher: str) -> dict[str, float]:
        command = [sys.executable, *launcher, __file__, "--measure"]
        return dict(json.loads(subprocess.check_output(command)))

    pairs = [(run(), run("-m", "samebits", "run")) for _ in range(PAIRS)]
    print("| Call | Stock, µs | samebits |\n|---|---|---|")
    for code in CASES:
        stock = statistics.median(a[code] for a, _ in pairs)
        ratio = statistics.median(b[code] / a[code] for a, b in pairs)
        print(f"| `{code}` | {stock * 1e6:.3g} | {ratio:.2f} |")


if __name__ == "__main__":
    print(json.dumps(measure())) if "--measure" in sys.argv else main()
