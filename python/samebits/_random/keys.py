"""Keys decide users' bits, and change only with the numerics. docs/randomness.md defines them."""

import sys


def key_of(*parts: object) -> int:
    """63 bits, so that a key is a valid seed everywhere."""
    blake2b = (sys.modules.get("hashlib") or __import__("hashlib")).blake2b
    text = "/".join(map(str, parts))
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little") >> 1


def calling_package(*skipped: str) -> str:
    """The top-level package of the nearest caller outside samebits and `skipped`."""
    frame = sys._getframe(1)
    while True:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if frame.f_back is None or (package != "samebits" and package not in skipped):
            return "__main__" if package == "__mp_main__" else package
        frame = frame.f_back
