"""Compares each op's bits, and the order in which its gradients are summed, between two installs.

    every_op.py > FILE           runs a few of PyTorch's own samples of each op
    every_op.py FIRST SECOND     names the ops that differ, and fails unless the docs list them all

Calls that lower the verdict are left out, and so are samples that only one PyTorch has.
"""

import itertools
import re
import sys
import warnings
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs/verdict.md"


def order_of_sums(results):
    """For each sum of gradients whose order can matter, its terms from last to first."""
    places = {}

    def visit(node):
        if node is not None and node not in places and node.next_functions:
            places[node] = len(places)
            for source, _ in node.next_functions:
                visit(source)

    for result in results:
        visit(result.grad_fn)
    sums = {}
    for node in sorted(places, key=lambda node: node._sequence_nr()):
        for source, slot in node.next_functions:
            if source is not None:
                sums.setdefault((places.get(source, source), slot), []).append(places[node])
    # An input may get a third term from outside the op.
    least = {key: 3 if isinstance(key[0], int) else 2 for key in sums}
    return sorted(terms for key, terms in sums.items() if len(terms) >= least[key])


def sweep():
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.utils._pytree import tree_leaves

    import samebits
    import torch

    def dense(tree):
        tensors = (x for x in tree_leaves(tree) if isinstance(x, torch.Tensor))
        return [x for x in tensors if x.layout == torch.strided]

    def gradients(ys, xs, **options):
        slopes = [torch.rand_like(y) for y in ys]
        options |= {"allow_unused": True, "retain_graph": True}
        return dense(torch.autograd.grad(ys, xs, slopes, **options))

    def describe(op, sample):
        arguments = [sample.input, sample.args, sample.kwargs]
        inputs = dense(arguments)
        numbers = [x for x in tree_leaves(arguments) if isinstance(x, int | float | str | None)]
        call = f"{samebits.fingerprint(inputs)} {numbers} {sorted(sample.kwargs)}"
        torch.manual_seed(2)
        results = dense(op(sample.input, *sample.args, **sample.kwargs))
        print(f"{op.name}\t{call}\t{samebits.fingerprint(results)}")
        leaves = [x for x in inputs if x.requires_grad]
        if not (smooth := [y for y in results if y.requires_grad]) or not leaves:
            return
        bits = samebits.fingerprint(gradients(smooth, leaves))
        print(f"{op.name}\tgradient of {call}\t{bits} {order_of_sums(smooth)}")
        # With a graph, many ops have another formula for their gradient.
        first = gradients(smooth, leaves, create_graph=True)
        smooth = [y for y in first if y.requires_grad]
        bits = samebits.fingerprint(first + (gradients(smooth, leaves) if smooth else []))
        print(f"{op.name}\tsecond derivative of {call}\t{bits}")

    warnings.simplefilter("ignore")
    samebits.enable(strict=True)
    for op in op_db:
        # Some versions' entry for `rand_like` calls `randn_like`.
        if torch.float32 not in op.supported_dtypes("cpu") or op.name == "rand_like":
            continue
        torch.manual_seed(1)
        try:
            samples = op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd)
            samples = list(itertools.islice(samples, 40))
        except Exception:
            continue
        for sample in samples[:: max(1, len(samples) // 10)]:
            try:
                describe(op, sample)
            except Exception as error:
                print(op.name, str(error).partition("\n")[0], file=sys.stderr)


def compare(*paths):
    first, second = (
        dict(line.rsplit("\t", 1) for line in Path(path).read_text().splitlines()) for path in paths
    )
    common = first.keys() & second.keys()
    differing = {call.partition("\t")[0] for call in common if first[call] != second[call]}
    print(f"Of {len(common)} calls, these ops differ:", *sorted(differing))
    listed = re.findall(r"`([\w.]+)`", DOCS.read_text().partition("## Versions of PyTorch")[2])
    assert len(common) > len(first) / 2, "too few calls are in both"
    assert not differing - set(listed), f"not in {DOCS.name}: {differing - set(listed)}"


if __name__ == "__main__":
    compare(*sys.argv[1:]) if sys.argv[1:] else sweep()
