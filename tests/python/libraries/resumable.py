"""Trains in a framework, with a checkpoint at every step. Prints the weights' fingerprint.

resumable.py FRAMEWORK whole      an uninterrupted run, and then one from each checkpoint
resumable.py FRAMEWORK killed     is killed after step 6
resumable.py FRAMEWORK continued  goes on from that run's last checkpoint
"""

import os
import random
import signal
import sys
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader, Dataset

import samebits
import torch
from torch import nn

STEPS, STEPS_IN_EPOCH = 12, 4


class Noisy(Dataset):
    def __init__(self):
        self.rows = torch.rand(8, 4)
        self.own = np.random.default_rng(7)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return {"x": self.rows[index] + random.random() + self.own.random() + torch.rand(4)}


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.3), nn.Linear(8, 1))

    def forward(self, x):
        return {"loss": (self.layers(x) - random.random()).square().mean()}


def after_step(step):
    if sys.argv[2] == "killed" and step > 6:
        os.kill(os.getpid(), signal.SIGKILL)


def in_lightning(folder, step, workers):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch):
            after_step(self.global_step + 1)
            return self.model(**batch)["loss"]

        def validation_step(self, batch):
            self.log("loss", self.model(**batch)["loss"], batch_size=2)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    lightning.seed_everything(5, workers=True, verbose=False)
    saving = lightning.pytorch.callbacks.ModelCheckpoint
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
    callbacks = [
        saving(folder, "{step}", every_n_train_steps=1, save_top_k=-1),
        saving(folder, "validated-{step}", save_top_k=-1, save_on_train_epoch_end=False),
        saving(folder, "ended-{step}", save_top_k=-1, save_on_train_epoch_end=True, monitor="loss"),
    ]
    trainer = lightning.Trainer(
        max_epochs=3, accelerator="cpu", val_check_interval=2, callbacks=callbacks, **quiet
    )
    loaders = DataLoader(Noisy(), 2, True, num_workers=workers), DataLoader(Noisy(), 4)
    kind, _, number = str(step).rpartition("-")
    path = step and f"whole/{kind}{'-' * bool(kind)}step={number}.ckpt".replace("whole", SOURCE)
    trainer.fit(Module(), *loaders, ckpt_path=path)
    return trainer.model


def in_trainer(folder, step, workers):
    import transformers

    class Killer(transformers.TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            after_step(state.global_step + 1)

    transformers.set_seed(5)
    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=3,
        save_steps=1,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2,
        eval_strategy="epoch",
        dataloader_num_workers=workers,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        Model(), arguments, train_dataset=Noisy(), eval_dataset=Noisy(), callbacks=[Killer()]
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train(resume_from_checkpoint=step and f"{SOURCE}/checkpoint-{step}")
    return trainer.model


def in_accelerate(folder, step, workers):
    import accelerate

    accelerate.utils.set_seed(5)
    config = accelerate.DataLoaderConfiguration(use_seedable_sampler=True)
    accelerator, model = accelerate.Accelerator(cpu=True, dataloader_config=config), Model()
    model, optimizer, loader = accelerator.prepare(
        model,
        torch.optim.Adam(model.parameters()),
        DataLoader(Noisy(), 2, True, num_workers=workers),
    )
    if step:
        accelerator.load_state(f"{SOURCE}/{step}")
    done = step or 0
    for epoch in range(done // STEPS_IN_EPOCH, 3):
        is_first = step and epoch == step // STEPS_IN_EPOCH
        for batch in (
            accelerator.skip_first_batches(loader, step % STEPS_IN_EPOCH) if is_first else loader
        ):
            after_step(done := done + 1)
            optimizer.zero_grad()
            accelerator.backward(model(**batch)["loss"])
            optimizer.step()
            accelerator.save_state(f"{folder}/{done}")
    return model


def remove_our_state(step):
    if sys.argv[1] != "lightning":
        for file in Path(SOURCE).rglob("samebits_state_*"):
            file.unlink()
        return
    path = f"{SOURCE}/step={step}.ckpt"
    checkpoint = torch.load(path, weights_only=True)
    del checkpoint["samebits"]
    torch.save(checkpoint, path)


def report(*arguments):
    train = globals()[f"in_{sys.argv[1]}"]
    print(samebits.fingerprint(train(*arguments)), samebits.status().verdict, *arguments)


SOURCE = "whole" if sys.argv[2] == "whole" else "killed"
if sys.argv[2] == "continued":
    report("continued", 6, 1)
else:
    report(SOURCE, None, 0)
if sys.argv[2] == "whole":
    others = ["validated-2", "validated-4", "ended-8"] if sys.argv[1] == "lightning" else []
    for start in [1, 2, 4, 7, 8, *others]:
        report(f"from {start}", start, 2 if start == 7 else 0)
    remove_our_state(5)
    report("stateless", 5, 0)
