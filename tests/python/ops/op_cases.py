"""One list of calls for the accuracy, invariance and golden tests.

A case is a function and the shapes of its floating-point arguments.
"""

import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence

import torch
from torch import nn

CASES = {}


def case(name, function, *shapes):
    assert name not in CASES
    CASES[name] = (function, shapes)


def indices(end, *shape):
    return torch.randint(end, shape, generator=torch.Generator().manual_seed(end))


def inputs_of(name):
    """Multiples of 2^-20 in [-2, 2), which need no floating-point kernel to make."""
    generator = torch.Generator().manual_seed(len(name))
    draws = [torch.randint(-(2**21), 2**21, s, generator=generator) for s in CASES[name][1]]
    return [draw.float() * 2.0**-20 for draw in draws]


def results_of(name, inputs):
    """The outputs, and then the inputs' gradients."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    outputs = CASES[name][0](*inputs)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    smooth = [y for y in outputs if y.requires_grad]
    slopes = [(indices(17, *y.shape) - 5).to(y.dtype) / 8 for y in smooth]
    gradients = torch.autograd.grad(smooth, inputs, slopes) if smooth else []
    return [y.detach() for y in (*outputs, *gradients)]


case("mm", torch.mm, (37, 300), (300, 70))
case("mv and dot", lambda a, v: (a @ v, v @ v), (9, 700), (700,))
case("linear", F.linear, (3, 11, 50), (21, 50), (21,))
case("batched matmul", torch.matmul, (2, 1, 9, 33), (3, 33, 18))
case("baddbmm", lambda *x: torch.baddbmm(*x, beta=0.3, alpha=-2), (5, 1), (2, 5, 7), (2, 7, 3))
case("addbmm", torch.addbmm, (5, 3), (4, 5, 70), (4, 70, 3))
case("einsum", lambda a, b: torch.einsum("bij,kj->bki", a, b), (2, 5, 40), (6, 40))

case("conv1d dilated", lambda *x: F.conv1d(*x, 1, 2, 2), (3, 20, 70), (24, 20, 3), (24,))
case("conv1d same", lambda *x: F.conv1d(*x, padding="same"), (5, 30), (4, 5, 5))
case("conv2d", lambda *x: F.conv2d(*x, None, (2, 1), (1, 2), 1, 2), (2, 6, 13, 11), (8, 3, 3, 4))
case("conv2d depthwise", lambda *x: F.conv2d(*x, None, 1, 2, 1, 19), (2, 19, 9, 9), (19, 1, 5, 5))
case("conv3d", lambda *x: F.conv3d(*x, 2, 1, (1, 2, 1)), (2, 3, 6, 7, 8), (5, 3, 3, 2, 3), (5,))
case("transposed1d", lambda *x: F.conv_transpose1d(*x, 3, 1, 2), (2, 4, 9), (4, 5, 2), (5,))
case(
    "transposed2d",
    lambda *x: F.conv_transpose2d(*x, None, 2, 1, 1, 2, 2),
    (2, 4, 5, 6),
    (4, 3, 3, 3),
)
case("transposed3d", lambda *x: F.conv_transpose3d(*x, None, 2), (1, 2, 3, 4, 3), (2, 3, 2, 2, 3))

for name in "neg abs sign floor ceil round trunc frac exp exp2 expm1 sin cos tanh erf".split():
    case(name, getattr(torch, name), (7, 41))
for name in ["sqrt", "rsqrt", "reciprocal", "log", "log2", "log10", "log1p"]:
    case(name, lambda x, name=name: getattr(torch, name)(x.abs() + 0.1), (7, 41))
for name in (
    "relu relu6 leaky_relu elu celu selu gelu silu mish softplus sigmoid logsigmoid hardsigmoid "
    "hardswish hardtanh hardshrink softshrink softsign tanhshrink glu normalize"
).split():
    case(name, lambda x, name=name: getattr(F, name)(3 * x), (7, 42))
case("tan and erfinv", lambda x: ((x / 2).tan(), (x / 2.1).erfinv()), (99,))
case("logit", lambda x: (x.sigmoid().logit(), x.logit(0.1)), (99,))
case("gelu tanh", lambda x: F.gelu(3 * x, approximate="tanh"), (7, 41))
case("prelu", F.prelu, (3, 5, 7), (5,))
case("arithmetic", lambda a, b: (a + b, a.sub(b, alpha=0.3), a * b, 2 - a), (5, 1, 70), (3, 1))
case("division", lambda a, b: (a / (b + 3), a % 0.75, (a // 0.75).detach()), (5, 70), (70,))
case("pow", lambda a, b: (a**2, a**3, (a + 3) ** 1.7, (a + 3) ** b, 2**a), (5, 70), (70,))
case("addcmul", lambda x, a, b: (x.addcmul(a, b, value=0.3), x.addcdiv(a, b + 3)), *[(99,)] * 3)
case("lerp", lambda a, b, w: (a.lerp(b, 0.9), a.lerp(b, w)), *[(99,)] * 3)
case("order", lambda a, b: (a.maximum(b), a.clamp(-1, 0.5), a.where(a < b, b)), (9, 9), (9,))
case("promotion", lambda x: (x * indices(9, 5), x + (x > 0), x * torch.tensor(0.5).double()), (5,))

case("sum", lambda x: (x.sum(), x.sum(0), x.sum((0, 2), True), x.sum(-1)), (40, 9, 70))
case("mean", lambda x: (x.mean(), x.mean(1), x.mean((1, 2))), (40, 9, 70))
case("variance", lambda x: (x.var(), x.std(0), *torch.var_mean(x, 1, correction=0)), (40, 70))
case("norms", lambda x: [x.norm(p, dim=1) for p in (1, 2, 3, torch.inf)], (9, 70))
case("extremes", lambda x: (x.max(), x.amin(0), *x.max(1), x.argmin(1)), (9, 70))
case("prod and scans", lambda x: (x.cumsum(1), (1 + x / 9).cumprod(0), x.prod(0)), (5, 600))
case("softmax", lambda x: (x.softmax(-1), x.log_softmax(0), x.logsumexp(1)), (19, 70))

case("cross entropy", lambda x: F.cross_entropy(x, indices(9, 30), ignore_index=2), (30, 9))
case(
    "cross entropy 2d",
    lambda x, w: F.cross_entropy(x, indices(4, 2, 5, 6), w.detach().abs(), label_smoothing=0.1) * w,
    (2, 4, 5, 6),
    (4,),
)
for name in ["mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "cosine_similarity"]:
    case(name, getattr(F, name), (9, 30), (9, 30))
case("bce", lambda x, t: F.binary_cross_entropy(x.sigmoid(), t.sigmoid()), (99,), (99,))
case("bce logits", lambda x, t: F.binary_cross_entropy_with_logits(x, t.sigmoid()), (99,), (99,))
case("kl", lambda x, t: F.kl_div(x.log_softmax(1), t.softmax(1), reduction="sum"), (5, 9), (5, 9))


def batch_norm(x, weight, bias, training):
    mean, variance = x.new_zeros(x.size(1)), x.new_ones(x.size(1))
    return F.batch_norm(x, mean, variance, weight, bias, training), mean, variance


case("batch norm", lambda *x: batch_norm(*x, True), (6, 19, 5, 7), (19,), (19,))
case("batch norm at inference", lambda *x: batch_norm(*x, False), (6, 19), (19,), (19,))
case("layer norm", lambda x, *p: F.layer_norm(x, (5, 14), *p), (6, 3, 5, 14), (5, 14), (5, 14))
case("group norm", lambda x, *p: F.group_norm(x, 3, *p), (4, 6, 5, 7), (6,), (6,))
case("instance norm", F.instance_norm, (2, 3, 40))
case("rms norm", lambda x, w: F.rms_norm(x, (70,), w, 1e-6), (9, 70), (70,))

for rank, shape in enumerate([(2, 19, 23), (2, 19, 11, 12), (2, 3, 7, 8, 9)], 1):
    for name, arguments in {
        "max_pool": (3, 2, 1, 1, True),
        "avg_pool": (3, 2, 1, True, False),
        "adaptive_max_pool": (3,),
        "adaptive_avg_pool": (5,),
    }.items():
        pool = getattr(F, f"{name}{rank}d")
        case(f"{name}{rank}d", lambda x, pool=pool, rest=arguments: pool(x, *rest), shape)
    for mode in ("constant", "reflect", "replicate", "circular"):
        case(f"pad {mode} {rank}d", lambda x, m=mode, r=rank: F.pad(x, (2, 3) * r, m), shape)
    for mode in (["linear", "bilinear", "trilinear"][rank - 1], "nearest", "area"):
        case(f"resize {mode} {rank}d", lambda x, m=mode: F.interpolate(x, None, 2, m), shape)
case("bilinear corners", lambda x: F.interpolate(x, (5, 17), None, "bilinear", True), (2, 3, 9, 9))

case("embedding", lambda w: F.embedding(indices(7, 40, 60), w, padding_idx=3), (7, 20))
case("indexing", lambda x: (x[indices(6, 50)], x[:, indices(5, 3, 9)], x[x > 0]), (6, 5, 20))
case("gather", lambda x: (x.gather(1, indices(5, 6, 40)), x.index_select(0, indices(6, 9))), (6, 5))
case("index_add", lambda x, s: x.index_add(0, indices(4, 1500), s, alpha=0.5), (4, 20), (1500, 20))
case("scatter_add", lambda x, s: x.scatter_add(1, indices(4, 3, 90), s), (3, 4), (3, 90))
case("index_put", lambda x, s: x.index_put((indices(4, 90),), s, True), (4, 7), (90, 7))


def attention(name, *shapes, **options):
    case(f"attention {name}", lambda *x: F.scaled_dot_product_attention(*x, **options), *shapes)


attention("plain", (2, 3, 50, 16), (2, 3, 70, 16), (2, 3, 70, 24))
attention("causal", *[(1, 2, 300, 8)] * 3, is_causal=True, scale=0.3)
attention("grouped", (2, 6, 20, 8), (2, 2, 30, 8), (2, 2, 30, 8), enable_gqa=True)
attention("biased", (3, 20, 8), (3, 30, 8), (3, 30, 8), (20, 30))
attention("masked", *[(2, 2, 9, 8)] * 3, attn_mask=indices(2, 2, 1, 9, 9).bool().tril(-1))


def recurrent(name, cell, packed=False, **options):
    module = cell(10, 20, device="meta", **options)
    names = [key for key, _ in module.named_parameters()]

    def run(x, *weights):
        state = {key: weight / 8 for key, weight in zip(names, weights, strict=True)}
        if packed:
            x = pack_padded_sequence(x, torch.tensor([3, 7, 1, 7, 4]), enforce_sorted=False)
        output, final = torch.func.functional_call(module, state, (x,))
        return output.data if packed else output, *(final if cell is nn.LSTM else [final])

    case(name, run, (7, 5, 10), *(weight.shape for weight in module.parameters()))


for cell in (nn.LSTM, nn.GRU):
    recurrent(f"{cell.__name__}", cell, bias=False, batch_first=True)
    recurrent(f"{cell.__name__} stacked", cell, num_layers=2, bidirectional=True)
    recurrent(f"{cell.__name__} packed", cell, packed=True, num_layers=2, bidirectional=True)
recurrent("LSTM projected", nn.LSTM, proj_size=6)
recurrent("RNN", nn.RNN, num_layers=2)


def order_statistics(x):
    chosen = [x.sort(1), x.topk(9), x.kthvalue(5, 0), x.median(1), x.cummax(1), x.cummin(0)]
    return [part for pair in chosen for part in pair] + [x.logcumsumexp(1), x.nansum(0)]


def resized(x):
    modes = [("bicubic", False), ("bicubic", True), ("bilinear", True)]
    return [F.interpolate(x, (8, 16), mode=mode, antialias=smooth) for mode, smooth in modes]


def sampled(image, volume, grid):
    return [
        F.grid_sample(image, grid[:, 0, ..., :2], "bilinear", "zeros", False),
        F.grid_sample(image, grid[:, 1, ..., :2], "bicubic", "reflection", True),
        F.grid_sample(volume, grid, "bilinear", "border", False),
    ]


def unpooled(x):
    shifts = indices(8, 2, 3, 2).to(x.dtype) / 8
    values, positions = F.max_pool2d(x, 2, return_indices=True)
    return [
        F.fractional_max_pool2d(x, 2, (5, 4), _random_samples=shifts),
        F.max_unpool2d(values, positions, 2),
        F.fold(F.unfold(x, 3, padding=1), (8, 8), 3, padding=1),
        x.unfold(2, 3, 2),
    ]


def scattered(x, source):
    index = indices(4, 3, 600)
    names = ["sum", "mean", "amax", "amin"]
    return [x.scatter_reduce(1, index, source, name, include_self=False) for name in names] + [
        x.scatter_reduce(1, index[:, :9], source[:, :9], "prod"),
        x.put(index, source, accumulate=True),
    ]


def bags(weight, factors):
    words, offsets = indices(9, 700), torch.tensor([0, 5, 5, 650])
    return [
        F.embedding_bag(words, weight, offsets, mode="sum", per_sample_weights=factors),
        *(F.embedding_bag(words, weight, offsets, mode=m, padding_idx=2) for m in ("mean", "max")),
    ]


def rare_losses(x):
    targets = indices(5, 3, 4) + 1
    return [
        F.ctc_loss(x.log_softmax(2), targets, [12, 9, 11], [4, 2, 0]),
        F.multi_margin_loss(x[0], targets[:, 0], p=2),
        F.multilabel_margin_loss(x[1], indices(7, 3, 6) - 1),
    ]


def distances(a, b):
    return torch.cdist(a, b, 3), F.pdist(a), a.renorm(2, 0, 5), torch._weight_norm(a, b[:1, :9].T)


def factored(a, b):
    positive = a @ a.mT + 9 * torch.eye(9)
    lower = torch.linalg.cholesky(positive)
    return [
        *(lower, *torch.linalg.qr(b), torch.cholesky_solve(b, lower), positive.inverse()),
        *(torch.linalg.solve(positive, b), positive.logdet(), (a / 4).matrix_exp()),
        *(torch.linalg.svdvals(b), torch.linalg.eigvalsh(positive)),
    ]


def rare_functions(x):
    inside, positive = x / 2.2, x + 2.5
    return [
        *(inside.asin(), inside.acos(), inside.atanh(), x.atan2(positive), x.sinh(), x.asinh()),
        *(x.erfc(), positive.lgamma(), positive.digamma(), x.logaddexp(inside), x.i0(), x.sinc()),
    ]


case("order statistics", order_statistics, (9, 70))
case("cubic and antialiased", resized, (2, 3, 16, 8))
case("grid sample", sampled, (2, 3, 5, 9), (2, 3, 4, 4, 8), (2, 2, 6, 7, 3))
case("unpooling and folding", unpooled, (2, 3, 8, 8))
case("scatter_reduce", scattered, (3, 4), (3, 600))
case("embedding bag", bags, (9, 5), (700,))
case("rare losses", rare_losses, (12, 3, 6))
case("distances", distances, (9, 40), (7, 40))
case("linear algebra", factored, (2, 9, 9), (2, 9, 4))
case("rare functions", rare_functions, (99,))
