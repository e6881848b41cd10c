"""A file's syntax tree, and the node that a frame is running."""

import ast
import functools
import itertools
import linecache
import warnings
from collections.abc import Iterator

from samebits._hazards.stacks import Site

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Scope = Function | ast.Module
_FILE_NAME = "<samebits>"


class Source:
    def __init__(self, file: str, tree: ast.Module) -> None:
        self.file = file
        self.tree = tree
        self.parents: dict[ast.AST, ast.AST] = {}
        self.definitions: dict[
            str, list[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]
        ] = {}
        self._imports: dict[str, str] = {}
        self._ending_on: dict[int | None, list[ast.expr | ast.For]] = {}
        for node in ast.walk(tree):
            self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            if isinstance(node, ast.expr | ast.For):
                self._ending_on.setdefault(node.end_lineno, []).append(node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                self.definitions.setdefault(node.name, []).append(node)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    self._imports[alias.asname or alias.name] = module + alias.name

    def node_at(self, site: Site, callees: tuple[str, ...] = ()) -> ast.expr | None:
        """The expression being evaluated; in a loop's head, what it iterates over."""
        if not hasattr(site.code, "co_positions"):
            return self._node_on(site.line, callees)
        positions = itertools.islice(site.code.co_positions(), site.offset // 2, None)
        line, end_line, column, end_column = next(positions)
        ending = [n for n in self._ending_on.get(end_line, ()) if n.end_col_offset == end_column]
        exact = (n for n in ending if (n.lineno, n.col_offset) == (line, column))
        # A method call over several lines is said to begin at the method's name.
        node = next(itertools.chain(exact, (n for n in ending if isinstance(n, ast.Call))), None)
        return node.iter if isinstance(node, ast.For) else node

    def _node_on(self, line: int, callees: tuple[str, ...]) -> ast.expr | None:
        """Python 3.10 knows no columns, so this takes a call by its name, or the only one."""
        nodes = [node for nodes in self._ending_on.values() for node in nodes]
        calls = [n for n in nodes if isinstance(n, ast.Call) and line in lines_of(n.func)]
        named = [call for call in calls if self.name_of(call) in callees]
        loops = [n.iter for n in nodes if isinstance(n, ast.For) and n.lineno == line]
        found = named or loops or calls
        return found[0] if len(found) == 1 else None

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def scope_of(self, node: ast.AST) -> Scope:
        return next((n for n in self.ancestors(node) if isinstance(n, Scope)), self.tree)

    def qualified(self, node: ast.expr) -> str:
        """A dotted name with its import spelled out: `time.time` for `from time import time`."""
        first, dot, rest = dotted(node).partition(".")
        return self._imports.get(first, first) + dot + rest

    def name_of(self, call: ast.Call) -> str:
        if isinstance(call.func, ast.Attribute):
            return call.func.attr
        return self.qualified(call.func).rpartition(".")[2]

    def function_for(self, call: ast.Call) -> Function | None:
        """If this file has just one of that name, and the call can mean it."""
        found = self.definitions.get(self.name_of(call), [])
        if len(found) != 1 or isinstance(found[0], ast.ClassDef):
            return None
        is_method = isinstance(self.parents[found[0]], ast.ClassDef)
        return found[0] if is_method == isinstance(call.func, ast.Attribute) else None


@functools.lru_cache(64)
def source_of(file: str) -> Source | None:
    # Python has given the file's warnings once already.
    warnings.filterwarnings("ignore", module=_FILE_NAME)
    try:
        text = "".join(linecache.getlines(file))
        return Source(file, ast.parse(text, _FILE_NAME)) if text else None
    except SyntaxError:
        return None


def dotted(node: ast.AST) -> str:
    """`a.b.c`, or nothing for any other expression."""
    if isinstance(node, ast.Attribute):
        return (base := dotted(node.value)) and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def lines_of(node: ast.expr | ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Without those of the functions inside it."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, Function):
            yield from own_nodes(child)


def parameters_of(function: Function) -> list[str]:
    given = function.args
    return [parameter.arg for parameter in given.posonlyargs + given.args + given.kwonlyargs]


@functools.lru_cache(1024)
def local_names(function: Function) -> set[str]:
    """Those that it assigns, without its parameters."""
    nodes = list(own_nodes(function))
    shared = {name for n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names}
    return {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store} - shared


def arguments_of(call: ast.Call, function: Function) -> dict[str, ast.expr]:
    """By parameter, as far as the text shows."""
    names = parameters_of(function)
    if names[:1] in (["self"], ["cls"]) and [dotted(a) for a in call.args[:1]] != ["self"]:
        del names[0]
    plain = itertools.takewhile(lambda value: not isinstance(value, ast.Starred), call.args)
    by_name = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    return dict(zip(names, plain, strict=False)) | by_name


def values_passed(call: ast.Call) -> list[ast.expr]:
    return call.args + [keyword.value for keyword in call.keywords]
