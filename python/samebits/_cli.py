"""The samebits command."""

import argparse
import os
import shutil
import signal
import sys
from typing import NoReturn

import samebits
from samebits._settings import (
    JOURNAL_VARIABLE,
    LEVELS,
    SETTINGS_VARIABLE,
    STREAM_VARIABLE,
    Settings,
    starting_variables,
)
from samebits._witness import WITNESS_VARIABLE, start_witness

_RUN_HELP = """\
Runs an unchanged script so that it gives the same bits on every run and machine.

TARGET is one of:
  script.py ARGS
  -m module ARGS
  -- any command      every Python process that it starts is covered

The script keeps its output, arguments, signals and exit status. At exit, one line on stderr gives
the verdict. SAMEBITS_ISA=scalar|avx2|avx512|neon forces an instruction set.
"""


def _parsers() -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    parser = argparse.ArgumentParser(
        prog="samebits", description="The same bits from PyTorch on every run and every machine."
    )
    parser.add_argument("--version", action="version", version=f"samebits {samebits.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    run = commands.add_parser(
        "run",
        help="run a script on samebits",
        usage="samebits run [--seed N] [--level LEVEL] [--strict] TARGET",
        description=_RUN_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    run.add_argument(
        "--seed", type=int, metavar="N", help="for all that the script leaves unseeded (default 0)"
    )
    run.add_argument(
        "--level", choices=LEVELS, default="portable", help="the verdict to keep (default portable)"
    )
    run.add_argument(
        "--strict", action="store_true", help="raise at an op that would fall below the level"
    )
    return parser, run


def _split_at_target(words: list[str], run: argparse.ArgumentParser) -> tuple[list[str], list[str]]:
    """Everything from the target on is the script's, even what looks like one of our options."""
    with_value = {
        name for action in run._actions if action.nargs != 0 for name in action.option_strings
    }
    at = 1
    while at < len(words) and words[at].startswith("-") and words[at] not in ("-m", "--"):
        at += 2 if words[at] in with_value else 1
    return words[:at], words[at:]


def _command_for(target: list[str], run: argparse.ArgumentParser) -> list[str]:
    if target in ([], ["-m"], ["--"]):
        run.error("give a TARGET: script.py ARGS, -m module ARGS, or -- any command")
    if target[0] == "--":
        return target[1:]
    if target[0] != "-m" and not os.path.exists(target[0]):
        run.error(f"there is no script {target[0]!r}; to run a command, put -- before it")
    if sys.flags.ignore_environment or sys.flags.no_site:
        run.error("Python's -E, -I and -S options would keep samebits from starting")
    # Options such as -u in `python -u -m samebits` are meant for the script.
    options = sys.orig_argv[1 : -len(sys.argv)]
    return [sys.executable, *(options[:-1] if options[-1:] == ["-m"] else options), *target]


def _become(command: list[str], settings: Settings, watched: bool) -> NoReturn:
    environment = dict(os.environ) | starting_variables(os.environ)
    environment[SETTINGS_VARIABLE] = settings.encoded()
    for name in (JOURNAL_VARIABLE, STREAM_VARIABLE):  # a run inside a run stands alone
        environment.pop(name, None)
    if watched and shutil.which(command[0]):
        environment[WITNESS_VARIABLE] = start_witness()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # this Python chose to ignore them
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"samebits: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


def main() -> NoReturn:
    parser, run = _parsers()
    own, target = _split_at_target(sys.argv[1:], run)
    options = parser.parse_args(own)
    try:
        origin = "default" if options.seed is None else "--seed"
        settings = Settings(options.seed or 0, options.level, options.strict, origin)
    except ValueError as error:
        run.error(str(error))
    _become(_command_for(target, run), settings, watched=target[0] == "--")
