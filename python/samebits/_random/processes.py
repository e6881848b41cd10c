"""A child process gets the settings, and a stream derived from its parent's."""

from __future__ import annotations

import _thread
import os
import sys

from samebits._patches import Builtin, Patches, wraps
from samebits._random.keys import calling_package, key_of
from samebits._random.streams import current, leave_all_streams, root
from samebits._random.threads import give_keys_at_start, running_threads
from samebits._settings import STREAM_VARIABLE, covered_environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_POPEN_ENVIRONMENT_POSITION = 10


class _Forks:
    """Python cannot remove fork handlers, so these stay, and do nothing while we are off."""

    def __init__(self) -> None:
        self.active = False
        self._keys: dict[int, int] = {}  # by thread, since two may fork at once

    def before(self) -> None:
        if self.active:
            self._keys[_thread.get_ident()] = current().derive("fork", calling_package())

    def in_child(self) -> None:
        if self.active and _thread.get_ident() in self._keys:
            _become_child(self._keys[_thread.get_ident()])


_forks = _Forks()
os.register_at_fork(before=_forks.before, after_in_child=_forks.in_child)


def _become_child(key: int, has_siblings: bool = False) -> None:
    leave_all_streams()
    running_threads.clear()
    root.restart(key=key, has_siblings=has_siblings)
    os.environ[STREAM_VARIABLE] = str(key)  # in case it goes on to exec


def patch_processes(patches: Patches) -> None:
    patches.replace(_forks, "active", True)
    # `random` reseeds itself in a forked child, so our handler must also come after its own.
    patches.when_imported("random", lambda: os.register_at_fork(after_in_child=_forks.in_child))
    patches.when_imported("multiprocessing.process", lambda: _patch_multiprocessing(patches))
    patches.when_imported("subprocess", lambda: _patch_subprocess(patches))
    system = os.system

    def system_with_key(command: Any) -> int:
        return system(f"export {STREAM_VARIABLE}={_child_key(os.environ)}; {os.fsdecode(command)}")

    patches.replace(os, "system", Builtin(system, system_with_key))


def _patch_multiprocessing(patches: Patches) -> None:
    """The key travels on the process object, and so is the same under every start method."""
    process_class = sys.modules["multiprocessing.process"].BaseProcess
    bootstrap = process_class._bootstrap

    @wraps(bootstrap)
    def bootstrap_in_stream(process: Any, *args: Any, **kwargs: Any) -> Any:
        if hasattr(process, "_samebits_birth"):
            _become_child(*vars(process).pop("_samebits_birth"))
        return bootstrap(process, *args, **kwargs)

    give_keys_at_start(patches, process_class, "process")
    patches.replace(process_class, "_bootstrap", bootstrap_in_stream)


def _patch_subprocess(patches: Patches) -> None:
    popen = sys.modules["subprocess"].Popen
    initialise = popen.__init__

    @wraps(initialise)
    def initialise_with_key(process: Any, /, *args: Any, **kwargs: Any) -> None:
        at = _POPEN_ENVIRONMENT_POSITION
        if len(args) > at:
            args = (*args[:at], _child_environment(args[at]), *args[at + 1 :])
        else:
            kwargs["env"] = _child_environment(kwargs.get("env"))
        initialise(process, *args, **kwargs)

    patches.replace(popen, "__init__", initialise_with_key)


def _child_environment(given: Mapping[Any, Any] | None) -> dict[str, str]:
    # Only C's copy of the environment has what libraries put there with setenv.
    inherited = _process_environment() if given is None else given
    environment = {os.fsdecode(name): os.fsdecode(value) for name, value in inherited.items()}
    return covered_environment(environment) | {STREAM_VARIABLE: str(_child_key(environment))}


def _process_environment() -> dict[bytes, bytes]:
    import ctypes
    import itertools

    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    pairs = (entry.partition(b"=") for entry in itertools.takewhile(bool, iter(entries)))
    return {name: value for name, _, value in pairs}


def _child_key(environment: Mapping[str, str]) -> int:
    rank = environment.get("RANK")
    if rank is not None and rank != os.environ.get("RANK"):
        # A rank's stream must not depend on which launcher started it, or in what order.
        return key_of(current().key, "rank", rank)
    return current().derive("subprocess", calling_package("subprocess", "asyncio", "os"))
