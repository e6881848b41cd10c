"""Accelerate's `save_state` carries our state, and `skip_first_batches` continues an epoch."""

from __future__ import annotations

import sys
from typing import Any

from samebits._libraries import checkpoints
from samebits._libraries.checkpoints import Record
from samebits._patches import Patches, wraps

_interrupted: list[Record] = []  # for the next loader that skips, where the caller cannot name it


def _base_of(loader: Any) -> Any:
    return getattr(loader, "base_dataloader", loader)


def save_loader(loader: Any) -> Record:
    """`iteration` counts the loader's epochs, and seeds its sampler."""
    active = getattr(getattr(loader, "gradient_state", None), "dataloader_references", [])
    held = (reference() if callable(reference) else reference for reference in active)
    running = [
        other
        for other in held
        if other is not None
        and checkpoints.positions().origin_of(_base_of(other)) is _base_of(loader)
    ]
    return checkpoints.positions().save_loader(_base_of(loader)) | {
        "iteration": getattr(running[-1] if running else loader, "iteration", 0),
        "is_running": bool(running),
        "is_at_end": bool(running) and running[-1].end_of_dataloader,
    }


def restore_loader(loader: Any, saved: Record, replay: bool) -> None:
    """With `replay`, its next loop is the interrupted epoch again, from the start."""
    is_interrupted = saved["is_running"] and not saved["is_at_end"]
    batches = 0 if replay and is_interrupted else None
    checkpoints.positions().restore_loader(_base_of(loader), saved, batches)
    if replay and hasattr(loader, "iteration"):
        loader.iteration = saved["iteration"] + saved["is_at_end"]
        loader._samebits_resumed = saved


def expect_skipping(saved: Record | None) -> None:
    _interrupted[:] = [] if saved is None else [saved]


def patch_skipping(patches: Patches) -> None:
    module = sys.modules["accelerate.data_loader"]
    skip = module.skip_first_batches

    @wraps(skip)
    def skip_in_saved_epoch(dataloader: Any, num_batches: int = 0) -> Any:
        if _interrupted:
            restore_loader(dataloader, _interrupted.pop(), replay=True)
        saved = getattr(dataloader, "__dict__", {}).pop("_samebits_resumed", None)
        rest = skip(dataloader, num_batches)
        if saved is None:
            return rest
        # A script that saved at an epoch's last step may skip all of it, or none of the next.
        if saved["is_at_end"] and num_batches > 0:
            checkpoints.positions().restore_loader(_base_of(dataloader), saved, 0)
            dataloader.iteration = saved["iteration"]
        checkpoints.positions().stand_in(_base_of(rest), _base_of(dataloader), num_batches)
        dataloader.set_epoch(dataloader.iteration)
        rest.iteration = dataloader.iteration
        dataloader.iteration += 1  # as if it had run this epoch itself
        return rest

    patches.rebind([(skip, skip_in_saved_epoch)], [module])


def patch_checkpoints(patches: Patches) -> None:
    module = sys.modules["accelerate.accelerator"]
    save, load = module.save_accelerator_state, module.load_accelerator_state

    def processes() -> int:
        return int(module.PartialState().num_processes)

    @wraps(save)
    def save_with_state(folder: Any, *args: Any, **kwargs: Any) -> Any:
        loaders, rank = args[3:5]
        record = checkpoints.capture(processes(), loaders=list(map(save_loader, loaders)))
        checkpoints.write_record(folder, rank, record)
        return save(folder, *args, **kwargs)

    @wraps(load)
    def load_with_state(folder: Any, *args: Any, **kwargs: Any) -> Any:
        loaders, rank = args[3:5]
        result = load(folder, *args, **kwargs)
        found = checkpoints.read_record(folder, rank)
        if record := checkpoints.accept("Accelerate", found, processes()):
            checkpoints.restore_streams(record)
            for loader, saved in zip(loaders, record["loaders"], strict=False):
                restore_loader(loader, saved, replay=True)
        return result

    patches.replace(module, "save_accelerator_state", save_with_state)
    patches.replace(module, "load_accelerator_state", load_with_state)
