"""Follows a value from the call that gave it, out through the functions that return it."""

import ast
import os
import sys

from samebits._hazards.analysis import Fate
from samebits._hazards.flow import CERTAIN, MAYBE, Flow, Inquiry
from samebits._hazards.source import source_of
from samebits._hazards.stacks import Site
from samebits._location import FRAMEWORK, is_standard_library, owner_of

_CALLEES = (
    *("get", "get_nowait", "as_completed", "wait", "imap_unordered", "start", "submit", "map"),
    *("manual_seed", "shuffle", "random", "uniform", "normal", "integers", "randint", "choice"),
)
_LOADER = os.path.join("torch", "utils", "data", "")


def follow_draw(stack: list[Site]) -> int:
    return _follow(stack, Inquiry(is_order=False), ())


def follow_order(stack: list[Site], sums_are_exact: bool, names: tuple[str, ...]) -> int:
    return _follow(stack, Inquiry(is_order=True, sums_are_exact=sums_are_exact), names)


def _follow(stack: list[Site], inquiry: Inquiry, names: tuple[str, ...]) -> int:
    taint = CERTAIN
    callees: tuple[str, ...] = _CALLEES
    for site in stack:
        if owner_of(site.file) == FRAMEWORK:
            if _LOADER in site.file and taint == CERTAIN:
                return Fate.TRAINS
            continue  # a module's call, or a decorator
        source = None if is_standard_library(site.file) else source_of(site.file)
        origin = source.node_at(site, callees) if source else None
        if source is None or origin is None:
            break
        scope = source.scope_of(origin)
        flow = Flow(inquiry, source, origin, taint, names)
        flow.run(scope)
        if isinstance(scope, ast.Module):
            # The variables of a notebook's cell, or of an imported file, live on.
            is_script = site.file == getattr(sys.modules["__main__"], "__file__", None)
            left = {} if is_script else flow.taints
        else:
            left = flow.outliving(scope)
        taint, callees, names = flow.returned, (site.code.co_name, "next"), ()
        if site.code.co_name == "__init__":
            taint = max([taint, *left.values()])
        elif max(left.values(), default=0) >= MAYBE:
            inquiry.fate = max(inquiry.fate, Fate.UNKNOWN)
        if not taint:
            return inquiry.fate
    return max(inquiry.fate, Fate.UNKNOWN if taint >= MAYBE else Fate.HARMLESS)
