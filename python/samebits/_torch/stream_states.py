"""A stream's state as plain data that JSON can hold."""

import importlib
import struct
from typing import Any

import torch
from samebits._random.seedings import Seeding, Seedings
from samebits._random.streams import Stream, current, root
from samebits._torch.generators import generator_of, read_state, write_state

State = dict[str, Any]


def save_stream(stream: Stream) -> State:
    """A library that the stream has not used yet is None: it would be seeded from the birth key."""
    return {
        "birth": stream.birth,
        "key": stream.key,
        "counts": dict(stream.counts),
        "seedings": _save_seedings(stream),
        "python": stream.python and _save_python(stream.python),
        "numpy": stream.numpy and _plain(stream.numpy.get_state(legacy=False)),
        "torch": read_state(generator_of(stream)).hex(),
        "extras": _save_extras(stream),
    }


def restore_stream(stream: Stream, state: State) -> None:
    if stream is not root:
        stream.become(int(state["birth"]))
    if state["python"] is not None:
        importlib.import_module("random")
        words = struct.unpack("<625I", bytes.fromhex(state["python"]["words"]))
        (stream.python or stream.make_python()).setstate((3, words, state["python"]["gauss"]))
    if state["numpy"] is not None:
        library = importlib.import_module("numpy.random")
        generator = stream.numpy or stream.make_numpy()
        if type(generator._bit_generator).__name__ != state["numpy"]["bit_generator"]:
            generator.__init__(_bit_generator_class(library, state["numpy"]["bit_generator"])(0))
        generator.set_state(state["numpy"])
    write_state(generator_of(stream), bytes.fromhex(state["torch"]))
    counts = {str(name): int(count) for name, count in state["counts"].items()}
    _restore_seedings(stream, Seeding(int(state["key"]), counts, is_call=False), state)
    extras = dict(state.get("extras", {}))
    if "numba" in extras:
        extras["numba"] = bytes.fromhex(extras["numba"])
    stream.restore_extras(extras)


def stream_from(state: State) -> Stream:
    stream = Stream(int(state["birth"]))
    restore_stream(stream, state)
    return stream


def save_generators(generators: list[torch.Generator]) -> list[State]:
    return [{"seed": g.initial_seed(), "state": read_state(g).hex()} for g in generators]


def restore_generators(generators: list[torch.Generator], states: list[State]) -> None:
    """Leaves alone one with another seed: the script made it afresh, on purpose."""
    for generator, state in zip(generators, states, strict=False):
        if generator.initial_seed() == state["seed"]:
            write_state(generator, bytes.fromhex(state["state"]))


def _save_extras(stream: Stream) -> State:
    extras = {name: value for name, value in stream.extras.items() if name != "opencv_thread"}
    if Stream.thread_state is not None and stream is current():
        extras["numba"] = Stream.thread_state.read()
    return {name: v.hex() if isinstance(v, bytes) else v for name, v in extras.items()}


def _save_seedings(stream: Stream) -> State:
    seedings = stream.seedings()
    return {
        "is_call": seedings.latest.is_call,
        "is_repeat": seedings.latest.is_repeat,
        "last_counts": dict(seedings.last_counts),
        "highest_count": seedings.highest_count,
        "has_siblings": stream.has_siblings,
    }


def _restore_seedings(stream: Stream, latest: Seeding, state: State) -> None:
    """The first release saved only the key and the counts."""
    saved = state.get("seedings", {})
    latest.is_call = bool(saved.get("is_call", state["key"] != state["birth"]))
    latest.is_repeat = bool(saved.get("is_repeat"))
    seedings = Seedings(latest)
    seedings.last_counts = {str(name): int(n) for name, n in saved.get("last_counts", {}).items()}
    seedings.highest_count = int(saved.get("highest_count", 0))
    stream.has_siblings = bool(saved.get("has_siblings"))
    stream.restore_seedings(seedings)


def _save_python(generator: Any) -> State:
    _, words, gauss = generator.getstate()
    return {"words": struct.pack("<625I", *words).hex(), "gauss": gauss}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def _bit_generator_class(library: Any, name: str) -> Any:
    found = getattr(library, name, None)
    if not (isinstance(found, type) and issubclass(found, library.BitGenerator)):
        raise ValueError(f"NumPy has no bit generator {name!r}")
    return found
