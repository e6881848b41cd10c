"""Student's confidence interval for a mean."""

import math
import statistics
from collections.abc import Sequence


def _coverage(angle: float, freedom: int) -> float:
    """The chance that |t| < sqrt(freedom) * tan(angle), which is a finite series."""
    odd = freedom % 2
    term, series = math.cos(angle) ** odd, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * series) if odd else math.sin(angle) * series


def critical_t(freedom: int, confidence: float = 0.95) -> float:
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if _coverage(middle, freedom) < confidence else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


def summarise(values: Sequence[float]) -> dict[str, float]:
    """Of at least two values, with a 95% interval."""
    mean, deviation = statistics.fmean(values), statistics.stdev(values)
    margin = critical_t(len(values) - 1) * deviation / math.sqrt(len(values))
    return {"mean": mean, "deviation": deviation, "low": mean - margin, "high": mean + margin}
