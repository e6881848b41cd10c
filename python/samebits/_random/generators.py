"""Points the global generators of `random` and NumPy at the caller's stream, and seeds new ones."""

from __future__ import annotations

import operator
import sys

from samebits._hazards._observer import Forwarder, remember_generator
from samebits._hazards.actors import local
from samebits._hazards.draws import note_own_seed
from samebits._hazards.seeds import note_global_seed
from samebits._patches import Patches, wraps
from samebits._random.keys import calling_package
from samebits._random.streams import Stream, current, is_entered, root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_STATE_ACCESSORS = ("getstate", "setstate", "get_state", "set_state")
_LIBRARIES = ("random", "numpy.random")
_followers: dict[str, Any] = {}


def callers_python(_method: str) -> Any:
    stream = current()
    return _remembered(0, stream, stream.python or stream.make_python())


def callers_numpy(_method: str) -> Any:
    stream = current()
    return _remembered(1, stream, stream.numpy or stream.make_numpy())


def _remembered(library: int, stream: Stream, generator: Any) -> Any:
    """A thread that we did not start may be autograd's, whose stream changes without notice."""
    if is_entered(stream) or (stream is root and local.actor is not None):
        remember_generator(library, generator)
    return generator


def new_generator_key() -> int:
    return current().derive_for_generator(calling_package("random", "numpy"))


def leave_seed(library: str) -> None:
    current().leave_seed(library, calling_package("random", "numpy"))


def is_follower(generator: object) -> bool:
    return any(generator is follower for follower in _followers.values())


def counterpart_of(function: Any) -> Any:
    """From a method of a stock global generator to ours, and back. None for anything else."""
    owner = getattr(function, "__self__", None)
    for name, stock in zip(_LIBRARIES, (root.python, root.numpy), strict=True):
        if name in _followers and owner is stock:
            return getattr(_followers[name], function.__name__)
        if name in _followers and owner is _followers[name]:
            method = getattr(type(stock), function.__name__)
            return getattr(method, "__wrapped__", method).__get__(stock)
    return None


def patch_generators(patches: Patches) -> None:
    patches.when_imported("random", lambda: _patch_random(patches))
    patches.when_imported("numpy.random", lambda: _patch_numpy(patches))
    patches.when_imported("tempfile", lambda: _keep_file_names_unpredictable(patches))
    patches.when_imported("multiprocessing.reduction", _send_followers_by_name)


def _patch_random(patches: Patches) -> None:
    random = sys.modules["random"]
    seed = random.Random.seed

    @wraps(seed)
    def seed_from_stream(generator: Any, a: Any = None, version: int = 2) -> None:
        seed(generator, new_generator_key() if a is None else a, version)
        note_own_seed(generator, a)

    patches.replace(random.Random, "seed", seed_from_stream)
    root.adopt_python(random._inst)
    redirect(patches, "random", random._inst, callers_python, [random])


def _patch_numpy(patches: Patches) -> None:
    library = sys.modules["numpy.random"]

    # Every NumPy generator without a seed asks this for its entropy.
    patches.replace(library.bit_generator, "randbits", lambda _: new_generator_key())
    root.adopt_numpy(library.mtrand._rand)
    modules = [library, library.mtrand]
    redirect(patches, "numpy.random", library.mtrand._rand, callers_numpy, modules)

    @wraps(getattr(library, "set_bit_generator", None))
    def set_bit_generator(bitgen: Any) -> None:
        callers_numpy("__init__").__init__(bitgen)

    for module in modules:
        if hasattr(module, "set_bit_generator"):
            patches.replace(module, "set_bit_generator", set_bit_generator)


def _keep_file_names_unpredictable(patches: Patches) -> None:
    patches.replace(sys.modules["tempfile"], "_Random", sys.modules["random"].SystemRandom)


def redirect(
    patches: Patches, name: str, stock: Any, pick: Callable[[str], Any], modules: list[Any]
) -> None:
    """Replaces a global generator and its bound methods. `pick` gives one for each method call."""
    if name not in _followers:
        _followers[name] = _make_follower(name, type(stock), pick)
        _send_followers_by_name()
    follower = _followers[name]
    pairs = [(stock, follower)] + [
        (value, getattr(follower, value.__name__))
        for value in vars(modules[-1]).values()
        if getattr(value, "__self__", None) is stock
    ]
    patches.rebind(pairs, modules)


def _make_follower(library: str, kind: Any, pick: Callable[[str], Any]) -> Any:
    def forwarder(name: str) -> Callable[..., Any]:
        @wraps(getattr(kind, name))
        def forward(_: object, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(pick(name), name)(*args, **kwargs)

        method = getattr(kind, name)
        fast = wraps(method)(Forwarder(_LIBRARIES.index(library), method, forward))
        fast.__name__ = name  # type: ignore[attr-defined]
        return fast

    @wraps(kind.seed)
    def seed(_: object, /, *args: Any, **kwargs: Any) -> None:
        value = args[0] if args else kwargs.get("a", kwargs.get("seed"))
        if value is None:
            leave_seed(library)
        generator = pick("seed")
        generator.seed(*args, **kwargs)
        if value is not None:
            current().follow_seed(library, _describe_seed(value, generator))
            note_global_seed(f"the generator of `{library}`", value)

    getter, setter = [name for name in _STATE_ACCESSORS if hasattr(kind, name)]

    @wraps(getattr(kind, getter))
    def get_state(_: object, /, *args: Any, **kwargs: Any) -> Any:
        state = getattr(pick(getter), getter)(*args, **kwargs)
        current().seedings().note_read(library, _hashable(state))
        return state

    @wraps(getattr(kind, setter))
    def set_state(_: object, /, state: Any) -> None:
        getattr(pick(setter), setter)(state)
        current().follow_state(library, _hashable(state))

    # A copy or a pickle is a plain snapshot, as it would be of the stock generator.
    names = [name for name in dir(kind) if name[0] != "_" and callable(getattr(kind, name))]
    members: dict[str, Any] = {name: forwarder(name) for name in [*names, "__reduce__"]}
    members |= {"seed": seed, getter: get_state, setter: set_state}
    if hasattr(kind, "_bit_generator"):
        members["_bit_generator"] = property(lambda _: pick("_bit_generator")._bit_generator)
    follower = kind.__new__(type(kind.__name__, (kind,), members))
    if hasattr(kind, "_bit_generator"):
        kind.__init__(follower, sys.modules["numpy.random"].MT19937(0))
    return follower


def _hashable(state: Any) -> object:
    if isinstance(state, dict):
        return tuple(map(_hashable, state.values()))
    if isinstance(state, tuple | list):
        is_flat = all(type(part) is int for part in state[:2])
        return tuple(state if is_flat else map(_hashable, state))
    return state.tobytes() if hasattr(state, "tobytes") else state


def _describe_seed(value: Any, seeded: Any) -> object:
    """One integer means the same to every library. Anything else counts by the state it gave."""
    try:
        return operator.index(value)
    except TypeError:
        return (
            list(seeded.getstate()[1])
            if hasattr(seeded, "getstate")
            else seeded.get_state()[1].tolist()
        )


def _send_followers_by_name() -> None:
    """A dataset that holds one must behave in a spawned worker as it does in a forked one."""
    reduction = sys.modules.get("multiprocessing.reduction")
    for name, follower in _followers.items():
        if hasattr(reduction, "register"):
            reduction.register(type(follower), lambda _, name=name: (_global_generator, (name,)))  # type: ignore[union-attr]


def _global_generator(name: str) -> object:
    if name == "random":
        return __import__("random")._inst
    return __import__("numpy.random").random.mtrand._rand
