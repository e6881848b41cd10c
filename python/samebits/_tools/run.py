"""samebits run"""

import os
import shutil
import signal
import sys
from argparse import Namespace

from samebits._settings import NUMERICS, fresh_environment
from samebits._tools import ToolError
from samebits._witness import WITNESS_VARIABLE, start_witness


def _numerics_to_replay(recorded: str, options: Namespace) -> int:
    made = f"{options.expect} was recorded under numerics {recorded}"
    if recorded not in map(str, NUMERICS):
        raise ToolError(f"{made}, which this samebits lacks. Upgrade samebits.")
    if options.numerics not in (None, int(recorded)):
        raise ToolError(f"{made}, not {options.numerics}. Leave --numerics out to replay it.")
    return int(recorded)


def _watch_variables(options: Namespace) -> dict[str, str]:
    from samebits._tools.recordings import surveys
    from samebits._watch.plan import Plan, parts_of

    record, expect = (path and os.path.abspath(path) for path in (options.record, options.expect))
    plan = Plan(record, expect, options.light)
    if record:
        # Other ranks, each with its own launcher, may have begun their files.
        taken = parts_of(record + plan.for_this_rank().part)
        if taken:
            existing = next(iter(taken.values()))[0]
            raise ToolError(f"{existing} exists; delete it, or record to another file")
        if not os.access(os.path.dirname(record), os.W_OK | os.X_OK):
            raise ToolError(f"cannot write {options.record}: its folder is missing or read-only")
    if expect:
        # This also refuses a bad file now, and not hours into the run.
        recorded = [survey["settings"] for survey in surveys(expect) if survey["settings"]]
        if recorded and recorded[0].get("stock") != "yes" and recorded[0].get("libraries") != "yes":
            options.settings.libraries = False
        if recorded and "numerics" in recorded[0]:
            options.settings.numerics = _numerics_to_replay(recorded[0]["numerics"], options)
    return plan.variables()


def main(options: Namespace) -> int:
    """Becomes the target, which so keeps its process and signals."""
    command = options.target
    watching = _watch_variables(options) if options.record or options.expect else {}
    environment = fresh_environment(options.settings) | watching
    if not options.is_python and shutil.which(command[0]):
        environment[WITNESS_VARIABLE] = start_witness()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # this Python chose to ignore them
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"samebits: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
