"""Finds the lists that a worker's function appends to, and that its starter can read."""

import ast
from types import CodeType

from samebits._hazards.siblings import APPENDS
from samebits._hazards.source import (
    Function,
    Source,
    dotted,
    local_names,
    own_nodes,
    parameters_of,
    source_of,
    values_passed,
)
from samebits._hazards.stacks import Site

_STARTERS = ("start", "submit", "map", "apply_async", "add_done_callback")


def find_lists(
    start: Site, code: CodeType | None, shared_arguments: list[int], shares_self: bool
) -> tuple[str, ...]:
    source = source_of(start.file)
    call = source.node_at(start, _STARTERS) if source else None
    if source is None or not isinstance(call, ast.Call):
        return ()
    if code is None:
        methods = (value for value in values_passed(call) if isinstance(value, ast.Attribute))
        return tuple(dotted(method.value) for method in methods if method.attr in APPENDS)
    function = _function_of(code, source) if code.co_filename == start.file else None
    if function is None:
        return ()
    parameters = [name for name in parameters_of(function) if name != "self"]
    given = _arguments_given(function, source, source.scope_of(call))
    names = []
    for name in _appended_to(function):
        base = name.partition(".")[0]
        if name in parameters:
            at = parameters.index(name)
            names += [dotted(given[at])] if at in shared_arguments and at < len(given) else []
        elif shares_self if base == "self" else base not in {*local_names(function), *parameters}:
            names.append(name)
    return tuple(filter(None, names))


def _function_of(code: CodeType, source: Source) -> Function | None:
    for node in source.parents:
        if isinstance(node, Function) and getattr(node, "name", "<lambda>") == code.co_name:
            lines = [part.lineno for part in (node, *getattr(node, "decorator_list", ()))]
            if min(lines) == code.co_firstlineno:
                return node
    return None


def _appended_to(function: Function) -> list[str]:
    """Not under a condition variable, with which workers may take turns."""
    calls = [n.func for n in own_nodes(function) if isinstance(n, ast.Call)]
    methods = [call for call in calls if isinstance(call, ast.Attribute)]
    if any(method.attr in ("wait", "wait_for") for method in methods):
        return []
    return [dotted(method.value) for method in methods if method.attr in APPENDS]


def _arguments_given(function: Function, source: Source, scope: ast.AST) -> list[ast.expr]:
    """In `Thread(target=function, args=(...))` or `submit(function, ...)`."""
    for call in (node for node in own_nodes(scope) if isinstance(node, ast.Call)):
        names = [dotted(value).rpartition(".")[2] for value in values_passed(call)]
        if getattr(function, "name", None) not in names:
            continue
        if source.name_of(call) == "submit":
            return call.args[1:]
        packed = (value for value in values_passed(call) if isinstance(value, ast.Tuple | ast.List))
        return next((value.elts for value in packed), [])
    return []
