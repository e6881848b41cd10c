"""A GPU gives the CPU's bits."""

import pytest
import torch.nn.functional as F
from golden import check_golden
from mock_log import IS_MOCK
from numerics_2_cases import CASES as NUMERICS_2_CASES
from op_cases import CASES, inputs_of, results_of
from test_blocked_paths import CASES as BLOCKED_CASES
from test_complex import CASES as COMPLEX_CASES
from test_complex import Z, results_and_gradients
from torch.nn.attention.bias import causal_lower_right
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint
from workloads import WORKLOADS, full, small

import samebits
import torch
from torch import nn


@pytest.mark.parametrize("name", CASES)
def test_op_case(name, same_bits, monkeypatch):
    def pack(x, lengths, **options):
        with torch.device("cpu"):  # where PyTorch wants the lengths
            return pack_padded_sequence(x, lengths.cpu(), **options)

    def attend(q, *rest, stock=F.scaled_dot_product_attention, **options):
        if "attn_mask" in options:
            options["attn_mask"] = options["attn_mask"].to(q.device)
        return stock(q, *rest, **options)

    monkeypatch.setattr(F, "scaled_dot_product_attention", attend)
    monkeypatch.setattr("op_cases.pack_padded_sequence", pack)
    inputs = inputs_of(name)

    def work(device):
        with device:
            return results_of(name, [x.to(device) for x in inputs])

    same_bits(work)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name, same_bits):
    def work(device):
        model, inputs, labels = (x.to(device) for x in WORKLOADS[name](small if IS_MOCK else full))
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
        for _ in range(2 if IS_MOCK else 100):
            optimizer.zero_grad()
            F.cross_entropy(model(inputs + torch.randn_like(inputs)), labels).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        return [*model.state_dict().values(), *(p.grad for p in model.parameters())]

    same_bits(work)


MODULES = {
    "LSTMCell": lambda: nn.LSTMCell(6, 5),
    "GRUCell": lambda: nn.GRUCell(6, 5),
    "RNNCell": lambda: nn.RNNCell(6, 5),
    "RNN": lambda: nn.RNN(6, 5, 2, bidirectional=True),
    "RNN with ReLU": lambda: nn.RNN(6, 5, nonlinearity="relu"),
    "RMSNorm": lambda: nn.RMSNorm(6),
    "BatchNorm1d": lambda: nn.BatchNorm1d(6),
    "attention with dropout": lambda: nn.TransformerEncoderLayer(6, 2, 8),
}


@pytest.mark.parametrize("name", MODULES)
def test_module_that_pytorch_spells_differently_on_a_gpu(name, same_bits):
    def work(device):
        torch.backends.cudnn.enabled = True
        module, x = MODULES[name]().to(device), torch.randn(9, 6, device=device)
        y = module(x.requires_grad_())
        y = y[0] if isinstance(y, tuple) else y
        return [y, *torch.autograd.grad(y.square().sum(), [x, *module.parameters()])]

    same_bits(work)


def test_pytorchs_deterministic_flag_moves_no_bit(same_bits):
    torch.use_deterministic_algorithms(True)

    def work(device):
        x = torch.randn(1, 2, 4, 5, 6, device=device, requires_grad=True)
        results = [
            F.interpolate(x[0], (7, 9), mode="bilinear"),
            F.interpolate(x, (7, 9, 5), mode="trilinear"),
            F.pad(x, (2, 3, 1, 0, 2, 2), "replicate"),
            F.max_pool3d(x, 2, 1, return_indices=True)[0],
        ]
        return [*results, *torch.autograd.grad(sum(y.square().sum() for y in results), x)]

    same_bits(work)
    assert torch.are_deterministic_algorithms_enabled()


def test_the_last_duplicate_wins(same_bits):
    def work(device):
        index = torch.randint(5, (40, 3), device=device)
        values, x = torch.randn(50, 3, device=device), torch.zeros(5, 3, device=device)
        assigned = x.clone()
        assigned[index[:, 0].cpu()] = values[:40]
        return [x.scatter(0, index, values), x.index_copy(0, index[:, 1], values[:40]), assigned]

    same_bits(work)


def test_numbers_and_conversions_that_cross_devices(same_bits):
    def work(device):
        wide, x = torch.randn(50).double() / 3, torch.randn(50, device=device)
        narrowed = wide.to(device, torch.float32)
        x[torch.tensor([1, 1])] += torch.tensor(2.5)
        number = torch.tensor(2**60 + 2**36 + 1)
        return [narrowed, x.to("cpu", torch.bfloat16), x / 3, x * wide[0], wide[1] - x, x + number]

    same_bits(work)


def gradient_of(function, x, slope=-0.7):
    """And the gradient of that, for both the input and the slope."""
    x, slope = x.requires_grad_(), torch.full((), slope, device=x.device, requires_grad=True)
    y = function(x)
    (plain,) = torch.autograd.grad(y, x, slope.expand_as(y), retain_graph=True)
    (first,) = torch.autograd.grad(y, x, slope.expand_as(y), create_graph=True)
    weighted = (first * torch.randn_like(x)).sum()
    return [y, plain, first, *torch.autograd.grad(weighted, (x, slope), materialize_grads=True)]


WHOLE_TENSOR = {
    "max": torch.max,
    "min": torch.min,
    "median": torch.median,
    "nanmedian": torch.nanmedian,
    "_foreach_max": lambda x: torch.stack(torch._foreach_max([x, x[:3].detach(), x[5:]])),
    "quantile": lambda x: x.quantile(0.4),
    "nanquantile": lambda x: x.nanquantile(torch.tensor([0.2, 0.9], device=x.device), 1),
}


@pytest.mark.parametrize("name", WHOLE_TENSOR)
@pytest.mark.parametrize("slope", [-0.7, torch.inf])
@pytest.mark.parametrize("special", [0, torch.nan])
def test_equal_extremes_share_a_gradient(name, slope, special, same_bits):
    def work(device):
        x = torch.randint(4, (40, 70), device=device).float()
        x[7, 9] = special
        return gradient_of(WHOLE_TENSOR[name], x, slope)

    same_bits(work)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_renorms_gradient(dtype, same_bits):
    def work(device):
        return gradient_of(lambda x: x.renorm(3, 0, 1), torch.randn(9, 30, device=device).to(dtype))

    same_bits(work)


def test_attention_with_a_lower_right_mask(same_bits):
    def work(device):
        q, kv = (torch.randn(1, 2, n, 8, device=device).half() for n in (3, 7))
        return F.scaled_dot_product_attention(q, kv, kv, causal_lower_right(3, 7))

    same_bits(work)


CLASS_LOSSES = [
    ((5, 7), {}),
    ((2100, 3), {"ignore_index": 1}),
    ((40000, 2), {"reduction": "sum"}),
    ((3, 4, 9, 5), {"ignore_index": 0, "weight": True}),
    ((6, 1), {"ignore_index": 0}),
]


@pytest.mark.parametrize(("shape", "options"), CLASS_LOSSES, ids=str)
def test_class_losses(shape, options, same_bits):
    def work(device):
        x = torch.randn(shape[::-1], device=device).permute(*reversed(range(len(shape))))
        targets = torch.randint(shape[1], (shape[0], *shape[2:]), device=device)
        weight = torch.rand(shape[1], device=device) if "weight" in options else None
        return gradient_of(lambda x: F.nll_loss(x, targets, **options | {"weight": weight}), x)

    same_bits(work)


@pytest.mark.parametrize(
    "loss", [F.mse_loss, F.smooth_l1_loss, F.huber_loss, F.binary_cross_entropy]
)
@pytest.mark.parametrize(("count", "reduction"), [(0, "mean"), (5000, "sum"), (40000, "mean")])
def test_distance_losses(loss, count, reduction, same_bits):
    def work(device):
        x, target = torch.rand(2, count, device=device)
        spread = 1 if loss is F.binary_cross_entropy else 3
        return gradient_of(lambda x: loss(x, target, reduction=reduction), x * spread)

    same_bits(work)


def test_joining_tensors_of_several_types(same_bits):
    def work(device):
        wide, whole = torch.randn(6, device=device).double() / 3, torch.arange(6, device=device)
        halves = [wide.new_empty(size, dtype=torch.float16) for size in ((12,), (2, 6))]
        return [
            torch.cat([wide.bfloat16(), whole + 2**40 + 2**32 + 1, wide.float()]),
            torch.cat([wide, wide], out=halves[0]),
            torch._chunk_cat([wide.float(), wide.float()], 0, 2, out=halves[1]),
        ]

    same_bits(work)


def test_integers_are_counted_in_bins_exactly(gpu):
    counts = torch.histc(torch.tensor([0, 3, 3, 1, 7], device=gpu).int(), bins=4, min=0, max=3)
    assert counts.dtype == torch.int32 and counts.tolist() == [1, 1, 0, 2]
    assert samebits.status().verdict == "portable"


def test_lists_that_share_memory_are_updated_in_order(same_bits):
    def work(device):
        a, b, c, d = torch.randn(4, 3000, device=device)
        torch._foreach_add_([a, b, c, d, a], [d, a, b, c, b])
        return [a, b, c, d, *torch._foreach_addcmul([a, b, c], [a, c, b], [a, b, b], 0.5)]

    same_bits(work)


def test_a_backward_pass_over_two_devices_adds_in_the_cpus_order(same_bits):
    def work(device):
        x = torch.randn(300, requires_grad=True)
        hidden = x * 1.5
        places = [device, "cpu", device, "cpu", "cpu", device]
        losses = [
            (hidden.to(place) * (i + 0.3)).sin().sum().cpu() for i, place in enumerate(places)
        ]
        return torch.autograd.grad(torch.stack(losses).sum(), x)

    same_bits(work)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_casts_the_same_ops(dtype, same_bits):
    def work(device):
        layers = nn.Conv1d(4, 4, 3), nn.BatchNorm1d(4), nn.TransformerEncoderLayer(6, 2, 8)
        model, x = nn.Sequential(*layers).to(device), torch.randn(3, 4, 8, device=device)
        with torch.autocast(device.type, dtype):
            loss = F.cross_entropy(model(x).sum(1), torch.arange(3, device=device))
        return [loss, *torch.autograd.grad(loss, list(model.parameters()))]

    same_bits(work)


def test_checkpointing_repeats_dropout(gpu):
    model = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Linear(8, 8)).to(gpu)
    x = torch.randn(4, 8, device=gpu, requires_grad=True)

    def gradient(run):
        torch.manual_seed(1)
        return samebits.fingerprint(torch.autograd.grad(run(x).square().sum(), x))

    assert gradient(lambda x: checkpoint(model, x, use_reentrant=False)) == gradient(model)


def test_the_doctors_self_test(gpu):
    from samebits._torch.self_test import GOLDEN, run_self_test

    assert run_self_test(str(gpu)) == GOLDEN


def test_a_model_spread_over_gpus_and_types_is_clipped_in_the_cpus_order(same_bits):
    def work(device):
        count = torch.cuda.device_count()
        types = [torch.float32] * 5 + [torch.bfloat16, torch.float16]
        weights = []
        for i in range(70):
            place = device if device.type == "cpu" else torch.device("cuda", i // 3 % count)
            weights.append(torch.zeros(5, device=place, dtype=types[i % 7]))
            weights[-1].grad = torch.randn_like(weights[-1]) * 1.1**i / 100
        norms = [nn.utils.clip_grad_norm_(weights[first:], 1e6) for first in range(12)]
        return [*norms, nn.utils.clip_grad_norm_(weights, 1), *(w.grad for w in weights)]

    same_bits(work)


@pytest.mark.parametrize("name", COMPLEX_CASES)
def test_complex_case(name, same_bits):
    def work(device):
        with torch.device(device):
            return results_and_gradients(name, *Z(2, 6, 37, dtype=torch.complex64))

    same_bits(work)


@pytest.mark.parametrize("name", ["cholesky that fails", "inverse", "eigh", "topk", "searchsorted"])
def test_blocked_path(name, same_bits):
    def work(device):
        with torch.device(device):
            return tree_leaves(BLOCKED_CASES[name]())

    same_bits(work)


@pytest.mark.parametrize("name", NUMERICS_2_CASES)
def test_numerics_2_gives_its_golden_fingerprint(name, gpu):
    samebits.enable(7, strict=True, numerics=2)
    with gpu:
        check_golden(f"numerics 2: {name}", samebits.fingerprint(NUMERICS_2_CASES[name]()))
