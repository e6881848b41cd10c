"""The command line: what it takes, and what its help says."""

import argparse
import os
import sys

import samebits
from samebits._settings import LEVELS, NUMERICS, Settings

_TARGET = """
TARGET is one of:
  script.py ARGS
  -m module ARGS
  -- any command      every Python process that it starts is covered
"""
_STATUS = "\nExit status: 0 the same, 1 different, 2 could not tell.\n"
_COMMANDS = {
    "run": (
        "run a script so that it gives the same bits on every run and machine",
        "The script keeps its output, arguments, signals and exit status. At exit, one line on\n"
        "stderr gives the verdict. SAMEBITS_ISA=scalar|avx2|avx512|neon forces a CPU path.\n"
        + _TARGET,
    ),
    "check": (
        "run a script several times, varying one thing at a time, and say what breaks it",
        "It varies nothing; threads; the instruction set as samebits, PyTorch, NumPy, OpenBLAS\n"
        "and glibc each see it; loader workers; and under --stock the hash order.\n"
        + _TARGET
        + _STATUS,
    ),
    "diff": (
        "name the first cause of a difference between two recordings",
        "Make recordings with `samebits run --record FILE`.\n" + _STATUS,
    ),
    "profile": (
        "time a script by module and op: on stock PyTorch, its deterministic mode and samebits",
        "Times cover ops alone, and leave the first step out.\n"
        + _TARGET
        + "\nExit status: 0, or 2 if the script failed on stock PyTorch or on samebits.\n",
    ),
    "seeds": (
        "run a script with several seeds, to tell the seed's effect from your change's",
        "{seed} in an argument stands for the seed. To compare with a second command, end with\n"
        "--against TARGET, or with --against-stock TARGET to run that one on stock PyTorch.\n"
        + _TARGET
        + _STATUS,
    ),
    "kernel": (
        "install a Jupyter kernel that runs on samebits from its start",
        'Choose "Python (samebits)" in the notebook afterwards.\n',
    ),
    "doctor": (
        "list devices, versions and settings, and run the self-test",
        "Exit status: 0 passed, 1 a device gave wrong bits, 2 samebits cannot start.\n",
    ),
}


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _add_options(name: str, parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    if _TARGET in _COMMANDS[name][1]:
        parser.usage = f"samebits {name} [options] TARGET"
        seed = "the first seed" if name == "seeds" else "for all that the script leaves unseeded"
        add("--seed", type=int, metavar="N", help=f"{seed} (default 0)")
        add(
            "--level",
            choices=LEVELS,
            default="portable",
            help="the verdict to keep (default portable)",
        )
        add(
            "--numerics",
            type=int,
            choices=NUMERICS,
            help="the version of the results' definitions; under 2, padding and packing change no "
            "bit of a sequence (default 1)",
        )
        add("--strict", action="store_true", help="raise at an op that would fall below the level")
        add(
            "--no-libraries",
            action="store_true",
            help="leave NumPy's kernels, joblib's tasks and other libraries' generators alone",
        )
    if name == "kernel":
        add("--sys-prefix", action="store_true", help="for this environment, not for this user")
        return
    if name == "run":
        add("--record", metavar="FILE", default="", help="record every op, for diff and --expect")
        add("--light", action="store_true", help="record only each step's fingerprint")
        add(
            "--expect",
            metavar="FILE",
            default="",
            help="stop at the first difference from a recording",
        )
        return
    if name in ("check", "profile"):
        default = 0 if name == "check" else 20
        add(
            "--steps",
            type=_count,
            default=default,
            metavar="N",
            help=f"stop after N optimizer steps (default {default or 'all'})",
        )
    if name in ("check", "seeds"):
        add("--stock", action="store_true", help="run plain PyTorch, without changing it")
    if name == "check":
        add(
            "--vary",
            action="append",
            default=[],
            metavar="NAME=a,b",
            help="also vary this environment variable",
        )
        add("--only", action="append", default=[], metavar="NAME", help="try only this variation")
    if name == "diff":
        add("first", metavar="A", help="a recording")
        add("second", metavar="B", help="another")
    if name in ("check", "diff"):
        add(
            "--html",
            metavar="FILE",
            default=f"samebits-{name}.html",
            help="the page to write (default %(default)s)",
        )
    if name == "seeds":
        add("-n", "--count", type=_count, default=5, metavar="N", help="how many seeds (default 5)")
        add(
            "--metric",
            metavar="NAME",
            help="the number's name in the script's stdout, or else its stderr, in any case; or a "
            "regular expression with one group. The last match counts, and its line is shown "
            "(default: the last number on stdout)",
        )
    add("--json", action="store_true", help="print JSON")


def _split_at_target(
    words: list[str], parser: argparse.ArgumentParser
) -> tuple[list[str], list[str]]:
    """Everything from the target on is the script's, even what looks like one of our options."""
    with_value = {
        name for action in parser._actions if action.nargs != 0 for name in action.option_strings
    }
    at = 1
    while at < len(words) and words[at].startswith("-") and words[at] not in ("-m", "--"):
        at += 2 if words[at] in with_value else 1
    return words[:at], words[at:]


def _command_for(target: list[str], parser: argparse.ArgumentParser) -> list[str]:
    if target in ([], ["-m"], ["--"]):
        parser.error("give a TARGET: script.py ARGS, -m module ARGS, or -- any command")
    if target[0] == "--":
        return target[1:]
    if target[0] != "-m" and not os.path.exists(target[0]):
        parser.error(f"there is no script {target[0]!r}; to run a command, put -- before it")
    if sys.flags.ignore_environment or sys.flags.no_site:
        parser.error("Python's -E, -I and -S options would keep samebits from starting")
    # Options such as -u in `python -u -m samebits` are meant for the script.
    options = sys.orig_argv[1 : -len(sys.argv)]
    return [sys.executable, *(options[:-1] if options[-1:] == ["-m"] else options), *target]


def _read_seeds(
    options: argparse.Namespace, target: list[str], parser: argparse.ArgumentParser
) -> list[str]:
    """Returns the first target."""
    first = options.settings.seed
    if options.count < 2 or first + options.count > 2**32:
        parser.error("an interval needs at least two seeds, all below 2^32")
    options.seeds = range(first, first + options.count)
    options.against = None
    for at, word in enumerate(target):
        if word in ("--against", "--against-stock"):
            options.against = _command_for(target[at + 1 :], parser)
            options.against_stock = word == "--against-stock"
            return target[:at]
    return target


def parse(words: list[str]) -> argparse.Namespace:
    main = argparse.ArgumentParser(
        prog="samebits", description="The same bits from PyTorch on every run and every machine."
    )
    main.add_argument("--version", action="version", version=f"samebits {samebits.__version__}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, details) in _COMMANDS.items():
        parser = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.\n\n{details}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        _add_options(name, parser)
    if not words or _TARGET not in _COMMANDS.get(words[0], ("", ""))[1]:
        return main.parse_args(words)
    parser = commands.choices[words[0]]
    own, target = _split_at_target(words, parser)
    options = main.parse_args(own)
    try:
        origin = "default" if options.seed is None else "--seed"
        options.settings = Settings(
            options.seed or 0,
            options.level,
            options.strict,
            origin,
            not options.no_libraries,
            options.numerics or 1,
        )
    except ValueError as error:
        parser.error(str(error))
    if options.command == "seeds":
        target = _read_seeds(options, target, parser)
    if options.command == "run" and options.light and not options.record:
        parser.error("--light needs --record FILE")
    options.is_python = target[:1] != ["--"]
    options.target = _command_for(target, parser)
    return options
