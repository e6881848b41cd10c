"""This process's activation. Each library is seeded and hooked when the script imports it."""

from __future__ import annotations

import atexit
import os
import sys

from samebits._hashing import warn_if_hashing_is_random
from samebits._hazards.detectors import watch_hazards
from samebits._hazards.seeds import note_global_seed
from samebits._libraries import follow_generators, pin_numerics, support_always
from samebits._listings import sort_listings
from samebits._patches import Patches
from samebits._python_math import round_math_correctly
from samebits._random.generators import patch_generators
from samebits._random.pools import patch_pools
from samebits._random.processes import patch_processes
from samebits._random.streams import Stream, current, root
from samebits._random.threads import patch_threads
from samebits._settings import (
    SETTINGS_VARIABLE,
    STREAM_VARIABLE,
    Settings,
    starting_variables,
)
from samebits._witness import WITNESS_VARIABLE, tell_witness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from samebits._torch.activation import Activation
    from samebits._torch.positions import Positions

# The detectors come first, so that their wrappers lie inside those that give keys.
_PATCHES = (
    round_math_correctly,
    watch_hazards,
    patch_generators,
    patch_threads,
    patch_pools,
    patch_processes,
    sort_listings,
)


class _Session:
    """One verdict: from the start of a launched process to its end, or from enable to disable."""

    def __init__(self, settings: Settings, launched: bool) -> None:
        self.settings = settings
        self.launched = launched
        self.keeps_strict = launched and settings.strict
        self.patches: Patches | None = None  # while enabled
        self.torch: Activation | None = None
        self._lasting = Patches()
        self._library_patches: Patches | None = None

    def switch_on(self) -> None:
        first = self.patches is None
        patches = self.patches = self.patches or Patches()
        patches.export(SETTINGS_VARIABLE, self.settings.encoded())
        for name, value in starting_variables(os.environ).items():
            patches.export(name, value)
        if first:
            for patch in _PATCHES:
                patch(patches)
            patches.on_undo(self.leave_libraries)
        self._support_libraries()
        patches.when_imported_unchecked("torch", lambda: self._switch_torch_on(patches, first))
        if first:
            support_always(patches)
            patches.rebind_aliases(self._library_patches)

    def _support_libraries(self) -> None:
        if not self.settings.libraries:
            self.leave_libraries()
        elif self._library_patches is None:
            patches = self._library_patches = Patches()
            follow_generators(patches)
            if self.settings.level == "portable":
                pin_numerics(patches)

    def leave_libraries(self) -> None:
        if self._library_patches is not None:
            self._library_patches.undo()
            self._library_patches = None

    def switch_off(self) -> None:
        if self.patches is None:
            return
        if self.launched and self.torch is not None:
            from samebits._torch import _native

            _native.lower_verdict("samebits.disable", "gave PyTorch its own kernels back")
        self.patches.undo()
        self.patches = None

    def end(self) -> None:
        self.switch_off()
        self._lasting.undo()
        atexit.unregister(self._print_report)

    def _switch_torch_on(self, patches: Patches, first: bool) -> None:
        try:
            patches.check("torch")
            from samebits._torch.activation import Activation

            activation = self.torch or Activation(self._lasting)
            activation.apply(self.settings)
            if self.torch is None:
                self.torch = activation
                atexit.register(self._print_report)
            if first:
                activation.hook(patches)
        except Exception as cause:
            if not self.launched:
                raise
            # This is inside the script's `import torch`, whose errors it may catch.
            print(f"samebits: cannot start: {cause}", file=sys.stderr, flush=True)
            os._exit(2)

    def _print_report(self) -> None:
        assert self.torch is not None
        for line in self.torch.report.lines():
            print(line, file=sys.stderr)


_session: _Session | None = None


def start_inherited() -> None:
    global _session
    settings = Settings.inherited()
    if settings is None:
        return
    if WITNESS_VARIABLE in os.environ:
        tell_witness(os.environ.pop(WITNESS_VARIABLE))
    if STREAM_VARIABLE in os.environ:
        root.restart(key=int(os.environ[STREAM_VARIABLE]))
    else:
        root.restart(seed=settings.seed)
    _session = _Session(settings, launched=True)
    _session.switch_on()


def numerics_in_force() -> int:
    return 1 if _session is None else _session.settings.numerics


def enable(settings: Settings) -> None:
    global _session
    was_on = _session is not None and _session.patches is not None
    session = _session or _Session(settings, launched=False)
    settings.strict |= session.keeps_strict
    session.settings = settings
    try:
        root.restart(seed=settings.seed)
        session.switch_on()
        import torch  # only now, so that NumPy is pinned as it loads
        from samebits._torch.compilers import forget_fused_scripts
    except BaseException:
        if _session is None:
            session.end()
        raise
    _session = session
    if current() is not root:
        for library in ("random", "numpy.random"):
            if sys.modules.get(library) is not None:
                sys.modules[library].seed(settings.seed)
        torch.manual_seed(settings.seed)
    if not was_on:
        forget_fused_scripts()
        warn_if_hashing_is_random()
    note_global_seed("samebits", settings.seed)


def disable() -> None:
    global _session
    if _session is None:
        return
    if _session.launched:
        import torch  # noqa: F401 (the verdict must record this)

        _session.switch_off()
    else:
        _session.end()
        _session = None


def adopt_library_setting(libraries: bool) -> None:
    """A saved state continues as it began, as far as that is still possible."""
    if _session is None or _session.patches is None or libraries == Stream.follows_libraries:
        return
    flag = "without" if libraries else "with"
    print(
        f"samebits: this state was saved {flag} --no-libraries, or as if so, and the run continues "
        f"that way. Start it {flag} that flag if NumPy or joblib has computed anything by now.",
        file=sys.stderr,
    )
    _session.settings.libraries = libraries
    _session.switch_on()


def listen_to_ranks() -> None:
    if _session is not None and _session.torch is not None:
        _session.torch.report.ranks.listen()


def loader_positions(caller: str) -> Positions:
    import torch  # noqa: F401

    if _session is None or _session.patches is None or _session.torch is None:
        raise RuntimeError(f"{caller}: samebits is off. Use `samebits run`, or samebits.enable().")
    return _session.torch.positions
