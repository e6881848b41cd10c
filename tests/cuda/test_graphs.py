"""CUDA graphs: each replay gives what an eager call would."""

import threading

import pytest
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import samebits
import torch
from samebits import fingerprint
from torch import nn


@pytest.fixture(autouse=True)
def _on_the_gpu(gpu):
    with torch.cuda.device(gpu):
        yield


def captured(work):
    """A function that replays `work`, and returns copies of its results."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        results = work()
    return lambda: (graph.replay(), [result.clone() for result in results])[1]


def three_times(work, device):
    """With eager draws in between."""
    call = work if device.type == "cpu" else captured(work)
    return [x for _ in range(3) for x in (*call(), torch.rand(2), torch.rand(2, device=device))]


RANDOM_OPS = {
    "dropout": lambda x: [F.dropout(x), F.dropout(x.half(), 0.2)],
    "fills": lambda x: [torch.randn_like(x), x.double().uniform_(), x.clone().exponential_()],
    "samplers": lambda x: [x.bernoulli(), torch.poisson(x), torch.multinomial(x[0, 0], 2)],
    "integers": lambda x: [
        torch.randint(99, (70,), device=x.device),
        F.dropout(x),
        torch.randperm(700, device=x.device),
        x.int().mT.random_(5),
    ],
    "attention": lambda x: [F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)],
}


@pytest.mark.parametrize("name", RANDOM_OPS)
def test_each_replay_draws_anew(name, same_bits):
    def work(device):
        x = torch.rand(1, 2, 5, 8, device=device)
        return three_times(lambda: RANDOM_OPS[name](x), device)

    same_bits(work)


def test_a_generator_of_the_scripts_own(same_bits):
    def work(device):
        where = {"device": device, "generator": torch.Generator(device).manual_seed(2)}
        return three_times(lambda: [torch.rand(9, **where), torch.randperm(9, **where)], device)

    same_bits(work)


@pytest.mark.parametrize("recomputes", [False, True])
def test_a_whole_training_step(recomputes, same_bits):
    def work(device):
        layers = nn.TransformerEncoderLayer(8, 2, 8), nn.Upsample(1000), nn.AdaptiveAvgPool1d(3)
        model, x = nn.Sequential(*layers).to(device), torch.randn(4, 2, 8, device=device)
        options = {"capturable": True} if device.type == "cuda" else {}
        optimizer = torch.optim.AdamW(model.parameters(), fused=True, **options)

        def step():
            optimizer.zero_grad()
            y = checkpoint(model, x, use_reentrant=False) if recomputes else model(x)
            loss = F.cross_entropy(y.sum(1), torch.randint(3, (4,), device=device))
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            return [loss.detach()]

        step()
        return [*three_times(step, device), *model.parameters()]

    same_bits(work)


def test_forward_and_backward_in_graphs_of_their_own(same_bits):
    def work(device):
        model = nn.TransformerEncoderLayer(8, 2, 8).to(device)
        x = torch.randn(4, 2, 8, device=device, requires_grad=True)
        if device.type == "cuda":
            model = torch.cuda.make_graphed_callables(model, (x,), num_warmup_iters=1)
        torch.manual_seed(1)
        return [torch.autograd.grad(model(x).square().sum(), x)[0].clone() for _ in range(2)]

    same_bits(work)


def test_a_graph_that_was_captured_for_inference(same_bits):
    def work(device):
        x = torch.rand(1, 2, 5, 8, device=device)

        def sample():
            return RANDOM_OPS["attention"](x) + RANDOM_OPS["integers"](x)

        with torch.inference_mode():
            call = sample if device.type == "cpu" else captured(sample)
        return [*call(), *call()]

    same_bits(work)


def test_a_graph_goes_on_drawing_after_disable(gpu):
    replay = captured(lambda: [torch.rand(9, device=gpu)])
    samebits.disable()
    assert fingerprint(replay()) != fingerprint(replay())


def test_draws_that_no_replay_could_follow_are_errors(gpu):
    errors = []

    def draw():
        with pytest.raises(RuntimeError) as error:
            torch.rand(3, device=gpu)
        errors.append(str(error.value))

    def work():
        stream = torch.cuda.current_stream()
        thread = threading.Thread(target=lambda: (torch.cuda.set_stream(stream), draw()))
        thread.start()
        thread.join()
        torch.cuda.set_rng_state(state)
        draw()
        return [torch.ones(1, device=gpu)]

    state = torch.cuda.get_rng_state()
    captured(work)
    assert "would repeat a random op's numbers" in errors[0]
    assert "a state from outside the capture" in errors[1]


def test_a_recorded_run_can_capture(python):
    source = """
        import torch, without_dynamo
        weight = torch.ones(9, device="cuda", requires_grad=True)
        optimizer, graph = torch.optim.SGD([weight]), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            torch.nn.functional.dropout(weight).sum().backward()
            optimizer.step()
        graph.replay()
        print(weight.sum().item() < 9)
    """
    done = python("-m", "samebits", "run", "--strict", "--record", "run", "train.py", source=source)
    assert done.stdout == "True\n", done.stderr
