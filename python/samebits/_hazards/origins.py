"""Follows a seed back through the source, to see whether it is made from a reading."""

import ast
import datetime
import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from samebits._hazards.bindings import always_runs, bindings_of, default_of, mentions, stores_in
from samebits._hazards.readings import ENTROPY, FUNCTIONS, PROCESS_ID, readings
from samebits._hazards.source import (
    Function,
    Source,
    arguments_of,
    lines_of,
    own_nodes,
    parameters_of,
    source_of,
    values_passed,
)
from samebits._hazards.stacks import Site
from samebits._location import FRAMEWORK, USER, is_standard_library, owner_of

_SEEDERS = ("seed", "manual_seed", "Random", "RandomState", "default_rng", "enable")
_MODULES = {"time", "datetime", "os", "secrets", "uuid", "threading"}
# Their result changes with every argument. Another function may ignore some, as `get` does.
_CONVERSIONS = {
    *("int", "float", "str", "repr", "bytes", "abs", "round", "floor", "hash", "sum", "tuple"),
    *("list", "from_bytes", "unpack", "frombuffer", "encode", "format", "join", "crc32", "adler32"),
    *("md5", "sha1", "sha256", "blake2b", "uint32", "uint64", "int32", "int64", "array", "open"),
    *("mktime", "timestamp", "SeedSequence", "PCG64", "MT19937", "Philox", "SFC64", *_SEEDERS),
}
_STEPS = 500


class Origin(NamedTuple):
    kind: str
    file: str
    line: int
    is_certain: bool


def trace_seed(stack: list[Site], seed: object) -> Origin | None:
    search = _Search()
    origins = list(search.of_call(stack))
    if certain := next((origin for origin in origins if origin.is_certain), None):
        return certain
    if search.is_literal or _was_given(seed):
        return None
    for origin in origins:
        _, value, _ = readings.get((origin.file, origin.line), ("", None, ""))
        if _is_made_of(seed, value, least=1000):
            return origin._replace(is_certain=True)
    # The source may hide the way, but a number this large is no coincidence.
    for (file, line), (kind, value, _) in search.readings:
        if kind != PROCESS_ID and _is_made_of(seed, value, least=2**31 - 1):
            return Origin(kind, file, line, True)
    return next(iter(origins), None)


def _was_given(seed: object) -> bool:
    if not isinstance(seed, int) or seed.bit_length() > 256:
        return False
    # A small number is in some variable by chance.
    variables = (v for name, v in os.environ.items() if seed > 2**24 or "SEED" in name.upper())
    return str(seed) in re.findall(r"\d+", " ".join([*sys.argv[1:], *variables]))


def _is_made_of(seed: object, reading: object, least: int) -> bool:
    """Whether it is the reading in some unit, whole or modulo a usual number from `least` up."""
    if isinstance(reading, datetime.datetime):
        reading = reading.timestamp()
    if isinstance(reading, bytes) and len(reading) >= 4:
        numbers = [int.from_bytes(reading, "big"), int.from_bytes(reading, "little")]
    elif isinstance(reading, int | float):
        numbers = [int(reading * 10**power) for power in range(10)]
    else:
        return False
    if not isinstance(seed, int | float):
        return type(seed) is type(reading) and seed == reading
    usual = (*(10**power for power in range(3, 10)), 2**16, 2**31 - 1, 2**31, 2**32 - 1, 2**32)
    moduli = [modulus for modulus in (*usual, 2**63, 2**256) if modulus >= least]
    remainders = {number % modulus for number in numbers for modulus in moduli}
    # A round reading leaves a small remainder, such as scripts choose for themselves.
    return seed >= least // 1000 + 99 and (seed == reading or seed in remainders)


class _Place(NamedTuple):
    """Where an expression is evaluated."""

    source: Source
    stack: list[Site]  # from its own frame outwards, or empty if that has ended
    has_run: bool  # known from the text, for readings made before samebits started


def _doubted(origins: Iterable[Origin]) -> Iterator[Origin]:
    return (origin._replace(is_certain=False) for origin in origins)


class _Search:
    def __init__(self) -> None:
        self.is_literal = True
        self._seen: set[object] = set()

    @functools.cached_property
    def readings(self) -> list[tuple[tuple[str, int], tuple[str, object, str]]]:
        """The script's and its libraries'."""
        return [
            (place, reading)
            for place, reading in readings.copy().items()
            if owner_of(place[0]) != FRAMEWORK and not is_standard_library(place[0])
        ]

    def of_call(self, stack: list[Site]) -> Iterator[Origin]:
        source = source_of(stack[0].file)
        call = source.node_at(stack[0], _SEEDERS) if source else None
        if source is None or not isinstance(call, ast.Call):
            self.is_literal = False
            return
        for value in values_passed(call):
            yield from self._of(value, _Place(source, stack, True))

    def _of(self, node: ast.AST, place: _Place) -> Iterator[Origin]:
        if node in self._seen or len(self._seen) > _STEPS:
            return
        self._seen.add(node)
        match node:
            case ast.Constant("/dev/urandom" | "/dev/random"):
                yield Origin(ENTROPY, place.source.file, node.lineno, place.has_run)
            case ast.Name():
                yield from self._of_name(node, place)
            case ast.Call():
                yield from self._of_result(node, place)
            case ast.Attribute(base, name) | ast.Subscript(base, ast.Constant(str(name))):
                yield from self._of_field(node, base, name, place)
            case ast.IfExp(_, first, second):
                yield from self._of_any([first, second], place)
            case ast.BoolOp(_, values):
                yield from self._of_any(values, place)
            case ast.Dict(_, values):
                for value in values:
                    yield from _doubted(self._of(value, place))
            case ast.Subscript(ast.Tuple() | ast.List() as choices):
                yield from _doubted(self._of(choices, place))
            case _:
                for child in ast.iter_child_nodes(node):
                    yield from self._of(child, place)

    def _of_any(self, choices: Iterable[ast.expr], place: _Place) -> Iterator[Origin]:
        """A choice was taken for certain only if it holds the reading itself."""
        for choice in (choice for choice in choices if choice not in self._seen):
            is_taken = any(
                self._reading(n, place.source) or self._calls_reader(n, place.source)
                for n in ast.walk(choice)
            )
            origins = self._of(choice, place._replace(has_run=False))
            yield from origins if is_taken else _doubted(origins)

    def _reading(self, node: ast.AST, source: Source) -> Origin | None:
        if isinstance(node, ast.Call):
            for line in lines_of(node):
                kinds = FUNCTIONS if (source.file, line) in readings else {}
                kind = next((k for k in kinds if source.name_of(node) in FUNCTIONS[k]), None)
                # `random.randint` has the name of SystemRandom's, and may share a clock's line.
                if kind and (kind != ENTROPY or self._is_entropy(node, source, line)):
                    return Origin(kind, source.file, line, True)
        return None

    def _is_entropy(self, call: ast.Call, source: Source, line: int) -> bool:
        module = source.qualified(call.func).partition(".")[0]
        is_seeded = module in ("random", "numpy", "torch")
        return module in _MODULES or (readings[source.file, line][0] == ENTROPY and not is_seeded)

    def _calls_reader(self, node: ast.AST, source: Source) -> list[tuple[Source, Function]]:
        """The functions of that name in which a reading was made."""
        if not isinstance(node, ast.Call):
            return []
        name = source.name_of(node)
        files = {file for (file, _), (_, _, function) in self.readings if function == name}
        return [
            (home, function)
            for home in filter(None, map(source_of, files))
            for function in home.definitions.get(name, ())
            if isinstance(function, Function)
        ]

    def _of_result(self, call: ast.Call, place: _Place) -> Iterator[Origin]:
        source, name = place.source, place.source.name_of(call)
        self.is_literal &= name in _CONVERSIONS
        if reading := self._reading(call, source):
            yield reading
            return
        module = source.qualified(call.func).partition(".")[0]
        kind = next((kind for kind, names in FUNCTIONS.items() if name in names), None)
        if kind and module in _MODULES:
            # With an argument, these only convert a time.
            if place.has_run and name not in ("localtime", "gmtime", "strftime"):
                yield Origin(kind, source.file, call.lineno, True)
            return
        own = source.function_for(call)
        for home, function in [(source, own)] if own else self._calls_reader(call, source):
            results = [
                n.value for n in own_nodes(function) if isinstance(n, ast.Return) and n.value
            ]
            inside = _Place(home, [], False)
            if len(results) == 1:
                yield from self._of(results[0], inside)
            else:
                yield from self._of_any(results, inside)
        if isinstance(call.func, ast.Attribute):
            origins = self._of(call.func.value, place)
            yield from _doubted(origins) if name in ("get", "pop") else origins
        for value in values_passed(call):
            origins = self._of(value, place)
            yield from origins if name in _CONVERSIONS else _doubted(origins)

    def _of_name(self, use: ast.Name, place: _Place) -> Iterator[Origin]:
        scope = place.source.scope_of(use)
        is_shadowed = False
        while True:
            is_here = scope is place.source.scope_of(use)
            for binding, value in bindings_of(scope, use, is_here):
                always = always_runs(binding, use if is_here else scope, place.source)
                inside = place._replace(
                    stack=place.stack if is_here else [],
                    has_run=always and (bool(place.stack) or isinstance(scope, ast.Module)),
                )
                origins = self._of(value, inside) if always else self._of_any([value], inside)
                yield from _doubted(origins) if is_shadowed else origins
                if isinstance(binding, ast.AugAssign):
                    continue
                if always:
                    return
                is_shadowed |= not mentions(value, use.id)
            if isinstance(scope, ast.Module):
                self.is_literal = False
                yield from _doubted(self._assigned_to(use.id, None))
                return
            if use.id in parameters_of(scope):
                origins = self._of_parameter(use.id, scope, place if is_here else None)
                # As in `if seed is None: seed = 0`, or `seed = int(seed)` in a `try`.
                yield from _doubted(origins) if is_shadowed else origins
                return
            scope = place.source.scope_of(scope)

    def _of_parameter(
        self, name: str, function: Function, place: _Place | None
    ) -> Iterator[Origin]:
        stack = place.stack[1:] if place else []
        # A decorator's wrapper passes its arguments on unchanged.
        while stack and "args" in stack[0].code.co_varnames and stack[0].code.co_flags & 0x04:
            stack = stack[1:]
        source = source_of(stack[0].file) if stack else None
        call = source.node_at(stack[0], (getattr(function, "name", ""),)) if source else None
        if place is None or source is None or not isinstance(call, ast.Call):
            self.is_literal = False
        elif (value := arguments_of(call, function).get(name)) is not None:
            yield from self._of(value, _Place(source, stack, True))
        else:
            self.is_literal = False
            if (default := default_of(name, function)) is not None:
                is_spread = any(isinstance(v, ast.Starred) for v in call.args) or any(
                    keyword.arg is None for keyword in call.keywords
                )
                origins = self._of(default, _Place(place.source, [], False))
                yield from _doubted(origins) if is_spread else origins

    def _of_field(
        self, node: ast.expr, base: ast.expr, name: str, place: _Place
    ) -> Iterator[Origin]:
        self.is_literal = False
        if name == "pid" and isinstance(base, ast.Call):  # current_process().pid
            yield Origin(PROCESS_ID, place.source.file, node.lineno, place.has_run)
        yield from self._assigned_to(name, (place.source, ast.unparse(node)))
        for origin in self._of(base, place):
            # The field of a date, or of a UUID. Another object may hold a time beside its seed.
            if name in ("microsecond", "second", "tm_sec", "int", "time_low", "hex", "bytes"):
                yield origin

    def _assigned_to(self, name: str, text: tuple[Source, str] | None) -> Iterator[Origin]:
        """Readings that were stored under this name, and certainly so if the text is the same."""
        if len(self._seen) > _STEPS:
            return
        files = {file for (file, _), _ in self.readings if owner_of(file) == USER}
        for source in {*filter(None, map(source_of, files)), *([text[0]] if text else [])}:
            stores = stores_in(source).get(name, [])
            targets = [target for target, _ in stores]
            for target, value in stores:
                is_it = (source, target) == text and targets.count(target) == 1
                origins = self._of_any([value], _Place(source, [], False))
                yield from origins if is_it else _doubted(origins)
