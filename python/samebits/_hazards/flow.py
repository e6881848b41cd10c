"""Follows a value forwards through one function's source, to see whether it reaches training."""

import ast
import enum
import re
from dataclasses import dataclass, field

from samebits._hazards.analysis import Fate
from samebits._hazards.source import (
    Function,
    Scope,
    Source,
    arguments_of,
    dotted,
    local_names,
    parameters_of,
    values_passed,
)


class Taint(enum.IntEnum):
    CLEAN = 0
    KEYED = 1  # results are stored by key, and only a dictionary's own order is theirs
    MAYBE = 2
    CERTAIN = 3


CLEAN, KEYED, MAYBE, CERTAIN = Taint

_HARMLESS = re.compile(
    r"p?print|log(_\w+)?|debug|info|warn(ing)?|error|exception|critical|write(lines|rows?)?|"
    r"sleep|wait|Timer|add_scalars?|set_(postfix|description)\w*|isinstance|task_done|cancel"
)
_TRAINS = re.compile(r"backward|grad|(partial_)?fit|train(ing)?(_step|_batch|(_one)?_epoch)?")
_IGNORES_ORDER = {"sorted", "len", "min", "max", "any", "all", "set", "frozenset", "Counter"}
_SHAPES = {"shape", "size", "dtype", "device", "ndim", "numel", "dim"}
_APPENDS = {"append", "appendleft", "extend", "insert"}
_CALL_DEPTH = 3


@dataclass
class Inquiry:
    """What is followed, and what has been learnt."""

    is_order: bool  # the order of some results, and not a random number
    sums_are_exact: bool = False
    fate: int = Fate.HARMLESS
    calls_left: int = 200
    entered: list[Function] = field(default_factory=list)


class Flow:
    """`origin` is the expression that gives the value, or after which `names` hold it."""

    def __init__(
        self,
        inquiry: Inquiry,
        source: Source,
        origin: ast.expr | None = None,
        taint: Taint = CERTAIN,
        names: tuple[str, ...] = (),
    ) -> None:
        self._inquiry = inquiry
        self._source = source
        self._origin, self._origin_taint, self._origin_names = origin, taint, names
        self._limit = CERTAIN  # lower in a branch that picks among the results
        self._control = CLEAN  # of the test that chose this branch
        self.taints: dict[str, Taint] = {}
        self.returned = CLEAN

    def run(self, scope: Scope) -> None:
        if isinstance(scope, ast.Lambda):
            self.returned = self._value(scope.body)
        else:
            self._block(scope.body)

    def outliving(self, function: Function) -> dict[str, Taint]:
        """The taints that it leaves in objects and variables of others."""
        own = local_names(function)
        return {
            name: taint
            for name, taint in self.taints.items()
            if taint and name.partition(".")[0] not in own
        }

    def _reach(self, taint: Taint, fate: int) -> None:
        if taint >= MAYBE:
            fate = fate if taint == CERTAIN else Fate.UNKNOWN
            self._inquiry.fate = max(self._inquiry.fate, fate)

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, value)
            case ast.AugAssign(target, _, value):
                added = self._value(value)
                self._mutate(target, CLEAN if self._inquiry.sums_are_exact else added)
            case ast.For() | ast.AsyncFor():
                for _ in range(2):
                    self._iterate(node.target, node.iter)
                    self._block(node.body)
                self._block(node.orelse)
            case ast.While(test, body, otherwise):
                self._branch(test, body * 2, [])
                self._block(otherwise)
            case ast.If(test, body, otherwise):
                self._branch(test, body, otherwise)
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    taint = self._value(item.context_expr)
                    if item.optional_vars is not None:
                        self._store(item.optional_vars, taint)
                self._block(node.body)
            case ast.Try(body, handlers, otherwise, final):
                self._block(body)
                for handler in handlers:
                    self._branch(ast.Constant(True), handler.body, [])
                self._block(otherwise + final)
            case ast.Match(subject, cases):
                self._reach(self._value(subject), Fate.UNKNOWN)
                for case in cases:
                    self._branch(ast.Constant(True), case.body, [])
            case ast.Return(value):
                taint = self._value(value) if value else CLEAN
                self.returned = max(self.returned, taint, self._control)
            case ast.Expr(ast.Call() as call) | ast.Expr(ast.Await(ast.Call() as call)):
                self._call(call, is_statement=True)
            case ast.Expr(value):
                self._value(value)
            case ast.Continue() | ast.Break():
                self._reach(self._control, Fate.UNKNOWN)

    def _branch(self, test: ast.expr, body: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        limit, control = self._limit, self._control
        if not self._inquiry.is_order:
            self._control = max(control, self._value(test))
        picked = min(limit, self._limit_under(test))
        before = dict(self.taints)
        self._limit = picked
        self._block(body)
        self._limit = limit
        after, self.taints = self.taints, before
        self._block(otherwise)
        for name, taint in after.items():
            self.taints[name] = max(taint, self.taints.get(name, CLEAN))
        self._control = control

    def _limit_under(self, test: ast.expr) -> Taint:
        """Waiting for a certain index, or keeping the best score, undoes the order."""
        if not (self._inquiry.is_order and self._value(test)):
            return CERTAIN
        limit = CERTAIN
        for node in ast.walk(test):
            if not isinstance(node, ast.Compare):
                continue
            sides = [node.left, *node.comparators]
            if any(isinstance(side, ast.Constant) or dotted(side).isupper() for side in sides):
                continue
            if isinstance(node.ops[0], ast.Eq) and any(map(self._value, sides)):
                return CLEAN
            if isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                limit = MAYBE if any(map(self._value, sides)) else limit
        return limit

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                for part, taint in zip(targets, list(map(self._value, values)), strict=True):
                    self._store(part, taint)
            case _:
                self._store(target, self._value(value))

    def _iterate(self, target: ast.expr, items: ast.expr) -> None:
        match target, items:
            case ast.Tuple([count, item]), ast.Call(ast.Name("enumerate"), [inner, *_]):
                self._store(count, CLEAN)
                if items is self._origin:
                    self._store(item, self._origin_taint)
                else:
                    self._iterate(item, inner)
            case _:
                taint = self._value(items)
                self._store(target, CLEAN if taint == KEYED else taint)

    def _store(self, target: ast.expr, taint: Taint) -> None:
        taint = max(taint, self._control)
        match target:
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self._store(part, taint)
            case ast.Starred(part):
                self._store(part, taint)
            case ast.Subscript(base, key):
                is_by_key = self._inquiry.is_order and self._value(key) >= MAYBE
                self._mutate(base, KEYED if is_by_key else max(taint, self._value(key)))
            case ast.Name(name):
                self.taints[name] = taint
            case _:
                self._mutate(target, taint)

    def _mutate(self, target: ast.expr, taint: Taint) -> None:
        taint = max(taint, self._control)
        if isinstance(target, ast.Subscript):
            # Each key may have one producer, or several.
            is_by_key = self._inquiry.is_order and self._value(target.slice) >= MAYBE
            return self._mutate(target.value, min(taint, MAYBE) if is_by_key else taint)
        name = dotted(target)
        if name.endswith((".grad", ".grad.data")):
            self._reach(taint, Fate.TRAINS)
        elif name:
            self.taints[name] = max(taint, self.taints.get(name, CLEAN))
        elif self._value(target) < MAYBE or not self._inquiry.is_order:
            self._reach(taint, Fate.UNKNOWN)

    def _value(self, node: ast.AST) -> Taint:
        if isinstance(node, ast.Call):
            return self._call(node, is_statement=False)
        if node is self._origin:
            return self._origin_taint
        match node:
            case ast.Name(name):
                return min(self.taints.get(name, CLEAN), self._limit)
            case ast.Attribute(base, name):
                whole = self._value(base)
                if self._inquiry.is_order and name in _SHAPES:
                    return CLEAN
                return max(whole, min(self.taints.get(dotted(node), CLEAN), self._limit))
            case ast.Subscript(base, key):
                whole = self._value(base)
                return max(CLEAN if whole == KEYED else whole, self._value(key))
            case ast.NamedExpr(target, value):
                self._store(target, taint := self._value(value))
                return taint
            case ast.Yield(value) | ast.YieldFrom(value):
                taint = self._value(value) if value else CLEAN
                self.returned = max(self.returned, taint, self._control)
                return CLEAN
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                return self._comprehension(node)
        return max(map(self._value, ast.iter_child_nodes(node)), default=CLEAN)

    def _comprehension(
        self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
    ) -> Taint:
        limit, outer = self._limit, dict(self.taints)
        chosen = self._origin_taint if node is self._origin else CLEAN
        for loop in node.generators:
            self._iterate(loop.target, loop.iter)
            for test in loop.ifs:
                self._limit = min(self._limit, self._limit_under(test))
                chosen = max(chosen, CLEAN if self._inquiry.is_order else self._value(test))
        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        taint = max(chosen, *map(self._value, parts))
        self._limit = limit
        for part in (part for loop in node.generators for part in ast.walk(loop.target)):
            if isinstance(part, ast.Name):
                self.taints[part.id] = outer.get(part.id, CLEAN)
        is_by_key = self._inquiry.is_order and isinstance(node, ast.DictComp | ast.SetComp)
        return min(taint, KEYED) if is_by_key else taint

    def _call(self, call: ast.Call, is_statement: bool) -> Taint:
        name = self._source.name_of(call)
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        receiver = self._value(owner or call.func)
        taints = {value: self._value(value) for value in values_passed(call)}
        given = max(taints.values(), default=CLEAN)
        if call is self._origin:
            return self._start(call, name, owner)
        if _HARMLESS.fullmatch(name) and not self._is_logarithm(call, is_statement):
            return CLEAN
        if (function := self._source.function_for(call)) and (given or any(self.taints.values())):
            return max(
                self._enter(function, call, taints), CLEAN if receiver == KEYED else receiver
            )
        if self._inquiry.is_order:
            known = self._reordering(call, name, receiver, given)
            if known is not None:
                return known
        taint = max(receiver, given, self._captured_by(name))
        if _TRAINS.fullmatch(name):
            self._reach(max(taint, self._control), Fate.TRAINS)
        elif owner is not None and (name in _APPENDS or (name.endswith("_") and name[0] != "_")):
            self._mutate(owner, given)
        elif is_statement:
            self._reach(max(given, self._control), Fate.UNKNOWN)
        return taint

    def _is_logarithm(self, call: ast.Call, is_statement: bool) -> bool:
        return not is_statement and self._source.name_of(call).startswith("log")

    def _start(self, call: ast.Call, name: str, owner: ast.expr | None) -> Taint:
        for held in self._origin_names:
            self.taints[held] = self._origin_taint
        if name == "shuffle" and call.args:
            self._mutate(call.args[0], self._origin_taint)
        elif owner is not None and (name == "manual_seed" or name.endswith("_")) and dotted(owner):
            self._mutate(owner, self._origin_taint)
        return CLEAN if self._origin_names else self._origin_taint

    def _reordering(self, call: ast.Call, name: str, receiver: Taint, given: Taint) -> Taint | None:
        """The result of a call that sorts, or looks up by key."""
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        is_indirect = name == "sorted" and call.args and given > self._value(call.args[0])
        if max(receiver, given) >= MAYBE and (is_indirect or name in ("argsort", "lexsort")):
            # The indices are likely to put other lists in order.
            self.taints = {held: min(taint, MAYBE) for held, taint in self.taints.items()}
            return CLEAN
        if name == "sort" and owner is not None and dotted(owner) in self.taints:
            self.taints[dotted(owner)] = CLEAN
        if name in ("sort", "unique", "heappush", "sort_values", "sort_index", *_SHAPES):
            return CLEAN
        if owner is None and name in _IGNORES_ORDER:
            return CLEAN
        if name == "sum" and self._inquiry.sums_are_exact:
            return CLEAN
        if name == "dict" and call.args:
            return min(given, KEYED)
        if owner is not None and name in ("update", "setdefault", "add") and dotted(owner):
            self._mutate(owner, min(given, MAYBE if name == "add" else KEYED))
            return None if name == "add" and len(call.args) > 1 else max(receiver, given)
        if receiver == KEYED:
            return CERTAIN if name in ("values", "items", "keys") else given
        return None

    def _captured_by(self, name: str) -> Taint:
        """What a class of this file reads from the variables around it."""
        classes = [n for n in self._source.definitions.get(name, ()) if type(n) is ast.ClassDef]
        methods = [n for c in classes for n in c.body if isinstance(n, Function)]
        return max(
            (
                self.taints.get(node.id, CLEAN)
                for method in methods
                for own in [{*local_names(method), *parameters_of(method)}]
                for node in ast.walk(method)
                if isinstance(node, ast.Name) and node.id not in own
            ),
            default=CLEAN,
        )

    def _enter(self, function: Function, call: ast.Call, taints: dict[ast.expr, Taint]) -> Taint:
        inquiry, given = self._inquiry, max(taints.values(), default=CLEAN)
        arguments = arguments_of(call, function)
        is_too_deep = len(inquiry.entered) == _CALL_DEPTH or inquiry.calls_left == 0
        if is_too_deep or function in inquiry.entered or len(arguments) < len(taints):
            self._reach(given, Fate.UNKNOWN)
            return given
        inquiry.calls_left -= 1
        inner = Flow(inquiry, self._source)
        inner._control = self._control
        parameters = parameters_of(function)
        own = {*local_names(function), *parameters} - {"self"}
        inner.taints = {
            name: min(t, self._limit) for name, t in self.taints.items() if name not in own
        }
        inner.taints |= {name: taints[value] for name, value in arguments.items()}
        inquiry.entered.append(function)
        inner.run(function)
        inquiry.entered.pop()
        for name, taint in inner.outliving(function).items():
            base = name.partition(".")[0]
            if base in arguments:
                if taint > taints[arguments[base]]:
                    self._mutate(arguments[base], taint)
            elif base == "self" or base not in parameters:
                self.taints[name] = max(taint, self.taints.get(name, CLEAN))
        return inner.returned
