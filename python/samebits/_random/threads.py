"""A thread's stream derives from its parent's."""

from __future__ import annotations

import sys

from samebits._patches import Patches, wraps
from samebits._random.keys import calling_package
from samebits._random.streams import Stream, current

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# By the key that each was born with, for saving.
running_threads: dict[int, Stream] = {}


def patch_threads(patches: Patches) -> None:
    patches.when_imported("threading", lambda: _patch_threads(patches))


def give_keys_at_start(patches: Patches, runner_class: Any, kind: str) -> None:
    """Has each thread or process carry a key derived from the stream that starts it."""
    start = runner_class.start

    @wraps(start)
    def start_with_key(runner: Any) -> None:
        parent, package = current(), calling_package()
        has_siblings = parent.has_siblings or f"{kind}/{package}" in parent.counts
        runner._samebits_birth = parent.derive(kind, package), has_siblings
        start(runner)

    patches.replace(runner_class, "start", start_with_key)


def _patch_threads(patches: Patches) -> None:
    thread_class = sys.modules["threading"].Thread
    bootstrap = thread_class._bootstrap_inner

    @wraps(bootstrap)
    def bootstrap_in_stream(thread: Any) -> None:
        birth = vars(thread).pop("_samebits_birth", None)
        if birth is None:  # it was starting while we patched
            return bootstrap(thread)  # type: ignore[no-any-return]
        key = birth[0]
        stream = running_threads[key] = Stream(*birth)
        try:
            stream.run_once(bootstrap, thread)
        finally:
            if running_threads.get(key) is stream:
                del running_threads[key]

    give_keys_at_start(patches, thread_class, "thread")
    patches.replace(thread_class, "_bootstrap_inner", bootstrap_in_stream)
