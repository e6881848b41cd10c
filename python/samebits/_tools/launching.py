"""Runs a target to its end, out of sight. Its words never pass through a shell."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass

from samebits._settings import Settings, fresh_environment
from samebits._tools import ToolError
from samebits._watch.plan import Plan

_KEPT_BYTES = 1 << 20
# The line after a traceback's frames, but not of one that Python says it ignored.
_EXCEPTION = re.compile(
    r"^(Exception ignored.*\n)?Traceback \(most recent call last\):\n(?: .*\n)+(.+)", re.MULTILINE
)


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str  # the end of each
    stderr: str

    def failure(self) -> str:
        """Libraries print at exit too, so an exception is given as well as the last line."""
        lines = [line for line in self.stderr.splitlines() if line.strip()]
        theirs = [line for line in lines if not line.startswith("samebits: ") or "cannot" in line]
        raised = [line for ignored, line in _EXCEPTION.findall(self.stderr) if not ignored]
        causes = raised[-1:] + theirs[-1:]
        words = " ... ".join(dict.fromkeys(cause.strip() for cause in causes))
        how = f"signal {-self.status}" if self.status < 0 else f"status {self.status}"
        return f"it ended with {how}" + (f": {words}" if words else "")


def launch(
    command: list[str], settings: Settings, plan: Plan, variables: Mapping[str, str] | None = None
) -> Finished:
    environment = fresh_environment(None if plan.stock else settings)
    environment |= plan.variables() | dict(variables or {})
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise ToolError(f"cannot run {command[0]!r}: {error.strerror}") from None
        try:
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        finally:
            # A run that was stopped early leaves its workers behind.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        outputs = []
        for file in (stdout, stderr):
            file.seek(max(file.seek(0, os.SEEK_END) - _KEPT_BYTES, 0))
            outputs.append(file.read().decode(errors="replace"))
    return Finished(process.returncode, *outputs)
