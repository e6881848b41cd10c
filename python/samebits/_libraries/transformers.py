"""The checkpoints of Hugging Face's `Trainer` carry samebits's state, in a file of its own."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from samebits._libraries import accelerate, checkpoints
from samebits._patches import Patches, wraps

_NAME = "Trainer"
_resuming = weakref.WeakKeyDictionary[Any, checkpoints.Record]()


def _is_evaluation_due(trainer: Any) -> bool:
    """A resumed run would leave out the evaluation that follows a save at an epoch's last step."""
    args, epoch = trainer.args, trainer.state.epoch or 0
    by_step = args.save_strategy == "steps" and args.eval_strategy == "epoch"
    return bool(by_step and epoch == int(epoch) and epoch >= (args.eval_delay or 0))


def patch_trainer(patches: Patches) -> None:
    kind = sys.modules["transformers.trainer"].Trainer
    save, load, begin = (
        kind._save_rng_state,
        kind._load_rng_state,
        kind._load_optimizer_and_scheduler,
    )

    @wraps(save)
    def save_with_state(trainer: Any, output_dir: str) -> None:
        loader = trainer.callback_handler.train_dataloader
        record = checkpoints.capture(
            trainer.args.world_size,
            loader=None if loader is None else accelerate.save_loader(loader),
            is_evaluation_due=_is_evaluation_due(trainer),
        )
        checkpoints.write_record(output_dir, trainer.args.process_index, record)
        save(trainer, output_dir)

    # The Trainer loads its random state only after it has started the epoch, which is too late.
    @wraps(begin)
    def begin_with_state(trainer: Any, checkpoint: str | None) -> None:
        begin(trainer, checkpoint)
        _resuming.pop(trainer, None)
        accelerate.expect_skipping(None)
        if checkpoint is None:
            return
        found = checkpoints.read_record(checkpoint, trainer.args.process_index)
        if record := checkpoints.accept(_NAME, found, trainer.args.world_size):
            _resuming[trainer] = record
            accelerate.expect_skipping(record["loader"])
            if (
                trainer.args.ignore_data_skip
                and record["loader"]
                and record["loader"]["is_running"]
                and not record["loader"]["is_at_end"]
            ):
                checkpoints.report_inexact(_NAME, "`ignore_data_skip` starts the epoch again")

    @wraps(load)
    def load_with_state(trainer: Any, checkpoint: str | None) -> None:
        load(trainer, checkpoint)
        accelerate.expect_skipping(None)
        if (record := _resuming.pop(trainer, None)) is None:
            return
        checkpoints.restore_streams(record)
        if record["loader"] is not None:
            loader = trainer.callback_handler.train_dataloader
            accelerate.restore_loader(loader, record["loader"], replay=False)
        if record["is_evaluation_due"]:
            trainer._evaluate(None, None)

    patches.replace(kind, "_save_rng_state", save_with_state)
    patches.replace(kind, "_load_optimizer_and_scheduler", begin_with_state)
    patches.replace(kind, "_load_rng_state", load_with_state)
