"""Where each DataLoader stands, and which loader of a new process a saved position belongs to."""

import sys
import weakref
from collections.abc import Callable, Sized
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import IterableDataset

from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._location import user_line
from samebits._torch.epochs import Epoch, generators_of, holders_of
from samebits._torch.held_generators import restore_counts, save_counts
from samebits._torch.stream_states import State, restore_generators, save_generators


@dataclass
class _Record:
    # Each with the iterator that the script holds. An epoch that it broke out of loses that.
    epochs: list[tuple[weakref.ref[Any], Epoch]] = field(default_factory=list)
    to_resume: list[State] = field(default_factory=list)
    latest: Epoch | None = None
    # Another loader whose batches this one gives, and how many of them it leaves out.
    origin: tuple[Any, int] | None = None

    def running(self) -> list[tuple[weakref.ref[Any], Epoch]]:
        return [(held, e) for held, e in self.epochs if held() is not None and not e.finished]


class Positions:
    def __init__(self) -> None:
        self._records = weakref.WeakKeyDictionary[Any, _Record]()  # in order of construction
        self._unclaimed: list[State] = []

    def add(self, loader: Any) -> _Record:
        if loader not in self._records:
            self._records[loader] = _Record()
            self._claim(loader)
        return self._records[loader]

    def start_epoch(self, loader: Any, draw_seed: Callable[[], int]) -> Epoch:
        """Resumes the loader's saved epoch if it has one, which stays saved should that fail."""
        if origin := self.add(loader).origin:
            epoch = self.start_epoch(origin[0], draw_seed)
            # The other kind cannot skip, so the loader that stands in reads those batches again.
            epoch.pass_over(0 if isinstance(loader.dataset, IterableDataset) else origin[1])
            return epoch
        record = self.add(loader)
        waiting = record.to_resume
        if not waiting:
            self._warn_of_unclaimed(loader)
        if record.latest and record.latest.has_drawn_ahead and not record.latest.finished:
            reason = (
                "read ahead in a sampler that draws as it goes, so the epoch after a `break` "
                "depends on num_workers (shuffle at the start of __iter__, or seed there)"
            )
            alarms.sound(Hazard("workers", WARNING, "DataLoader", reason, user_line()))
        epoch = record.latest = Epoch(loader, draw_seed, waiting[0] if waiting else None)
        del waiting[:1]
        return epoch

    def follow(self, loader: Any, held: object, epoch: Epoch) -> None:
        record = self.add(loader)
        record.epochs = [*record.running(), (weakref.ref(held), epoch)]

    def save(self) -> list[State]:
        return self._unclaimed + [
            {
                "identity": self._identity(loader),
                "generators": save_generators(generators_of(loader)),
                "held": save_counts(holders_of(loader)),
                "epochs": [epoch.save() for _, epoch in record.running()] + record.to_resume,
            }
            for loader, record in list(self._records.items())
        ]

    def restore(self, saved: list[State]) -> None:
        self._unclaimed = list(saved)
        for loader, record in list(self._records.items()):
            record.to_resume = []
            self._claim(loader)

    def save_loader(self, loader: Any) -> State:
        """For a framework, which knows which loader a position belongs to, and how far it got."""
        record = self.add(loader)
        latest = record.latest and record.latest.save()
        return {
            "generators": save_generators(generators_of(loader)),
            "held": save_counts(holders_of(loader)),
            "epoch": record.to_resume[0] if record.to_resume else latest,
        }

    def restore_loader(self, loader: Any, saved: State, batches: int | None) -> None:
        """Its next loop continues the saved epoch after so many batches, or else is a new one."""
        restore_generators(generators_of(loader), saved["generators"])
        restore_counts(holders_of(loader), saved.get("held", []))
        self.forget_saved_epoch(loader)
        if batches is not None and (epoch := saved["epoch"]) is not None:
            progress = {"batches": min(batches, epoch["batches"]), "is_frameworks": True}
            self.add(loader).to_resume = [epoch | progress]

    def forget_saved_epoch(self, loader: Any) -> None:
        self.add(loader).to_resume = []

    def stand_in(self, loader: Any, origin: Any, skipped: int) -> None:
        self.add(loader).origin = origin, skipped

    def origin_of(self, loader: Any) -> Any:
        origin = self.add(loader).origin
        return loader if origin is None else origin[0]

    def _warn_of_unclaimed(self, loader: Any) -> None:
        """Otherwise a changed batch size would quietly start the epoch again."""
        for saved in self._unclaimed:
            if saved["epochs"] and saved["identity"][:2] == _description(loader)[:2]:
                print(
                    "samebits: this loader starts a new epoch, since the saved position is for "
                    f"{saved['identity']}, and it is {self._identity(loader)}",
                    file=sys.stderr,
                )
                return

    def _claim(self, loader: Any) -> None:
        for at, saved in enumerate(self._unclaimed):
            if saved["identity"] == self._identity(loader):
                self.restore_loader(loader, saved, None)
                self._records[loader].to_resume = list(saved["epochs"])
                del self._unclaimed[at]
                return

    def _identity(self, loader: Any) -> list[object]:
        """Its description, and how many older loaders share that."""
        loaders = list(self._records)
        own = _description(loader)
        return [
            *own,
            [_description(older) for older in loaders[: loaders.index(loader)]].count(own),
        ]


def _description(loader: Any) -> list[object]:
    dataset = loader.dataset
    sized = isinstance(dataset, Sized) and not isinstance(dataset, IterableDataset)
    return [
        type(dataset).__name__,
        len(dataset) if sized else None,
        type(loader.sampler).__name__,
        loader.batch_size,
        loader.drop_last,
    ]
