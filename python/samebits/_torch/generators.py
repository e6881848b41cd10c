"""Points PyTorch's default generator at the caller's stream."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from samebits._hazards.work import work
from samebits._location import user_line
from samebits._patches import Patches
from samebits._random.generators import leave_seed, new_generator_key
from samebits._random.streams import Stream, current, root
from samebits._torch import _native
from samebits._torch.gpus import is_gpu_default, note_shared_seed, seed_gpus
from samebits._torch.own_seeds import note_torch_seed

_STOCK: dict[str, Any] = dict(vars(torch.Generator))
_ACCESSORS = ("initial_seed", "get_offset", "set_offset")
# Their results may be given to a GPU's kernels, which take only PyTorch's own generators.
_COPIERS = ("clone_state", "__reduce__")


def generator_of(stream: Stream) -> torch.Generator:
    if stream is root:
        return torch.default_generator
    generator: torch.Generator = (stream.torch or stream.make_torch()).generator()
    return generator


def read_state(generator: torch.Generator) -> bytes:
    """Of this very generator, even the default one."""
    return _native.bytes_of(_STOCK["get_state"](generator))


def write_state(generator: torch.Generator, state: bytes) -> None:
    _STOCK["set_state"](generator, torch.frombuffer(bytearray(state), dtype=torch.uint8))


def write_seed(generator: torch.Generator, seed: int) -> None:
    _STOCK["manual_seed"](generator, seed)


def seed_root() -> None:
    seed_gpus(root.birth if root.seed is None else root.seed)
    if root.seed is None:
        _native.restart_default_stream(root.birth)
    else:
        _STOCK["manual_seed"](torch.default_generator, root.seed)


def patch_generator(patches: Patches, note_seed: Callable[[str], None]) -> None:
    """`torch.manual_seed`, `get_rng_state`, `fork_rng` and the like all end in these methods."""
    Stream.torch_state = _native.RandomStream
    Stream.travelling = _native.travelling_stream
    if Stream.entered_without_torch:
        _native.set_stream_finder(lambda: generator_of(current()))

    def seed_and_note() -> None:
        seed_root()
        note_seed("from the parent process")

    patches.replace(root, "seed_torch", seed_and_note)
    patches.replace(work, "torch_state", lambda: read_state(generator_of(current())))

    def callers_on_cpu(generator: torch.Generator) -> torch.Generator:
        return generator_of(current()) if generator is torch.default_generator else generator

    def callers(generator: torch.Generator) -> torch.Generator:
        if is_gpu_default(generator):
            return _native.callers_gpu_generator(generator.device.index)
        return callers_on_cpu(generator)

    def redirected(name: str, find: Callable[[Any], torch.Generator]) -> Callable[..., Any]:
        return lambda generator, *args: _STOCK[name](find(generator), *args)

    def get_state(generator: torch.Generator) -> Any:
        if generator is torch.default_generator:
            _native.note_stream_read()
        state = _STOCK["get_state"](callers(generator))
        if generator is torch.default_generator:
            current().seedings().note_read("torch", _native.bytes_of(state))
        return state

    def set_state(generator: torch.Generator, state: torch.Tensor) -> torch.Generator:
        _STOCK["set_state"](callers(generator), state)
        if generator is torch.default_generator:
            _native.note_stream_restored()
            current().follow_state("torch", _native.bytes_of(state))
        return generator

    def manual_seed(generator: torch.Generator, seed: int) -> torch.Generator:
        _STOCK["manual_seed"](callers(generator), seed)
        if generator is torch.default_generator:
            current().follow_seed("torch", int(seed))
            note_shared_seed(int(seed))
            if current() is root:
                note_seed(f"torch.manual_seed at {user_line()}")
        note_torch_seed(generator, int(seed))
        return generator

    def seed(generator: torch.Generator) -> int:
        if generator is torch.default_generator:
            leave_seed("torch")
        key = new_generator_key()
        _STOCK["manual_seed"](callers(generator), key)
        if generator is torch.default_generator or is_gpu_default(generator):
            _native.note_stream_seeded()
        if generator is torch.default_generator and current() is root:
            note_seed(f"derived for torch.seed at {user_line()}")
        return key

    methods = {name: redirected(name, callers) for name in _ACCESSORS}
    methods |= {name: redirected(name, callers_on_cpu) for name in _COPIERS}
    methods.update(get_state=get_state, set_state=set_state, manual_seed=manual_seed, seed=seed)
    for name, method in methods.items():
        _native.set_method(torch.Generator, name, functools.wraps(_STOCK[name])(method))
        patches.on_undo(functools.partial(_native.set_method, torch.Generator, name, _STOCK[name]))
