"""Sets of parameters and modules have one order, wherever their members lie in memory."""

import copy
import dataclasses
import pickle

import pytest
from hazard_programs import assert_silent, assert_warned

import samebits
import torch
from torch import nn

_spacers = []


def new_model():
    layers = []
    for count in range(24):
        _spacers.append([nn.Identity() if count % 2 else torch.zeros(1) for _ in range(count)])
        layers.append(nn.Linear(1, 1))
    return nn.Sequential(*layers)


def order_in_set(members):
    members = list(members)
    places = {id(member): place for place, member in enumerate(members)}
    return [places[id(member)] for member in set(members)]


@pytest.mark.parametrize("members", [nn.Module.parameters, nn.Module.modules])
@pytest.mark.parametrize("route", [None, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_the_order_repeats(members, route, only_with_samebits):
    def order():
        torch.manual_seed(0)
        _spacers.append(model := route(new_model()) if route else new_model())
        return order_in_set(members(model))

    only_with_samebits(lambda: order() == order() == order())


def test_keys_are_found_across_enable_seeding_and_disable():
    def members():
        model = nn.Linear(1, 1)
        return [model, model.weight, torch.ones(2), nn.UninitializedParameter()]

    keys = members()
    table = {key: place for place, key in enumerate(keys)}
    samebits.enable()
    for _ in range(2):
        torch.manual_seed(0)  # so that the counts repeat
        keys += (new := members())
        table |= {key: place for place, key in enumerate(new, len(table))}
    assert [table[key] for key in keys] == list(range(12))
    samebits.disable()
    assert [table[key] for key in keys] == list(range(12))


def test_a_class_keeps_its_own_hash(strict):
    @dataclasses.dataclass(unsafe_hash=True)
    class Settings:
        width: int = 3

    class Layer(nn.Module, Settings):
        pass

    assert hash(Layer()) == hash(Settings())


def test_parameters_can_still_be_swapped(strict):
    first, second = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.ones(1))
    table = {first: "first"}
    torch.utils.swap_tensors(first, second)
    assert (first.item(), table[first]) == (1, "first")


def test_dynamo_can_still_trace_modules_as_keys():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(2, 2)

        def forward(self, x):
            return nn.Softmax(-1)(x) + len(dict.fromkeys(self.modules(), 1))

    samebits.enable()
    model, x = Model(), torch.ones(2)
    samebits.disable()
    assert torch.compile(model, backend="eager", fullgraph=True)(x).tolist() == [2.5, 2.5]


def test_a_set_of_plain_tensors_gets_a_warning(tmp_path):
    assert_warned(tmp_path, "rows = list(data)\nlearn(sum(set(rows)))  # here")


def test_other_uses_of_a_hash_get_none(tmp_path):
    body = """
        names, seen = {row: "row" for row in data}, set()
        for row in names:
            seen.add(row)
        learn(data * len(set(net.parameters())))
    """
    assert_silent(tmp_path, body)
