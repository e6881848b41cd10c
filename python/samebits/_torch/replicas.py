"""Data-parallel training whose bits depend on the number of replicas, and not of processes."""

import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset

import torch
import torch.distributed as dist
from samebits._random.keys import key_of
from samebits._random.streams import Stream, current
from samebits._torch import _native
from samebits._torch.ranks import default_group_name
from samebits._torch.shares import Batch, Sharing
from samebits._torch.stream_states import restore_stream, save_stream
from torch import Tensor, nn


class Replicas:
    """Trains `model` as `count` logical replicas, which any number of ranks up to that share.

    It takes the place of DistributedDataParallel. Every rank makes one, after
    `init_process_group` if there are several, and gets rank 0's weights and random stream.
    """

    def __init__(self, model: nn.Module, count: int) -> None:
        if not _native.status()["enabled"]:
            raise RuntimeError(
                "Replicas: samebits is off. Use `samebits run`, or samebits.enable()."
            )
        self._count = operator.index(count)
        is_job = dist.is_available() and dist.is_initialized()
        self._rank, self._ranks = (dist.get_rank(), dist.get_world_size()) if is_job else (0, 1)
        if self._count < 1:
            raise ValueError(f"Replicas: the count must be at least 1, not {count}")
        if self._count < self._ranks:
            raise ValueError(
                f"Replicas: {self._ranks} processes cannot share {count} replicas. Start at most "
                f"{count}, or use at least {self._ranks} replicas, which gives other bits."
            )
        _check_model(model)
        self._model = model
        self._own = range(
            *(_native.first_replica(self._rank + r, self._ranks, self._count) for r in (0, 1))
        )
        self._latest: Batch | None = None
        self._broadcast([*model.parameters(), *model.buffers()])
        self._adopt_first_stream()

    def loader(self, dataset: Dataset[Any], batch_size: int, **options: Any) -> DataLoader[Any]:
        """A DataLoader, with the same options, whose batches of `batch_size` are for `each`.

        That is the size over all replicas. Every rank must loop over it.
        """
        if isinstance(dataset, IterableDataset):
            raise TypeError("Replicas.loader: ranks can share only a dataset that has indices")
        if isinstance(options.get("sampler"), DistributedSampler):
            raise ValueError("Replicas.loader: drop the DistributedSampler, and pass shuffle=True")
        lower = operator.index(batch_size) // self._count * self._count
        if lower != batch_size or lower < 1:
            fitting = f"{lower} or {lower + self._count}" if lower > 0 else str(self._count)
            raise ValueError(
                f"Replicas.loader: {self._count} replicas cannot share a batch of {batch_size} "
                f"equally. Use a multiple of {self._count}, such as {fitting}."
            )
        loader = _SharedLoader(dataset, batch_size, **options)
        loader.before_epoch = self._adopt_first_stream
        sharing: Any = Sharing(loader.collate_fn, batch_size, self._count, self._own)
        loader.collate_fn = sharing
        return loader

    def each(self, batch: Any) -> Iterator[Any]:
        """Yields the share of each replica that this rank runs, in that replica's random stream.

        When the loop ends, the gradient of the batch's mean loss has been added to every rank's
        parameters, and every rank has replica 0's buffers. Leaving it early changes neither.
        """
        if not isinstance(batch, Batch) or len(batch.sizes) != self._count:
            raise TypeError("Replicas.each: the batch must come from this object's `loader`")
        self._latest = batch
        return self._run(batch)

    def mean(self, values: Sequence[Tensor | float]) -> float:
        """The mean over the latest batch of a number, such as the loss, from each share of it."""
        batch = self._latest
        if batch is None or len(values) != len(batch.shares):
            shares = 0 if batch is None else len(batch.shares)
            raise ValueError(
                f"Replicas.mean: `each` last yielded {shares} shares, but {len(values)} values came"
            )
        by_replica = [0.0] * self._count
        by_replica[self._own.start : self._own.start + len(values)] = (
            value.item() if isinstance(value, Tensor) else value for value in values
        )
        by_replica = self._all_reduce(by_replica, torch.float64, dist.ReduceOp.SUM)
        terms = list(map(operator.mul, by_replica, batch.sizes))
        # Unlike `sum`, this has the same bits in every version of Python. It refuses inf - inf.
        return (math.fsum if all(map(math.isfinite, terms)) else sum)(terms) / sum(batch.sizes)

    def _run(self, batch: Batch) -> Iterator[Any]:
        parameters = [p for p in self._model.parameters() if p.requires_grad]
        group = default_group_name() if self._ranks > 1 else ""
        total = _native.GradientSum(parameters, self._count, group, self._rank, self._ranks)
        used = [False] * len(parameters)
        before = after = _Buffers(self._model)
        earlier_gradients = _take_gradients(parameters)
        try:
            for replica, share in zip(self._own, batch.shares, strict=False):
                with Stream(key_of(batch.key, replica)) as stream:
                    yield share
                stream.give_back()
                gradients = _take_gradients(parameters)
                if any(g is not None and g.layout != torch.strided for g in gradients):
                    raise TypeError("Replicas.each: a gradient is sparse. Pass sparse=False.")
                used = [was or g is not None for was, g in zip(used, gradients, strict=True)]
                total.add(gradients, batch.sizes[replica] / sum(batch.sizes))
                del gradients
                if replica == 0:
                    after = _Buffers(self._model)
                before.restore()
        except BaseException:
            before.restore()
            raise
        finally:
            for parameter, gradient in zip(parameters, earlier_gradients, strict=True):
                parameter.grad = gradient
        used = self._agree(batch, used)
        if any(used):
            _add_gradients(parameters, total.finish(), used)
        after.restore()
        self._broadcast(list(self._model.buffers()))

    def _agree(self, batch: Batch, used: list[bool]) -> list[bool]:
        """Which parameters have a gradient on any rank."""
        own = [batch.order, -batch.order, *used]
        highest, negated_lowest, *anywhere = self._all_reduce(own, torch.int64, dist.ReduceOp.MAX)
        if highest != -negated_lowest:
            raise RuntimeError(
                "Replicas.each: the ranks have different batches. Give each the same dataset, "
                "sampler and checkpoint, and seed a loader's own generator alike."
            )
        return list(map(bool, anywhere))

    def _all_reduce(self, numbers: list[Any], dtype: torch.dtype, op: Any) -> list[Any]:
        if self._ranks == 1:
            return numbers
        with _unrecorded():
            tensor = torch.tensor(numbers, dtype=dtype, device=self._device())
            dist.all_reduce(tensor, op)
            return tensor.tolist()

    def _broadcast(self, tensors: list[Tensor]) -> None:
        writable = [tensor.data for tensor in tensors if not _is_expanded(tensor)]
        if self._ranks > 1 and writable:
            c10d: Any = dist
            c10d._broadcast_coalesced(dist.group.WORLD, writable, 2**28, 0)

    def _adopt_first_stream(self) -> None:
        if self._ranks > 1:
            with _unrecorded():
                states = [save_stream(current())]
                dist.broadcast_object_list(states, 0, device=self._device())
                if self._rank > 0:
                    restore_stream(current(), states[0])

    def _device(self) -> torch.device:
        return next(self._model.parameters()).device


class _SharedLoader(DataLoader[Any]):
    before_epoch: Callable[[], None]

    def __iter__(self) -> Any:
        # Rank 0 alone may have drawn numbers since, as it does by validating.
        self.before_epoch()
        return super().__iter__()


class _Buffers:
    """A snapshot. A module may update a buffer in place, or put another in its place."""

    def __init__(self, model: nn.Module) -> None:
        with _unrecorded():
            self._saved = [
                (module, name, buffer, None if buffer is None else buffer.detach().clone())
                for module in model.modules()
                for name, buffer in module._buffers.items()
            ]

    def restore(self) -> None:
        with _unrecorded():
            for module, name, buffer, values in self._saved:
                module._buffers[name] = buffer
                if buffer is not None and values is not None and not _is_expanded(buffer):
                    buffer.data.copy_(values)


def _is_expanded(tensor: Tensor) -> bool:
    """Such a tensor cannot be written to, and so has not changed."""
    dimensions = zip(tensor.shape, tensor.stride(), strict=True)
    return any(size > 1 and stride == 0 for size, stride in dimensions)


@contextlib.contextmanager
def _unrecorded() -> Iterator[None]:
    _native.hide_ops(True)
    try:
        yield
    finally:
        _native.hide_ops(False)


def _take_gradients(parameters: list[nn.Parameter]) -> list[Tensor | None]:
    gradients = [parameter.grad for parameter in parameters]
    for parameter in parameters:
        parameter.grad = None
    return gradients


@torch.no_grad()
def _add_gradients(parameters: list[nn.Parameter], totals: list[Tensor], used: list[bool]) -> None:
    for parameter, total, is_used in zip(parameters, totals, used, strict=True):
        if is_used:
            parameter.grad = total if parameter.grad is None else parameter.grad.add_(total)


def _check_model(model: nn.Module) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"Replicas: expected a module, but found {type(model).__name__}")
    for module in model.modules():
        if isinstance(module, nn.parallel.DistributedDataParallel):
            raise TypeError("Replicas: pass the model itself, without DistributedDataParallel")
        if isinstance(module, nn.SyncBatchNorm):
            raise TypeError(
                "Replicas: a rank's replicas take turns, so SyncBatchNorm cannot join them. Use "
                "BatchNorm or GroupNorm."
            )
    parameters = list(model.parameters())
    if any(map(nn.parameter.is_lazy, [*parameters, *model.buffers()])):
        raise ValueError("Replicas: run a lazy model once first, so that it has its weights")
    if len({parameter.device for parameter in parameters}) != 1:
        raise ValueError("Replicas: the model must have parameters, all on one device")
    if any(p.is_complex() or hasattr(p, "_local_tensor") for p in parameters):
        raise TypeError("Replicas: the parameters must be real, and not sharded")
