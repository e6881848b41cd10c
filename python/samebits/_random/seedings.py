"""Which of a stream's seeding calls still stands, and which generator keys each seed has given."""

from __future__ import annotations

_REMEMBERED_STATES = 1 << 14
_REMEMBERED_SEEDS = 1 << 12


class Seeding:
    """A key that others derive from, and how many of each kind have."""

    __slots__ = ("counts", "is_call", "is_repeat", "key", "order")

    def __init__(self, key: int, counts: dict[str, int], is_call: bool, order: int = 0) -> None:
        self.key = key
        self.counts = counts
        self.is_call = is_call  # the script chose the seed, and may choose it again
        self.is_repeat = False
        self.order = order


class Seedings:
    """Restoring a library's state undoes the seeding calls made to it since that state was read."""

    def __init__(self, first: Seeding) -> None:
        self.latest = self._first = first
        self._calls = 0
        self._standing: dict[str, Seeding] = {}  # by library
        self._when_read: dict[int, Seeding] = {}  # by a hash of the library and its state
        # The last count that each seed gave a package's generators, and a bound on all of them.
        self.last_counts: dict[str, int] = {}
        self.highest_count = 0

    def add(self, library: str, key: int, is_call: bool) -> None:
        # Scripts give one seed to each library in turn, and that is one seeding.
        is_unused = self.latest.key == key and not self.latest.counts
        self._calls += 1
        self.latest = Seeding(key, self.latest.counts if is_unused else {}, is_call, self._calls)
        self._standing[library] = self.latest

    def note_read(self, library: str, state: object) -> None:
        digest = hash((library, state))
        self._when_read.pop(digest, None)
        if len(self._when_read) == _REMEMBERED_STATES:
            del self._when_read[next(iter(self._when_read))]
        self._when_read[digest] = self._standing.get(library, self._first)

    def note_restored(self, library: str, state: object) -> None:
        if (earlier := self._when_read.get(hash((library, state)))) is not None:
            self._standing[library] = earlier
            self.latest = max(self._standing.values(), key=lambda seeding: seeding.order)

    def last_generator_count(self, name: str) -> int:
        """Under any use of the latest seed. One that we had no room for may have had any."""
        is_full = len(self.last_counts) >= _REMEMBERED_SEEDS
        last = self.last_counts.get(f"{self.latest.key}/{name}", self.highest_count * is_full)
        own = self.latest.counts.get(name, 0)
        self.latest.is_repeat |= last > own
        return max(last, own)

    def count_generator(self, name: str) -> int:
        """Unlike the other counts, this one goes on when a seed is used again."""
        count = self.latest.counts[name] = self.last_generator_count(name) + 1
        entry = f"{self.latest.key}/{name}"
        if entry in self.last_counts or len(self.last_counts) < _REMEMBERED_SEEDS:
            self.last_counts[entry] = count
        self.highest_count = max(self.highest_count, count)
        return count
