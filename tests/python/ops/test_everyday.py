"""Optimizers, mixed precision, samplers, sparse gradients and linear algebra."""

import math
import sys

import pytest
import torch.distributions as D
import torch.nn.functional as F
from golden import check_golden
from scipy import stats
from torch.nn.utils import parametrizations

import samebits
import torch
from samebits import fingerprint
from torch import nn

DENSE_OPTIMIZERS = (
    "ASGD Adadelta Adafactor Adagrad Adam AdamW Adamax LBFGS Muon NAdam RAdam RMSprop Rprop SGD"
).split()
FUSED = {
    "Adam": {"weight_decay": 0.1, "amsgrad": True, "maximize": True},
    "AdamW": {"weight_decay": 0.1, "betas": (0.8, 0.99)},
    "SGD": {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1},
    "Adagrad": {"lr_decay": 0.1, "weight_decay": 0.1},
}


def ramp(*shape):
    """Uneven values in [-1, 1] that are the same with and without samebits."""
    return (torch.arange(math.prod(shape)) ** 2 * 37 % 129 - 64).view(shape) / 64


def fitted(name, steps, scaler=None, dtype=torch.float32, **options):
    weight = ramp(4, 6).to(dtype).requires_grad_()
    optimizer = getattr(torch.optim, name)([weight], lr=0.01, **options)

    def loss():
        optimizer.zero_grad()
        value = (weight @ ramp(6, 5).to(dtype) - 1).square().mean()
        (scaler.scale(value) if scaler else value).backward()
        return value

    for step in range(steps):
        if scaler is None:
            optimizer.step(loss)
            continue
        loss()
        if step == 3:
            weight.grad[0, 0] = math.inf
        scaler.step(optimizer)
        scaler.update()
    return weight.detach()


def test_every_optimizer_follows_pytorchs():
    stock = {name: fitted(name, 5) for name in DENSE_OPTIMIZERS}
    samebits.enable(strict=True)
    ours = {name: fitted(name, 5) for name in DENSE_OPTIMIZERS}
    for name, weight in ours.items():
        tolerance = 1e-3 if name in ("Muon", "LBFGS") else 1e-6  # bfloat16; a hundred inner steps
        torch.testing.assert_close(weight, stock[name], rtol=0, atol=tolerance, msg=name)
    check_golden("every optimizer", fingerprint(list(ours.values())))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_gpus_default_foreach_routes_move_no_bit(dtype, monkeypatch):
    def results():
        layer = nn.Linear(6, 4, bias=False, dtype=dtype)
        averaged = torch.optim.swa_utils.AveragedModel(layer)
        weights = []
        for name in DENSE_OPTIMIZERS:
            options = {} if name in ("LBFGS", "Rprop") else {"weight_decay": 0.1}
            weights.append(fitted(name, 1 if name == "LBFGS" else 20, dtype=dtype, **options))
            layer.weight.data = weights[-1]
            averaged.update_parameters(layer)
        return [fingerprint(x) for x in (*weights, averaged)]

    samebits.enable(strict=True)
    expected = results()
    samebits.disable()
    for module in ("optimizer", "swa_utils"):
        name = "_get_foreach_kernels_supported_devices"
        monkeypatch.setattr(sys.modules[f"torch.optim.{module}"], name, lambda: ["cpu"])
    samebits.enable(strict=True)
    try:
        assert results() == expected
    finally:
        samebits.disable()


@pytest.mark.parametrize("name", FUSED)
def test_a_fused_optimizer_gives_the_bits_of_the_plain_one(name):
    def scaled(fused):
        scaler = torch.amp.GradScaler("cpu", growth_interval=2)
        return fitted(name, 9, scaler, fused=fused, **FUSED[name]), torch.tensor(scaler.get_scale())

    stock = scaled(False)
    samebits.enable(strict=True)
    plain, fused = (fitted(name, 110, fused=fused, **FUSED[name]) for fused in (False, True))
    assert fingerprint(fused) == fingerprint(plain)
    torch.testing.assert_close(scaled(False), stock)
    assert fingerprint(scaled(True)) == fingerprint(scaled(False))


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_takes_the_rules_of_both_devices(dtype):
    layers = nn.ModuleList(
        [nn.Conv1d(6, 8, 3), nn.BatchNorm1d(8), nn.LSTM(8, 8), nn.TransformerEncoderLayer(8, 2, 16)]
    )
    x = ramp(3, 6, 10)
    with torch.autocast("cpu", dtype=dtype):
        narrow = layers[2](layers[1](layers[0](x)))[0]
        # PyTorch widens the first three only on a GPU, and the last only on the CPU.
        widened = [narrow.softmax(-1), narrow.sum(), narrow.exp(), F.pad(narrow, (1, 1), "reflect")]
        assert [y.dtype for y in widened] == [torch.float32] * 4
        assert (narrow.dtype, torch.cat([narrow, narrow]).dtype) == (dtype, dtype)
        assert narrow.addcmul(widened[0], narrow).dtype == torch.float32
        loss = F.mse_loss(layers[3](narrow), ramp(3, 8, 8))
    loss.backward()
    check_golden(f"autocast to {dtype}", fingerprint([p.grad for p in layers.parameters()]))
    samebits.disable()
    with torch.autocast("cpu", dtype=dtype):
        assert narrow.softmax(-1).dtype == dtype


@pytest.mark.usefixtures("lenient")
def test_autocast_without_a_type_is_reported():
    with torch.autocast("cpu", enabled=False), torch.autocast("cpu", torch.bfloat16):
        torch.autocast("cpu")
    assert samebits.status().verdict == "portable"
    torch.autocast("cpu")
    assert [(f.op, f.level) for f in samebits.status().findings] == [("torch.autocast", "machine")]


@pytest.mark.usefixtures("strict")
def test_a_16_bit_result_is_the_float32_one_rounded_once():
    x, weight = torch.randn(2, 4, 9, 9).bfloat16(), torch.randn(9, 9).bfloat16()
    for function in [
        lambda x, w: F.linear(x.transpose(0, 1), w, w[0]),
        lambda x, w: F.conv2d(x, w[:4, :4, None, None]),
        lambda x, w: F.layer_norm(x, (9, 9), w),
        lambda x, w: F.scaled_dot_product_attention(x, x, x, w),
        lambda x, w: F.interpolate(x, (5, 13), mode="bicubic"),
    ]:
        assert function(x, weight).equal(function(x.float(), weight.float()).bfloat16())


@pytest.mark.usefixtures("strict")
def test_samplers_follow_their_distributions():
    def drawn(distribution, *parameters):
        return distribution(*map(torch.tensor, parameters)).sample((4000,))

    continuous = [
        (torch.rand(4000, dtype=torch.float64), stats.uniform()),
        (torch.randn(4000, dtype=torch.float64), stats.norm()),
        (drawn(D.Gamma, 0.3, 1.0), stats.gamma(0.3)),
        (drawn(D.Gamma, 7.0, 1.0), stats.gamma(7)),
        (drawn(D.Beta, 0.5, 3.0), stats.beta(0.5, 3)),
    ]
    for samples, exact in continuous:
        assert stats.kstest(samples.numpy(), exact.cdf).pvalue > 0.001
    weights = torch.tensor([0, 1, 0, 2, 5.0, 0])
    choice = stats.rv_discrete(values=(range(6), weights.numpy() / 8))
    discrete = [
        (drawn(D.Poisson, 3.0), stats.poisson(3)),
        (drawn(D.Poisson, 40.0), stats.poisson(40)),
        (drawn(D.Binomial, 12.0, 0.7), stats.binom(12, 0.7)),
        (drawn(D.Binomial, 200.0, 0.2), stats.binom(200, 0.2)),
        (weights.multinomial(4000, True), choice),
        (weights.expand(4000, 6).multinomial(3)[:, 0], choice),
    ]
    for samples, exact in discrete:
        values = samples.unique()
        below = (samples[:, None] <= values).double().mean(0)
        assert abs(below.numpy() - exact.cdf(values)).max() < 1.95 / math.sqrt(4000)  # p = 0.001
        assert exact.pmf(values).min() > 0
    assert weights.expand(99, 6).multinomial(3).sort().values.unique(dim=0).tolist() == [[1, 3, 4]]
    check_golden("samplers", fingerprint([samples for samples, _ in continuous + discrete]))


@pytest.mark.usefixtures("strict")
def test_reparameterised_samples_move_with_their_quantile():
    shapes = torch.tensor([0.2, 1, 3, 50, 900], dtype=torch.float64).repeat(20).requires_grad_()
    for ours, exact in [
        (D.Gamma(shapes, 1), stats.gamma),
        (D.Beta(shapes, 2.5), lambda a: stats.beta(a, 2.5)),
    ]:
        x, a = ours.rsample(), shapes.detach().numpy()
        quantile = exact(a).cdf(x.detach())
        slope = (exact(a * 1.00001).ppf(quantile) - exact(a * 0.99999).ppf(quantile)) / (2e-5 * a)
        (found,) = torch.autograd.grad(x.sum(), shapes)
        torch.testing.assert_close(found, torch.from_numpy(slope), rtol=1e-5, atol=0)


def all_distributions():
    x, p, matrix = ramp(3), ramp(3).abs() / 2 + 0.2, ramp(3, 3).tril() + 2 * torch.eye(3)
    for name in "Cauchy Gumbel Laplace LogNormal LogisticNormal Normal VonMises".split():
        yield getattr(D, name)(x, p)
    for name in "Beta FisherSnedecor Gamma InverseGamma Kumaraswamy Pareto Weibull".split():
        yield getattr(D, name)(p + 2, p + 5)
    for name in (
        "Bernoulli Categorical Chi2 ContinuousBernoulli Dirichlet Exponential Geometric HalfCauchy "
        "HalfNormal OneHotCategorical Poisson StudentT"
    ).split():
        yield getattr(D, name)(p)
    for name in "Binomial Multinomial NegativeBinomial".split():
        yield getattr(D, name)(7, p)
    yield from [D.RelaxedBernoulli(p[0], p), D.RelaxedOneHotCategorical(p[0], p), D.Uniform(x, 2)]
    yield from [D.MultivariateNormal(x, matrix @ matrix.T), D.LKJCholesky(3, p[0])]
    yield from [D.LowRankMultivariateNormal(x, matrix, p), D.Wishart(p[0] + 5, scale_tril=matrix)]
    yield D.MixtureSameFamily(D.Categorical(p), D.Normal(x, p))
    yield D.GeneralizedPareto(x, p, p)


def test_every_distribution_samples_and_scores():
    samebits.enable(strict=True)
    samples = [distribution.sample((4,)) for distribution in all_distributions()]

    def scores():
        return [d.log_prob(x) for d, x in zip(all_distributions(), samples, strict=True)]

    ours = scores()
    samebits.disable()
    torch.testing.assert_close(ours, scores(), rtol=1e-4, atol=1e-4)


@pytest.mark.usefixtures("strict")
def test_initialisers_and_parametrizations():
    # This comes first, since the draws that `trunc_normal_` takes depend on PyTorch's version.
    q = nn.init.orthogonal_(torch.empty(40, 300))
    torch.testing.assert_close(q @ q.T, torch.eye(40), rtol=0, atol=1e-6)
    check_golden("orthogonal", fingerprint(q))
    weights = [nn.init.sparse_(torch.empty(9, 5), 0.3), nn.init.dirac_(torch.empty(4, 4, 3))]
    for name in "xavier_uniform xavier_normal kaiming_uniform kaiming_normal trunc_normal".split():
        weights.append(getattr(nn.init, f"{name}_")(torch.empty(9, 5)))
    for wrap in (
        parametrizations.weight_norm,
        parametrizations.spectral_norm,
        parametrizations.orthogonal,
        lambda layer: parametrizations.orthogonal(layer, orthogonal_map="cayley"),
        lambda layer: parametrizations.orthogonal(layer, orthogonal_map="householder"),
    ):
        layer = wrap(nn.Linear(5, 5))
        layer(ramp(2, 5)).square().sum().backward()
        weights += [p.grad for p in layer.parameters()]
    assert all(weight.isfinite().all() and weight.any() for weight in weights)


@pytest.mark.parametrize("shape", [(2, 7, 4), (3, 8), (5, 5), (1, 1), (0, 3), (30, 30)])
@pytest.mark.usefixtures("strict")
def test_spectral_factors_rebuild_their_matrix(shape):
    """Their signs are free, so the op sweep cannot compare them with PyTorch's."""

    def close(a, b):
        torch.testing.assert_close(a, b.expand_as(a), rtol=0, atol=1e-11)

    full = torch.randn(shape, dtype=torch.float64)
    for a in (full, full[..., :1] * full[..., :1, :], full * 0):
        u, s, vh = torch.linalg.svd(a)
        rank = s.size(-1)
        close(u[..., :rank] * s[..., None, :] @ vh[..., :rank, :], a)
        symmetric = a @ a.mT - torch.eye(a.size(-2))
        values, vectors = torch.linalg.eigh(symmetric)
        close(vectors * values[..., None, :] @ vectors.mT, symmetric)
        close(values.flip(-1)[..., :rank], s**2 - 1)
        for q in (u, vh, vectors):
            close(q @ q.mT, torch.eye(q.size(-1), dtype=a.dtype))


@pytest.mark.usefixtures("strict")
def test_ties_go_to_the_lowest_index():
    x = torch.tensor([2, 0.0, math.nan, 2, -0.0, -1, 2, 0.0, -math.nan]).repeat(5)[:36]
    ascending = sorted(range(36), key=lambda i: x[i].nan_to_num(9).item())
    descending = sorted(range(36), key=lambda i: -x[i].nan_to_num(9).item())
    for values in (x, x.double(), x.half(), x.nan_to_num(9).long()):
        assert values.argsort().tolist() == ascending
        assert values.argsort(descending=True).tolist() == descending
        assert values.topk(20).indices.tolist() == descending[:20]
        assert values.topk(20, largest=False).indices.tolist() == ascending[:20]
        assert values.kthvalue(9).indices == values.mode().indices == 1
    assert (x.median(0).indices, x.nanmedian(0).indices) == (2, 1)


def trained_embeddings(name, **options):
    words, offsets = torch.tensor([1, 5, 1, 1, 7, 5, 0]), torch.tensor([0, 3, 3])
    plain = nn.Embedding.from_pretrained(ramp(8, 4), freeze=False, sparse=True, padding_idx=0)
    bags = nn.EmbeddingBag.from_pretrained(ramp(8, 4), freeze=False, sparse=True)
    optimizer = getattr(torch.optim, name)([plain.weight, bags.weight], lr=0.1, **options)
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(3):
        optimizer.zero_grad()
        for part in (words, words.flip(0)):
            scaler.scale(plain(part).sin().sum() + bags(part, offsets).sin().sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    return plain.weight.detach(), bags.weight.detach()


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("name", ["SGD", "SparseAdam", "Adagrad"])
def test_sparse_embedding_gradients(name):
    options = {"momentum": 0.5} if name == "SGD" else {}
    stock = trained_embeddings(name, **options)
    samebits.enable(strict=True)
    torch.testing.assert_close(trained_embeddings(name, **options), stock)
    check_golden(f"sparse {name}", fingerprint(trained_embeddings(name, **options)))


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_sparse_dense_products(layout):
    def results():
        values, x = ramp(6).requires_grad_(), ramp(5, 3).requires_grad_()
        a = torch.sparse_coo_tensor([[2, 0, 2, 3, 2, 0], [1, 4, 1, 0, 3, 2]], values, (4, 5))
        fixed = a.detach().coalesce().to_sparse(layout=layout)
        outputs = [torch.sparse.mm(a, x), fixed @ x, fixed @ x[:, 0], x.T[:, :4] @ fixed]
        outputs.append(torch.addmm(x[:4], fixed, x, beta=0.5, alpha=2))
        total = sum(y.sin().sum() for y in outputs)
        return *outputs, fixed.to_dense(), *torch.autograd.grad(total, (values, x))

    stock = results()
    samebits.enable(strict=True)
    torch.testing.assert_close(results(), stock)


def test_gradient_penalties_and_per_sample_gradients():
    models = [
        nn.Sequential(
            *(nn.Conv1d(4, 6, 3), nn.GroupNorm(2, 6), nn.GELU(), nn.Upsample(9, mode="linear")),
            *(nn.AdaptiveMaxPool1d(4), nn.LayerNorm(4), nn.Softplus()),
        ),
        nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True),
        nn.GRU(8, 5, batch_first=True),
    ]

    def results(model):
        def loss(weights, x):
            y = torch.func.functional_call(model, weights, x)
            return (y[0] if isinstance(y, tuple) else y).sin().sum()

        weights, x = dict(model.named_parameters()), ramp(3, 4, 8).requires_grad_()
        (slope,) = torch.autograd.grad(loss(weights, x), x, create_graph=True)
        found = torch.autograd.grad((slope.norm() - 1) ** 2, list(weights.values()))
        if isinstance(model, nn.GRU):  # PyTorch's own cannot be batched
            return found
        return found, torch.vmap(torch.func.grad(loss), (None, 0))(weights, x[:, None])

    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        stock = [results(model) for model in models]
    samebits.enable(strict=True)
    torch.testing.assert_close([results(model) for model in models], stock, rtol=1e-3, atol=1e-3)


def test_bytes_are_resized_as_floats_and_rounded():
    image = (ramp(1, 3, 17, 20) * 127 + 128).byte()
    for mode in ("bilinear", "bicubic"):
        samebits.disable()
        exact = F.interpolate(image.double(), (7, 31), mode=mode, antialias=True).clamp(0, 255)
        samebits.enable(strict=True)
        ours = F.interpolate(image, (7, 31), mode=mode, antialias=True)
        assert ours.dtype == torch.uint8
        assert (ours - exact).abs().max() < 0.501
