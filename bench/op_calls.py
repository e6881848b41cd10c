"""Calls of realistic sizes for the ops that samebits defines, many with their backward pass."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch.nn.functional as F
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo import core

import torch
from torch import Tensor, linalg, nn

Work = Callable[[], Any]
Calls = Iterator[tuple[str, Work]]
SIDE = 1024
OPINFO_KINDS = (
    core.UnaryUfuncInfo,
    core.BinaryUfuncInfo,
    core.ReductionOpInfo,
    core.SpectralFuncInfo,
)


def both_ways(function: Callable[..., Any], *args: Any, **options: Any) -> Work:
    """The forward pass, and the gradients of its floating-point arguments and parameters."""
    inputs = [
        x.detach().requires_grad_() if isinstance(x, Tensor) and x.is_floating_point() else x
        for x in args
    ]
    leaves = [x for x in inputs if isinstance(x, Tensor) and x.requires_grad]
    leaves += function.parameters() if isinstance(function, nn.Module) else []

    def work() -> Any:
        y = function(*inputs, **options)
        y = y[0] if isinstance(y, tuple) else y
        return torch.autograd.grad(y, leaves, torch.ones_like(y), allow_unused=True)

    return work


def each(owner: Any, names: str, wrap: Callable[..., Work], *args: Any, **options: Any) -> Calls:
    for name in names.split():
        yield name, wrap(getattr(owner, name), *args, **options)


def elementwise(dtype: torch.dtype) -> Calls:
    x, y = torch.rand(2, SIDE, SIDE).mul(0.8).add(0.1).to(dtype)
    for op in op_db:
        if isinstance(op, OPINFO_KINDS) and dtype in op.supported_dtypes("cpu"):
            low = max(getattr(op, "domain", (None, None))[0] or 0, 0)
            other = y * 9 if "polynomial" in op.name else y
            binary = isinstance(op, core.BinaryUfuncInfo)
            yield op.name, partial(op.op, x, other) if binary else partial(op.op, x + low)
    z = torch.randn(SIDE, SIDE, dtype=dtype)
    names = "relu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish"
    yield from each(F, f"{names} silu softplus softshrink sigmoid tanh", both_ways, z)
    yield from each(torch, "addcmul addcdiv lerp clamp", partial, z, x, y)
    yield from each(torch, "cumsum cumprod cummax cummin logcumsumexp", partial, x, 1)
    yield from each(torch, "aminmax std_mean var_mean trace nonzero", partial, z)
    yield "logit", both_ways(torch.logit, x)
    yield "prelu", both_ways(F.prelu, z, x[0])
    yield "threshold", both_ways(F.threshold, z, 0.1, 2)
    yield "logaddexp2", partial(torch.logaddexp2, x, y)
    yield "polygamma", partial(torch.polygamma, 2, x[:128])
    yield "mvlgamma", partial(torch.mvlgamma, x + 1, 2)
    yield "allclose", partial(torch.allclose, x, x)
    yield "equal", partial(torch.equal, x, x.clone())
    yield "nonzero_static", partial(torch.nonzero_static, z.relu(), size=SIDE * SIDE)
    yield "arange", partial(torch.arange, 0, 1, SIDE**-2, dtype=dtype)
    yield from each(torch, "linspace logspace", partial, 0, 1, SIDE * SIDE, dtype=dtype)


def draws(dtype: torch.dtype) -> Calls:
    x = torch.rand(SIDE, SIDE).mul(0.8).add(0.1).to(dtype)
    names = "uniform_ normal_ cauchy_ exponential_ log_normal_ bernoulli_"
    yield from each(Tensor, names, partial, x.clone())
    yield "geometric_", partial(x.clone().geometric_, 0.3)
    yield "multinomial", partial(torch.multinomial, x, 8)
    yield from each(F, "dropout rrelu", both_ways, x - 0.5, training=True)
    yield "native_dropout", both_ways(torch.native_dropout, x, 0.1, True)
    few = x[:128]
    yield "poisson", partial(torch.poisson, few * 30)
    yield "binomial", partial(torch.binomial, (few * 90).round(), few)
    yield "gamma", both_ways(torch._standard_gamma, few * 3)
    yield "dirichlet", both_ways(lambda a: torch.distributions.Dirichlet(a).rsample(), few * 3)


def orders(dtype: torch.dtype) -> Calls:
    x = torch.randn(SIDE, SIDE, dtype=dtype)
    few, edges = x.mul(2).round(), x[0].sort().values
    yield from each(torch, "sort median nanmedian histc", partial, x)
    yield from each(torch, "mode unique unique_consecutive", partial, few)
    yield from each(torch, "topk kthvalue histogram", partial, x, 20)
    yield "unique along a dimension", partial(torch.unique, few.view(-1, 16)[:8192], dim=0)
    yield "searchsorted", partial(torch.searchsorted, edges, x)
    yield from each(torch, "bucketize isin", partial, x, edges)
    yield "histogramdd", partial(torch.histogramdd, x.view(-1, 2), [20, 20])
    yield "histogramdd by edges", partial(torch.histogramdd, x.view(-1, 2), [edges[::50]] * 2)
    yield "bincount", partial(torch.bincount, torch.randint(999, (x.numel(),)), x.flatten())


def scatters(dtype: torch.dtype) -> Calls:
    table, rows = torch.randn(2, 16384, 64, dtype=dtype)
    index, spread = torch.randint(16384, (16384,)), torch.randint(16384, (16384, 64))
    yield from each(torch, "index_add index_copy", partial, table, 0, index, rows)
    yield "index_reduce", partial(torch.index_reduce, table, 0, index, rows, "prod")
    yield "index_put", partial(torch.index_put, table, (index,), rows, accumulate=True)
    yield "put", partial(torch.put, table, spread, rows, accumulate=True)
    yield from each(torch, "scatter scatter_add", partial, table, 0, spread, rows)
    yield "scatter_reduce", partial(torch.scatter_reduce, table, 0, spread, rows, "mean")
    yield "embedding", both_ways(F.embedding, index, table)
    yield "embedding_renorm_", partial(torch.embedding_renorm_, table.clone(), index, 1, 2)
    bags = index.view(-1, 32)
    yield "embedding_bag", partial(F.embedding_bag, bags, table, mode="max")
    yield "embedding_bag with weights", both_ways(
        lambda w, each: F.embedding_bag(bags, w, mode="sum", per_sample_weights=each),
        table, rows[:512, :32],
    )  # fmt: skip
    lengths = torch.full((1024,), 16)
    yield "segment_reduce", both_ways(torch.segment_reduce, rows, "mean", lengths=lengths)
    yield "unfold", both_ways(Tensor.unfold, rows, 0, 4, 2)
    places = torch.randint(16384, (2, 100_000))
    sparse = torch.sparse_coo_tensor(places, rows.flatten()[:100_000], (16384, 16384))
    yield "sparse_mask", partial(table.sparse_mask, rows.gt(1).to(dtype).to_sparse())
    yield "coalesce", sparse.coalesce
    csr = sparse.coalesce().to_sparse_csr()
    yield "sparse.mm", partial(torch.sparse.mm, csr, rows)
    yield "sparse.mm amax", both_ways(lambda b: torch.sparse.mm(csr, b, "amax"), rows)
    yield "sparse.sampled_addmm", partial(torch.sparse.sampled_addmm, csr, table, rows.t())


def matrices(dtype: torch.dtype) -> Calls:
    a, b, c = torch.randn(3, 256, 256, dtype=dtype)
    batch = torch.randn(32, 64, 64, dtype=dtype)
    yield from each(torch, "mm tensordot cdist", both_ways, a, b)
    yield "cdist 1", both_ways(torch.cdist, a, b, 1)
    yield "pdist", both_ways(F.pdist, a)
    yield from each(torch, "addmm _addmm_activation", partial, a, b, c)
    yield "bmm", partial(torch.bmm, batch, batch)
    yield from each(torch, "baddbmm addbmm", partial, batch[0], batch, batch)
    ends = torch.tensor([64, 128, 256], dtype=torch.int32)
    yield "grouped_mm", partial(torch._grouped_mm, a, torch.stack([a, b, c]), ends)
    yield "addmv", partial(torch.addmv, a[0], b, c[0])
    yield "addr", partial(torch.addr, a, b[0], c[0])
    yield from each(torch, "dot vdot", partial, batch.flatten(), batch.flatten())
    yield "cross", partial(linalg.cross, *torch.randn(2, 100_000, 3, dtype=dtype))
    yield "renorm", partial(torch.renorm, batch, 2, 0, 1)
    yield "weight_norm", both_ways(torch._weight_norm, a, b[:, :1].contiguous())
    yield "matrix_exp", partial(linalg.matrix_exp, batch / 8)
    if dtype.itemsize == 2:
        return
    definite = a @ a.t() / 256 + torch.eye(256)
    names = "cholesky qr lu lu_factor ldl_factor inv det slogdet eigh svd"
    yield from each(linalg, names, partial, definite)
    yield from each(linalg, "solve lstsq", partial, definite, b)
    for name in {"polar", "matrix_sqrth"} & set(dir(linalg)):
        yield f"linalg.{name}", partial(getattr(linalg, name), definite)
    lower, lu, qr = linalg.cholesky(definite), linalg.lu_factor(a), torch.geqrf(a)
    yield "solve_triangular", partial(linalg.solve_triangular, lower, b, upper=False)
    yield from each(torch, "triangular_solve cholesky_solve", partial, b, lower)
    yield "cholesky_inverse", partial(torch.cholesky_inverse, lower)
    yield "lu_solve", partial(linalg.lu_solve, *lu, b)
    yield "lu_unpack", partial(torch.lu_unpack, *lu)
    yield "ldl_solve", partial(linalg.ldl_solve, *linalg.ldl_factor(definite), b)
    yield "geqrf", partial(torch.geqrf, a)
    yield "householder_product", partial(linalg.householder_product, *qr)
    yield "ormqr", partial(torch.ormqr, *qr, b)


def images(dtype: torch.dtype) -> Calls:
    for axes, side in (1, 4096), (2, 64), (3, 16):
        x = torch.randn(4, 32, *[side] * axes, dtype=dtype)
        weight = torch.randn(32, 32, *[3] * axes, dtype=dtype)
        d = f"{axes}d"
        yield from each(F, f"conv{d} conv_transpose{d}", both_ways, x, weight)
        yield from each(F, f"avg_pool{d} max_pool{d}", both_ways, x, 3, 2)
        yield from each(F, f"adaptive_avg_pool{d} adaptive_max_pool{d}", both_ways, x, 7)
        linear = ("linear", "bilinear", "trilinear")[axes - 1]
        for mode in "nearest", "nearest-exact", linear, *["bicubic"] * (axes == 2):
            yield f"{mode} {d}", both_ways(F.interpolate, x, scale_factor=1.5, mode=mode)
        for mode in "reflect", "replicate":
            yield f"{mode} {d}", both_ways(F.pad, x, [2] * 2 * axes, mode)
        if axes == 1:
            continue
        grid = torch.randn(4, *[side] * axes, axes, dtype=dtype).tanh()
        yield f"grid_sample {d}", both_ways(F.grid_sample, x, grid, align_corners=False)
        yield from each(F, f"fractional_max_pool{d}", both_ways, x, 2, side // 2)
        pooled = getattr(F, f"max_pool{d}")(x.float(), 2, return_indices=True)
        yield from each(F, f"max_unpool{d}", partial, pooled[0].to(dtype), pooled[1], 2)
    x = torch.randn(8, 32, 64, 64, dtype=dtype)
    for mode in "bilinear", "bicubic", "lanczos":
        yield f"antialiased {mode}", both_ways(F.interpolate, x, 24, mode=mode, antialias=True)
    yield "fold", partial(F.fold, F.unfold(x[:2], 3), 64, 3)
    yield "batch_norm", both_ways(nn.BatchNorm2d(32, dtype=dtype), x)
    yield "group_norm", both_ways(nn.GroupNorm(8, 32, dtype=dtype), x)
    yield "cross_entropy 2d", both_ways(F.cross_entropy, x, torch.randint(32, (8, 64, 64)))


def sequences(dtype: torch.dtype) -> Calls:
    x = torch.randn(32, 32, 128, dtype=dtype)
    for layer in nn.LSTM, nn.GRU, nn.RNN, nn.LSTMCell, nn.GRUCell, nn.Linear:
        inputs = x[0] if layer.__name__.endswith("Cell") else x
        yield layer.__name__, both_ways(layer(128, 128, dtype=dtype), inputs)
    yield "RNN relu", both_ways(nn.RNN(128, 128, nonlinearity="relu", dtype=dtype), x)
    yield "attention", both_ways(
        F.scaled_dot_product_attention, *torch.randn(3, 2, 4, 256, 64, dtype=dtype)
    )  # fmt: skip
    scores, other = torch.randn(2, SIDE, SIDE, dtype=dtype)
    classes = torch.randint(SIDE, (SIDE,))
    yield "layer_norm", both_ways(nn.LayerNorm(SIDE, dtype=dtype), scores)
    yield from each(F, "softmax log_softmax", both_ways, scores, 1)
    yield from each(F, "cross_entropy multi_margin_loss", both_ways, scores, classes)
    yield from each(F, "mse_loss huber_loss smooth_l1_loss", both_ways, scores, other)
    names = "binary_cross_entropy binary_cross_entropy_with_logits"
    yield from each(F, names, both_ways, scores.sigmoid(), other.sigmoid())
    labels = torch.randint(64, (256, 64)).index_fill(1, torch.tensor(5), -1)
    yield from each(F, "multilabel_margin_loss", both_ways, scores[:256, :64], labels)
    logs, words = torch.randn(200, 16, 40, dtype=dtype), torch.randint(1, 40, (16, 30))
    yield "ctc_loss", both_ways(F.ctc_loss, logs.log_softmax(2), words, [200] * 16, [30] * 16)
    for optimizer in torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW, torch.optim.Adagrad:
        weight = nn.Parameter(scores.clone())
        weight.grad = other
        yield f"fused {optimizer.__name__}", optimizer([weight], 0.01, fused=True).step
    found, scale = torch.zeros(1), torch.ones(1)
    unscale = torch._amp_foreach_non_finite_check_and_unscale_
    yield "unscaling", partial(unscale, [other.clone()], found, scale)


def calls_in(dtype: torch.dtype) -> dict[str, Work]:
    """Where OpInfo lists an op that a later group has too, the later call stands."""
    groups = elementwise, draws, orders, scatters, matrices, images, sequences
    return {name: work for group in groups for name, work in group(dtype)}
