"""The format of `samebits.state_dict()`: versioned JSON text with a checksum."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import torch
from samebits._random.streams import Stream, current, root
from samebits._random.threads import running_threads
from samebits._session import adopt_library_setting
from samebits._settings import NUMERICS
from samebits._torch import _native
from samebits._torch.generators import write_state
from samebits._torch.gpus import gpu_generator_states, restore_gpu_generators, save_gpu_generators
from samebits._torch.positions import Positions
from samebits._torch.stream_states import State, restore_stream, save_stream, stream_from

_FORMAT = "samebits.state"
_VERSION = 1


def _other_streams() -> dict[str, Stream]:
    named = {"main": root} | {str(key): stream for key, stream in list(running_threads.items())}
    return {name: stream for name, stream in named.items() if stream is not current()}


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def save_state(positions: Positions | None) -> dict[str, Any]:
    content = {
        "numerics": _native.status()["numerics"],
        "caller": save_stream(current()),
        "others": {name: save_stream(stream) for name, stream in _other_streams().items()},
        "libraries": Stream.follows_libraries,
        "loaders": [] if positions is None else positions.save(),
        "gpus": save_gpu_generators(),
    }
    text = json.dumps(content, separators=(",", ":"))
    return {"format": _FORMAT, "version": _VERSION, "json": text, "sha256": _checksum(text)}


def load_state(state: object, positions: Positions | None) -> None:
    content = check_state(state)
    adopt_library_setting(bool(content.get("libraries")))
    restore_stream(current(), content["caller"])
    for name, stream in _other_streams().items():
        if name in content["others"]:
            restore_stream(stream, content["others"][name])
    if positions is not None:
        positions.restore(content["loaders"])
    restore_gpu_generators(content.get("gpus", {}))


def check_state(state: object) -> State:
    """Raises ValueError for anything that could not be applied whole."""
    if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
        raise ValueError("load_state_dict: this did not come from samebits.state_dict()")
    version, text = state.get("version"), state.get("json")
    if isinstance(version, int) and version > _VERSION:
        raise ValueError(
            f"load_state_dict: this state has format version {version}, and this samebits reads "
            f"up to {_VERSION}. Upgrade samebits."
        )
    if version != _VERSION or not isinstance(text, str) or _checksum(text) != state.get("sha256"):
        raise ValueError("load_state_dict: the state is damaged: its checksum does not match")
    try:
        content: State = json.loads(text)
        numerics = content["numerics"]
        _rehearse(content)
    except (LookupError, TypeError, ValueError, RuntimeError, AttributeError, ImportError) as error:
        raise ValueError(f"load_state_dict: the state cannot be used here: {error!r}") from error
    saved_for = f"load_state_dict: this state is for numerics version {numerics}"
    if numerics not in NUMERICS:
        raise ValueError(f"{saved_for}, which this samebits lacks. Upgrade samebits.")
    if numerics != (own := _native.status()["numerics"]):
        raise ValueError(
            f"{saved_for}, and this run has version {own}. Start it with --numerics {numerics}, or "
            f"samebits.enable(numerics={numerics})."
        )
    return content


def _rehearse(content: State) -> None:
    streams = [content["caller"], *content["others"].values()]
    gpu_generator_states(content.get("gpus", {}))
    generators = []
    for loader in content["loaders"]:
        generators += loader["generators"]
        for epoch in loader["epochs"]:
            streams.append(epoch["start"]["stream"])
            generators += epoch["start"]["own"]
    for stream in streams:
        stream_from(stream)
    for generator in generators:
        write_state(torch.Generator(), bytes.fromhex(generator["state"]))
