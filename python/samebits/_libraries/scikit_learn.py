"""scikit-learn's OpenMP loops, as in k-means, add in an order that follows the thread count."""

from __future__ import annotations

import sys

from samebits._patches import Patches, wraps


def use_one_thread(patches: Patches) -> None:
    """Through scikit-learn's own count, since it may share its OpenMP runtime with PyTorch."""
    module = sys.modules["sklearn.utils._openmp_helpers"]
    count = module._openmp_effective_n_threads

    @wraps(count)
    def one_unless_asked(n_threads: int | None = None, *args: object, **kwargs: object) -> int:
        return 1 if n_threads is None or n_threads < 0 else int(count(n_threads, *args, **kwargs))

    patches.rebind([(count, one_unless_asked)], [module])
