"""Which lines have read the clock, the process id or the system's entropy, and what they got."""

from __future__ import annotations

import _thread
import os
import sys
import time

from samebits._hazards.observing import keep_readings
from samebits._patches import Patches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from samebits._hazards.observing import Readings

CLOCK, PROCESS_ID, ENTROPY = "the clock", "the process id", "the system's entropy"

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "clock_gettime")
_TIME_FUNCTIONS = (*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS), "localtime", "gmtime", "strftime")
# What a script may call to get each, directly or through the standard library.
FUNCTIONS = {
    CLOCK: {*_TIME_FUNCTIONS, "now", "utcnow", "today", "uuid1", "default_timer"},
    PROCESS_ID: {"getpid", "getppid", "get_native_id"},
    ENTROPY: {
        *("urandom", "getrandom", "uuid4", "token_bytes", "token_hex", "token_urlsafe"),
        *("randbits", "randbelow", "getrandbits", "randint", "randrange", "random", "choice"),
    },
}

readings: Readings = {}


def watch_readings(patches: Patches) -> None:
    readings.clear()
    for name in _TIME_FUNCTIONS:
        keep_readings(getattr(time, name), readings, CLOCK, 1)
    for function in (os.getpid, os.getppid, _thread.get_native_id):
        keep_readings(function, readings, PROCESS_ID, 1)
    # `secrets` and SystemRandom put up to four frames between these and the script.
    for reader in (os.urandom, getattr(os, "getrandom", None)):
        keep_readings(reader, readings, ENTROPY, 5)
    patches.when_imported("_datetime", _watch_dates)


def _watch_dates() -> None:
    dates = sys.modules["_datetime"].datetime
    for function in (dates.now, dates.utcnow):
        keep_readings(function, readings, CLOCK, 1)
