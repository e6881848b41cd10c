"""Where a name in a syntax tree got its value."""

import ast
import functools
import itertools
from collections.abc import Iterator

from samebits._hazards.source import Function, Scope, Source, dotted, own_nodes


@functools.lru_cache(64)
def stores_in(source: Source) -> dict[object, list[tuple[str, ast.expr]]]:
    """The target's text and the value, by the name of the variable, field, key or option."""
    stores: dict[object, list[tuple[str, ast.expr]]] = {}
    for node in source.parents:
        match node:
            case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
                key = target.slice if isinstance(target, ast.Subscript) else None
                name = dotted(target).rpartition(".")[2] or getattr(key, "value", None)
                stores.setdefault(name, []).append((dotted(target) or ast.unparse(target), value))
            case ast.keyword(keyword, value):
                stores.setdefault(keyword, []).append(("", value))
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    if isinstance(key, ast.Constant):
                        stores.setdefault(key.value, []).append(("", value))
            case ast.Call(_, [ast.Constant(str(option)), *_], keywords):
                defaults = [("", k.value) for k in keywords if k.arg == "default"]
                stores.setdefault(option.lstrip("-").replace("-", "_"), []).extend(defaults)
    return stores


def bindings_of(scope: Scope, use: ast.Name, only_before: bool) -> list[tuple[ast.AST, ast.expr]]:
    """The latest first."""
    found: list[tuple[ast.AST, ast.expr]] = []
    for node, target, value in _assignments_in(scope).get(use.id, ()):
        ends = (value.end_lineno or 0, value.end_col_offset or 0)
        # A comprehension binds its variable after the text that uses it.
        is_later = ends > (use.lineno, use.col_offset) and not isinstance(node, ast.comprehension)
        if not (only_before and is_later):
            found += ((node, part) for part in _parts(target, value, use.id))
    return found[::-1]


@functools.lru_cache(1024)
def _assignments_in(scope: Scope) -> dict[str, list[tuple[ast.AST, ast.expr, ast.expr]]]:
    """Each with its target and value, by the names in the target."""
    found: dict[str, list[tuple[ast.AST, ast.expr, ast.expr]]] = {}
    for node in own_nodes(scope):
        match node:
            case ast.Assign(targets, value):
                pass
            case (
                ast.AugAssign(target, _, value)
                | ast.AnnAssign(target, _, ast.expr() as value)
                | ast.NamedExpr(target, value)
                | ast.For(target, value)
                | ast.comprehension(target, value)
                | ast.withitem(value, ast.expr() as target)
            ):
                targets = [target]
            case _:
                continue
        for target in targets:
            for name in {part.id for part in ast.walk(target) if isinstance(part, ast.Name)}:
                found.setdefault(name, []).append((node, target, value))
    return found


def _parts(target: ast.expr, value: ast.expr, name: str) -> Iterator[ast.expr]:
    """What `name` gets of `value`. Of a tuple that the text does not show, that is not known."""
    if dotted(target) == name:
        yield value
    elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _parts(*pair, name)
    elif isinstance(target, ast.Tuple) and mentions(target, name):
        yield value if len(target.elts) == 1 else ast.Subscript(ast.Tuple([value]), ast.Constant(0))


def always_runs(binding: ast.AST, before: ast.AST, source: Source) -> bool:
    """Whether each branch that holds the binding holds the later node too."""
    around = {before, *source.ancestors(before)}
    path = [binding, *source.ancestors(binding)]
    for child, parent in itertools.pairwise(path):
        if parent in around:
            branches = (getattr(parent, name, None) for name in ("body", "orelse", "handlers"))
            own = next((b for b in branches if isinstance(b, list) and child in b), None)
            return own is None or parent is before or not around.isdisjoint(own)
        if not isinstance(parent, ast.With | ast.Expr) and not _is_main_guard(parent):
            return False
    return False


def _is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and mentions(node.test, "__name__")


def mentions(node: ast.AST, name: str) -> bool:
    return any(isinstance(part, ast.Name) and part.id == name for part in ast.walk(node))


def default_of(name: str, function: Function) -> ast.expr | None:
    given = function.args
    pairs = [
        *zip((given.posonlyargs + given.args)[::-1], given.defaults[::-1], strict=False),
        *zip(given.kwonlyargs, given.kw_defaults, strict=True),
    ]
    return next((default for parameter, default in pairs if parameter.arg == name), None)
