import gc

import pytest
from golden import check_golden

import samebits
import torch
from samebits import fingerprint
from samebits._torch import _native
from torch import nn, tensor


def test_every_bit_position_shape_and_type_counts():
    x = tensor([[0.0, 1.0], [2.0, 3.0]])
    nudged = (x.view(torch.int32) ^ tensor([0, 1], dtype=torch.int32)).view(torch.float32)
    variants = [x, nudged, x.t(), x.flip(0), -x, x.flatten(), x.double(), x.view(torch.int32)]
    variants += [x.where(x > 0, -0.0), [x, x], [x, -x], [-x, x], []]
    assert len({fingerprint(variant) for variant in variants}) == len(variants)


def test_strides_names_and_nan_payloads_do_not():
    model = nn.BatchNorm1d(3)
    assert fingerprint(model) == fingerprint(model.state_dict())
    assert fingerprint(model) == fingerprint([[*model.parameters()], model.buffers()])
    x = torch.arange(6.0).view(2, 3)
    assert fingerprint(x.t().contiguous().t()) == fingerprint(x) == fingerprint(torch._neg_view(-x))
    nans = tensor([[0x7FC00000], [-1]], dtype=torch.int32).view(torch.float32)
    assert fingerprint(nans[0]) == fingerprint(nans[1]) != fingerprint(tensor([torch.inf]))


def test_every_kind_of_tensor_has_a_stable_fingerprint_and_keeps_the_verdict():
    x = torch.arange(6).view(2, 3)
    types = (torch.bool, torch.int8, torch.half, torch.bfloat16, torch.double, torch.cfloat)
    tensors = [x.to(dtype) for dtype in types] + [x.float().to_sparse(), x[:0], x[0, 0]]
    samebits.enable(strict=True)
    check_golden("fingerprint", fingerprint(tensors))


@pytest.mark.parametrize("source", ["text", 3, [1.5], {torch.ones(1)}])
def test_other_things_are_refused(source):
    with pytest.raises(TypeError, match="expected a module"):
        fingerprint(source)


def test_a_tensor_without_values_is_refused():
    with pytest.raises(ValueError, match="meta"):
        fingerprint(torch.ones(1, device="meta"))


def test_trained_weights_count_once_with_their_last_values():
    trained = _native.TrainedWeights()
    a, b = torch.ones(2), torch.ones(3)
    trained.update(0, [a, b])
    trained.update(1, [a])
    a.add_(1)
    assert trained.fingerprint() == fingerprint([b, a])


def test_an_abandoned_model_is_freed_but_still_counts():
    trained = _native.TrainedWeights()
    first, second = torch.ones(2), torch.zeros(3)
    memory = torch.multiprocessing.reductions.StorageWeakRef(first.untyped_storage())
    expected = fingerprint([first, second])
    trained.update(0, [first])
    del first
    gc.collect()
    trained.update(1, [second])
    assert memory.expired()
    assert trained.fingerprint() == expected
