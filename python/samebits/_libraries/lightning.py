"""Lightning's checkpoints carry samebits's state, as text under the key "samebits"."""

from __future__ import annotations

import json
import sys
import weakref
from typing import Any

from torch.utils.data import DataLoader

import torch.distributed as dist
from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._libraries import checkpoints
from samebits._libraries.checkpoints import Record
from samebits._location import user_line
from samebits._patches import Patches, wraps

_NAME, _KEY = "Lightning", "samebits"
_COUNT_VALIDATION = "increment_progress_to_evaluation_end"
_saving = weakref.WeakKeyDictionary[Any, list[str]]()  # each rank's record
_resuming = weakref.WeakKeyDictionary[Any, Record]()


def patch_lightning(patches: Patches) -> None:
    _patch_package(patches, "lightning.pytorch")


def patch_pytorch_lightning(patches: Patches) -> None:
    _patch_package(patches, "pytorch_lightning")


def _patch_package(patches: Patches, package: str) -> None:
    module = sys.modules[f"{package}.trainer.trainer"]
    _patch_checkpoints(patches, module.Trainer, module._CheckpointConnector)
    _patch_loops(patches, module._FitLoop, module._TrainingEpochLoop)


def _loaders_of(loop: Any) -> list[Any]:
    """Those with a `state_dict` are Lightning's to restore."""
    found = [] if loop._combined_loader is None else loop._combined_loader.flattened
    return [x for x in found if isinstance(x, DataLoader) and not hasattr(x, "state_dict")]


def _capture(trainer: Any) -> Record:
    fit, epoch = trainer.fit_loop, trainer.fit_loop.epoch_loop
    total = epoch.batch_progress.total
    is_at_batch_end = total.completed < total.processed and fit._data_fetcher is not None
    save = checkpoints.positions().save_loader
    return checkpoints.capture(
        trainer.world_size,
        training=list(map(save, _loaders_of(fit))),
        validation=list(map(save, _loaders_of(epoch.val_loop))),
        is_validation_due=is_at_batch_end and epoch._should_check_val_fx(fit._data_fetcher),
        is_epoch_end_due=is_at_batch_end and epoch.batch_progress.is_last_batch,
        is_accumulating=fit._data_fetcher is not None
        and total.ready > 0
        and fit._should_accumulate(),
    )


def _patch_checkpoints(patches: Patches, trainer_class: Any, connector_class: Any) -> None:
    save, dump = trainer_class.save_checkpoint, connector_class.dump_checkpoint
    restore = connector_class.restore_training_state

    # Every rank calls this, and only the first one's checkpoint is written.
    @wraps(save)
    def save_with_state(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        if trainer.model is not None:
            own = json.dumps(_capture(trainer))
            records = _saving[trainer] = [own] * trainer.world_size
            if trainer.world_size > 1 and dist.is_initialized():
                dist.all_gather_object(records, own)
        try:
            return save(trainer, *args, **kwargs)
        finally:
            _saving.pop(trainer, None)

    @wraps(dump)
    def dump_with_state(connector: Any, *args: Any, **kwargs: Any) -> Any:
        checkpoint, trainer = dump(connector, *args, **kwargs), connector.trainer
        if "optimizer_states" in checkpoint and (trainer in _saving or trainer.world_size == 1):
            checkpoint[_KEY] = _saving.get(trainer) or [json.dumps(_capture(trainer))]
        return checkpoint

    @wraps(restore)
    def restore_with_state(connector: Any) -> None:
        restore(connector)
        checkpoint, trainer = connector._loaded_checkpoint, connector.trainer
        _resuming.pop(trainer, None)
        if not checkpoint or trainer.state.fn != "fit":
            return
        records = checkpoint.get(_KEY)
        found = json.loads(records[trainer.global_rank % len(records)]) if records else None
        if record := checkpoints.accept(_NAME, found, trainer.world_size):
            _resuming[trainer] = record | {"progress": trainer.fit_loop.epoch_progress.state_dict()}

    patches.replace(trainer_class, "save_checkpoint", save_with_state)
    patches.replace(connector_class, "dump_checkpoint", dump_with_state)
    patches.replace(connector_class, "restore_training_state", restore_with_state)


def _patch_loops(patches: Patches, fit_class: Any, epoch_class: Any) -> None:
    start_fit, start_epoch = fit_class.on_run_start, epoch_class.on_run_start

    @wraps(start_fit)
    def start_fit_from_state(fit: Any) -> None:
        start_fit(fit)
        if (record := _resuming.get(fit.trainer)) is None:
            return
        checkpoints.restore_streams(record)
        batches = fit.epoch_loop.batch_progress.current.ready
        restore = checkpoints.positions().restore_loader
        for loader, saved in zip(_loaders_of(fit), record["training"], strict=False):
            restore(loader, saved, batches)
        for loader, saved in zip(
            _loaders_of(fit.epoch_loop.val_loop), record["validation"], strict=False
        ):
            restore(loader, saved, None)
        _finish_interrupted_step(fit, record)

    # Lightning made this epoch's iterator before it had restored anything.
    @wraps(start_epoch)
    def start_epoch_from_state(epoch: Any, data_fetcher: Any) -> None:
        record = _resuming.pop(epoch.trainer, None)
        loaders, done = _loaders_of(epoch.trainer.fit_loop), epoch.batch_progress.current.ready
        if record is None or not loaders:
            return start_epoch(epoch, data_fetcher)  # type: ignore[no-any-return]
        for loader in loaders if done == 0 else ():
            checkpoints.positions().forget_saved_epoch(loader)
        stale = data_fetcher.iterator and data_fetcher.iterator._iterator
        start_epoch(epoch, data_fetcher)
        if data_fetcher.iterator is None or data_fetcher.iterator._iterator is stale:
            iter(data_fetcher)
            data_fetcher.fetched += done
        if data_fetcher.length is not None:
            data_fetcher.done = data_fetcher.fetched >= data_fetcher.length

    patches.replace(fit_class, "on_run_start", start_fit_from_state)
    patches.replace(epoch_class, "on_run_start", start_epoch_from_state)


def _finish_interrupted_step(fit: Any, record: Record) -> None:
    """Lightning leaves out what follows a checkpoint at the end of a batch."""
    trainer, epoch = fit.trainer, fit.epoch_loop
    if record["is_accumulating"]:
        checkpoints.report_inexact(_NAME, "its checkpoint lacks the accumulated gradients")
    if record["is_validation_due"]:
        progress, batches = fit.epoch_progress.state_dict(), epoch.batch_progress.state_dict()
        fit.epoch_progress.load_state_dict(record["progress"])
        epoch.batch_progress.increment_completed()
        trainer.validating, epoch.val_loop.restarting = True, False
        epoch.val_loop.run()
        trainer.training = True
        # Lightning would now count the validation as done, and draws a loader's seed to do so.
        own = vars(epoch.val_loop)
        own[_COUNT_VALIDATION] = lambda: own.pop(_COUNT_VALIDATION)
        epoch.update_lr_schedulers("step", update_plateau_schedulers=True)
        if record["is_epoch_end_due"]:
            epoch.update_lr_schedulers("epoch", update_plateau_schedulers=True)
        fit.epoch_progress.load_state_dict(progress)
        epoch.batch_progress.load_state_dict(batches)
    hook = type(trainer.lightning_module).on_train_epoch_end
    if record["is_epoch_end_due"] and not hook.__module__.endswith(".core.hooks"):
        reason = "left out `on_train_epoch_end` when it resumed at an epoch's last batch"
        alarms.sound(Hazard("resume", WARNING, _NAME, reason, user_line()))
