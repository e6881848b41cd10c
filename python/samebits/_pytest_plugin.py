"""samebits for pytest. It does nothing until a test or an option asks for it."""

import fcntl
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

import samebits


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("samebits").addoption
    add("--samebits", action="store_true", help="run every test on samebits")
    add("--samebits-record", action="store_true", help="store the fingerprints of `expect_bits`")


def pytest_configure(config: pytest.Config) -> None:
    marker = "samebits(seed=0, level='portable', strict=True): run this test on samebits"
    config.addinivalue_line("markers", marker)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    names = getattr(item, "fixturenames", None)
    if names is None:
        return
    if (
        item.config.getoption("samebits")
        or item.get_closest_marker("samebits")
        or "expect_bits" in names
    ):
        # Before the test's own fixtures, which may build its model, and after shared ones.
        scopes = item._fixtureinfo.name2fixturedefs  # type: ignore[attr-defined]
        own = (
            at
            for at, name in enumerate(names)
            if name in scopes and scopes[name][-1].scope == "function"
        )
        names.insert(next(own, len(names)), "_on_samebits")


@pytest.fixture
def _on_samebits(request: pytest.FixtureRequest) -> Iterator[None]:
    marker = request.node.get_closest_marker("samebits") or pytest.mark.samebits.mark
    options: dict[str, Any] = {"strict": True, **marker.kwargs}
    samebits.enable(*marker.args, **options)
    yield
    samebits.disable()


@pytest.fixture
def expect_bits(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Compares a model, a tensor or a container of them with its stored fingerprint."""
    path = request.path.with_suffix(".fingerprints.json")
    test = request.node.nodeid.partition("::")[2]
    calls: list[str] = []

    def expect(source: Any, name: str = "") -> None:
        __tracebackhide__ = True
        key = f"{test}/{name or len(calls)}"
        if key in calls:
            pytest.fail(f"expect_bits was given the name {name!r} twice")
        calls.append(key)
        found = samebits.fingerprint(source)
        if request.config.getoption("samebits_record"):
            return _store(path, key, found)
        stored = _parse(path, path.read_bytes() if path.exists() else b"").get(key)
        if stored is None:
            pytest.fail(f"{path.name} has no fingerprint for {key}: run with --samebits-record")
        if stored != found:
            pytest.fail(
                f"the bits of {key} are {found}, and {path.name} has {stored}. If the change is "
                "meant, run with --samebits-record."
            )

    return expect


def _parse(path: Path, text: bytes) -> dict[str, str]:
    try:
        return dict(json.loads(text or b"{}"))
    except (ValueError, TypeError) as error:
        pytest.fail(f"{path} is damaged: {error}", pytrace=False)


def _store(path: Path, key: str, fingerprint: str) -> None:
    with path.open("ab+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # other workers record to it too
        file.seek(0)
        stored = _parse(path, file.read()) | {key: fingerprint}
        file.truncate(0)
        file.write(json.dumps(stored, indent=2, sort_keys=True).encode() + b"\n")
