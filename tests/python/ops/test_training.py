"""Whole training runs, and the promises about rows and random numbers."""

import copy

import pytest
import torch.nn.functional as F
from golden import check_golden
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

import samebits
import torch
from samebits import fingerprint
from torch import nn

pytestmark = pytest.mark.usefixtures("strict")
sdpa = F.scaled_dot_product_attention

OPTIMIZERS = {
    "SGD": {"lr": 0.05, "momentum": 0.9, "nesterov": True, "weight_decay": 1e-3},
    "Adam": {"lr": 0.01, "weight_decay": 1e-3},
    "AdamW": {"lr": 0.01, "amsgrad": True},
}


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("foreach", [False, True])
def test_both_forms_of_an_optimizer_give_the_golden_weights(name, foreach):
    model = nn.Sequential(nn.Linear(5, 40), nn.Tanh(), nn.Dropout(0.1), nn.Linear(40, 2))
    optimizer = getattr(torch.optim, name)(model.parameters(), foreach=foreach, **OPTIMIZERS[name])
    for _ in range(120):
        x = torch.randn(16, 5)
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), (x[:, 0] > 0).long())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5, foreach=foreach)
        nn.utils.clip_grad_value_(model.parameters(), 0.1, foreach=foreach)
        optimizer.step()
    assert loss < 0.3
    check_golden(f"trained with {name}", fingerprint(model))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.Linear(30, 300), nn.GELU(), nn.LayerNorm(300), nn.Linear(300, 7)),
        lambda: nn.Sequential(nn.Conv1d(12, 40, 9), nn.GroupNorm(2, 40), nn.AdaptiveAvgPool1d(2)),
        lambda: nn.TransformerEncoderLayer(30, 3, 64, batch_first=True),
        lambda: nn.LSTM(30, 20, 2, batch_first=True),
    ],
)
def test_a_row_has_the_same_bits_in_any_batch(make):
    model, x = make().eval(), torch.randn(9, 12, 30)

    def output(rows):
        result = model(rows)
        return result[0] if isinstance(result, tuple) else result

    assert fingerprint(output(x)) == fingerprint(torch.cat([output(part) for part in x.split(1)]))


def test_a_decoded_token_equals_its_row_of_the_causal_pass():
    q, k, v = torch.randn(3, 1, 2, 300, 16)
    full = sdpa(q, k, v, is_causal=True)
    for end in (1, 33, 257, 300):
        token = sdpa(q[:, :, end - 1 : end], k[:, :, :end], v[:, :, :end])
        assert token.equal(full[:, :, end - 1 : end])


def test_right_padding_changes_nothing_whatever_it_holds():
    q, k, v = torch.randn(3, 1, 2, 40, 8)
    padded = [F.pad(x, (0, 0, 0, 300), value=torch.nan) for x in (k, v)]
    assert sdpa(q, *padded, torch.arange(340) < 40).equal(sdpa(q, k, v))


def test_attention_memory_grows_with_the_length_and_not_its_square(project):
    source = """
        import resource, torch
        q = torch.randn(1, 1, 12000, 8, requires_grad=True)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        torch.nn.functional.scaled_dot_product_attention(q, q, q, None, 0.1, True).sum().backward()
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """
    scores_in_kib = 12000**2 * 4 / 1024
    assert int(project.run(source, "--strict").stdout) < scores_in_kib / 4


def test_attention_dropout_has_the_gradients_of_its_own_mask():
    q, k, v = (torch.randn(2, 2, 9, 9, requires_grad=True) for _ in range(3))
    torch.manual_seed(1)
    kept = sdpa(q, k, torch.eye(9).expand(2, 2, 9, 9), dropout_p=0.25) != 0
    assert 0.65 < kept.float().mean() < 0.85
    torch.manual_seed(1)
    outputs = [sdpa(q, k, v, dropout_p=0.25), ((q @ k.mT / 3).softmax(-1) * kept / 0.75) @ v]
    fused, plain = ([y, *torch.autograd.grad(y.square().sum(), (q, k, v))] for y in outputs)
    torch.testing.assert_close(fused, plain)


def test_fused_ops_have_second_derivatives_and_work_under_torch_func():
    gru, x = nn.GRU(4, 4), torch.randn(3, 2, 4)

    def results(module, x):
        def loss(x):
            y = module(x)[0]
            return sdpa(y, y, y).square().sum()

        x = x.requires_grad_()
        (slope,) = torch.autograd.grad(loss(x), x, create_graph=True)
        return [*torch.autograd.grad(slope.square().sum(), x), torch.func.grad(loss)(x)]

    actual = results(gru, x.clone())
    samebits.disable()
    with sdpa_kernel(SDPBackend.MATH):  # the only one of PyTorch's with a second derivative
        expected = results(copy.deepcopy(gru).double(), x.double())
    torch.testing.assert_close(actual, expected, check_dtype=False, rtol=1e-4, atol=1e-5)


def test_random_ops_give_golden_bits():
    x = torch.ones(3, 50)
    draws = [torch.rand(99), torch.randn(99), torch.normal(x, 2), torch.bernoulli(x / 3)]
    draws += [x.clone().exponential_(), x.clone().cauchy_(), x.clone().geometric_(0.2)]
    draws += [F.dropout(x, 0.3), F.dropout1d(x, 0.5), sdpa(x, x, x, dropout_p=0.5)]
    draws += [nn.LSTM(50, 8, 2, dropout=0.5)(x)[0], torch.randperm(50), torch.randint(9, (50,))]
    check_golden("random ops", fingerprint(draws))


@pytest.mark.parametrize(
    ("fill", "mean", "deviation"),
    [
        (lambda x: x.uniform_(2, 8), 5, 3**0.5),
        (lambda x: x.normal_(2, 3), 2, 3),
        (lambda x: x.exponential_(4), 0.25, 0.25),
        (lambda x: x.geometric_(0.2), 5, 20**0.5),
        (lambda x: x.log_normal_(1, 0.5).log(), 1, 0.5),
        (lambda x: x.cauchy_(1, 2).sub(1).abs().lt(2).float(), 0.5, 0.5),
        (lambda x: x.bernoulli_(0.1), 0.1, 0.3),
        (lambda x: F.dropout(x, 0.2, inplace=True), 1, 0.5),
    ],
)
def test_samplers_have_their_moments_in_any_layout(fill, mean, deviation):
    values = fill(torch.ones(500, 400))
    assert values.mean().item() == pytest.approx(mean, abs=deviation / 100)
    assert values.std().item() == pytest.approx(deviation, rel=0.015)
    torch.manual_seed(0)
    assert fill(torch.ones(400, 500).t()).equal(values)


def test_integer_draws_keep_pytorchs_sequence():
    def draws():
        generator = torch.Generator().manual_seed(3)
        return torch.randperm(99, generator=generator), torch.randint(9, (9,), generator=generator)

    ours = fingerprint(draws())
    samebits.disable()
    assert fingerprint(draws()) == ours


def test_dropout_that_is_off_draws_nothing():
    state, x = torch.get_rng_state(), torch.ones(2, 2)
    F.dropout(F.dropout(sdpa(x, x, x), 0.0), 0.5, training=False)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_replays_the_same_masks(reentrant):
    layer, x = nn.TransformerEncoderLayer(8, 2, 16, 0.3), torch.randn(5, 2, 8, requires_grad=True)

    def gradient(call):
        torch.manual_seed(1)
        x.grad = None
        call(x).square().sum().backward()
        return x.grad

    assert gradient(layer).equal(gradient(lambda x: checkpoint(layer, x, use_reentrant=reentrant)))
