"""Trains a variational autoencoder on digits with Lightning, in mixed precision."""

import lightning
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch.distributions import Normal, kl_divergence
from torch.utils.data import DataLoader, TensorDataset

import torch
from torch import nn


class Autoencoder(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(64, 48), nn.GELU(), nn.Linear(48, 16))
        self.decoder = nn.Sequential(nn.Linear(8, 48), nn.GELU(), nn.Linear(48, 64))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        mean, spread = self.encoder(batch[0]).chunk(2, 1)
        code = Normal(mean, F.softplus(spread))
        error = F.binary_cross_entropy_with_logits(self.decoder(code.rsample()), batch[0])
        loss = error + kl_divergence(code, Normal(0.0, 1.0)).mean() / 100
        self.log("loss", loss, on_step=False, on_epoch=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=3e-3)


lightning.seed_everything(0)
images = TensorDataset(torch.tensor(load_digits().data, dtype=torch.float32) / 16)
trainer = lightning.Trainer(
    max_epochs=3,
    devices=1,
    precision="bf16-mixed",
    gradient_clip_val=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(Autoencoder(), DataLoader(images, batch_size=64, shuffle=True))
print("result: loss", trainer.callback_metrics["loss"].item())
