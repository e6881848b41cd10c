"""Points the global generators of `random` and NumPy at the caller's stream, and seeds new ones."""

from __future__ import annotations

import operator
import sys

from samebits._patches import Patches, wraps
from samebits._random.streams import calling_package, current, root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_followers: dict[str, Any] = {}


def callers_python(_method: str) -> Any:
    stream = current()
    return stream.python or stream.make_python()


def callers_numpy(_method: str) -> Any:
    stream = current()
    return stream.numpy or stream.make_numpy()


def new_generator_key() -> int:
    return current().derive("generator", calling_package("random", "numpy"))


def is_follower(generator: object) -> bool:
    return any(generator is follower for follower in _followers.values())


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

    def set_bit_generator(bit_generator: Any) -> None:
        callers_numpy("__init__").__init__(bit_generator)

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
        _followers[name] = _make_follower(type(stock), pick)
        _send_followers_by_name()
    follower = _followers[name]
    pairs = [(stock, follower)] + [
        (value, getattr(follower, value.__name__))
        for value in vars(modules[-1]).values()
        if getattr(value, "__self__", None) is stock
    ]
    patches.rebind(pairs, modules)


def _make_follower(kind: Any, pick: Callable[[str], Any]) -> Any:
    def forwarder(name: str) -> Callable[..., Any]:
        def forward(_: object, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(pick(name), name)(*args, **kwargs)

        forward.__name__ = name
        forward.__doc__ = getattr(kind, name).__doc__
        return forward

    @wraps(kind.seed)
    def seed(_: object, /, *args: Any, **kwargs: Any) -> None:
        generator = pick("seed")
        generator.seed(*args, **kwargs)
        value = args[0] if args else kwargs.get("a", kwargs.get("seed"))
        if value is not None:
            current().follow_seed(_describe_seed(value, generator))

    # A copy or a pickle is a plain snapshot, as it would be of the stock generator.
    names = [name for name in dir(kind) if name[0] != "_" and callable(getattr(kind, name))]
    members: dict[str, Any] = {name: forwarder(name) for name in [*names, "__reduce__"]}
    members["seed"] = seed
    if hasattr(kind, "_bit_generator"):
        members["_bit_generator"] = property(lambda _: pick("_bit_generator")._bit_generator)
    follower = kind.__new__(type(kind.__name__, (kind,), members))
    if hasattr(kind, "_bit_generator"):
        kind.__init__(follower, sys.modules["numpy.random"].MT19937(0))
    return follower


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
