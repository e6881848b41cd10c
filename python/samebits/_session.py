"""This process's activation. Each library is seeded and hooked when the script imports it."""

from __future__ import annotations

import atexit
import os
import sys

from samebits._patches import Patches
from samebits._settings import JOURNAL_VARIABLE, Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from samebits._torch.report import Report


class _Session:
    """One verdict: from the start of a launched process to its end, or from enable to disable."""

    def __init__(self, settings: Settings, launched: bool) -> None:
        self.settings = settings
        self.launched = launched
        self.keeps_strict = launched and settings.strict
        self.patches: Patches | None = None  # while enabled
        self._lasting = Patches()
        self._report: Report | None = None
        self._reporting_process = 0

    def switch_on(self) -> None:
        first = self.patches is None
        patches = self.patches = self.patches or Patches()
        for name, value in self.settings.environment().items():
            patches.export(name, value)
        for library in ("random", "numpy.random"):
            patches.when_imported(library, lambda name=library: self._seed(name))  # type: ignore[misc]
        patches.when_imported("torch", lambda: self._switch_torch_on(patches, first))

    def switch_off(self) -> None:
        if self.patches is None:
            return
        if self.launched and self._report is not None:
            from samebits._torch import _native

            _native.lower_verdict("samebits.disable", "gave PyTorch its own kernels back")
        self.patches.undo()
        self.patches = None

    def end(self) -> None:
        self.switch_off()
        self._lasting.undo()
        atexit.unregister(self._print_report)

    def _seed(self, library: str) -> None:
        sys.modules[library].seed(self.settings.seed)

    def _switch_torch_on(self, patches: Patches, first: bool) -> None:
        try:
            from samebits._torch.activation import apply_settings, hook
            from samebits._torch.report import Report

            report = self._report or Report()
            apply_settings(self.settings, report)
        except Exception as cause:
            if not self.launched:
                raise
            # This is inside the script's `import torch`, whose errors it may catch.
            print(f"samebits: cannot start: {cause}", file=sys.stderr, flush=True)
            os._exit(2)
        if self._report is None:
            self._report = report
            self._reporting_process = 0 if JOURNAL_VARIABLE in os.environ else os.getpid()
            atexit.register(self._print_report)
        if first:
            hook(patches, report, self._lasting)

    def _print_report(self) -> None:
        """The first process to use PyTorch speaks for the run, and others only if they trained."""
        assert self._report is not None
        if self._reporting_process == os.getpid() or self._report.trained_here():
            print(self._report.line(), file=sys.stderr)


_session: _Session | None = None


def start_inherited() -> None:
    global _session
    settings = Settings.inherited()
    if settings is not None:
        _session = _Session(settings, launched=True)
        _session.switch_on()


def enable(settings: Settings) -> None:
    global _session
    import torch  # noqa: F401
    from samebits._torch.compilers import forget_fused_scripts

    was_on = _session is not None and _session.patches is not None
    session = _session or _Session(settings, launched=False)
    settings.strict |= session.keeps_strict
    session.settings = settings
    try:
        session.switch_on()
    except BaseException:
        if _session is None:
            session.end()
        raise
    _session = session
    if not was_on:
        forget_fused_scripts()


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
