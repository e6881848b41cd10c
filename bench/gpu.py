"""samebits beside stock PyTorch on one GPU: products, memory-bound kernels and training steps.

The settings take turns in one process. Each figure is a median over the turns.
"""

import argparse
import contextlib
import functools
import statistics
from collections.abc import Callable, Iterator

from timing import seconds_for
from torch.nn import functional
from workloads import WORKLOADS, Scale, full, small

import samebits
import torch

Work = Callable[[], object]
Case = tuple[str, Work]  # the setting that it runs under
TURNS = 5


@contextlib.contextmanager
def setting(name: str) -> Iterator[None]:
    """`stock` is PyTorch's default, with TF32 convolutions, and `exact` is that with TF32 off."""
    torch.backends.cudnn.allow_tf32 = name != "exact"
    torch.use_deterministic_algorithms(name == "deterministic")
    if name in ("portable", "machine"):
        samebits.enable(level=name, strict=True)
    try:
        yield
    finally:
        samebits.disable()
        torch.use_deterministic_algorithms(False)


class Bench:
    def __init__(self, device: str, scale: Scale) -> None:
        self.device = torch.device(device)
        self.scale = scale
        self.turns, self.repeats = (TURNS, 20) if scale is full else (1, 1)

    def medians(self, *cases: Case) -> list[float | None]:
        """None for a case that PyTorch's deterministic mode refuses."""
        times: list[list[float]] = [[] for _ in cases]
        for _ in range(self.turns):
            for (name, work), found in zip(cases, times, strict=True):
                try:
                    with setting(name):
                        found.append(seconds_for(work, self.repeats))
                except RuntimeError as error:
                    if name != "deterministic" or "deterministic" not in str(error):
                        raise
        return [statistics.median(found) if found else None for found in times]

    def products(self) -> None:
        print("float32 products: speed over cuBLAS's, TF32 off (target 0.8)")
        for sizes in ((4096, 4096, 4096), (1024, 1024, 1024), (256, 1024, 784), (128, 384, 16384)):
            m, n, k = (size if self.scale is full else size // 64 for size in sizes)
            a, b = (torch.randn(shape, device=self.device) for shape in ((m, k), (n, k)))
            work = functools.partial(functional.linear, a, b)
            ours, stock = self.medians(("portable", work), ("exact", work))
            assert ours and stock
            print(f"  {m} x {n} x {k}: {stock / ours:.2f}, {2e-12 * m * n * k / ours:.1f} TFLOP/s")

    def bandwidth(self) -> None:
        print("memory-bound kernels: bandwidth over a copy's (target 0.8)")
        rows, columns = (65536, 1024) if self.scale is full else (16, 64)
        x, y = torch.randn(2, rows, columns, device=self.device)
        # With the passes over the data that the numerics require. A copy has two.
        kernels: dict[str, tuple[int, Work]] = {
            "add": (3, lambda: x + y),
            "gelu": (2, lambda: functional.gelu(x)),
            "sum of all": (1, x.sum),
            "sum of rows": (1, lambda: x.sum(1)),
            "sum of columns": (1, lambda: x.sum(0)),
            "softmax": (2, lambda: x.softmax(1)),
            "layer norm": (4, lambda: functional.layer_norm(x, (columns,))),
        }
        for name, (passes, work) in kernels.items():
            ours, copy = self.medians(("portable", work), ("stock", lambda: y.copy_(x)))
            assert ours and copy
            print(f"  {name}: {passes / 2 * copy / ours:.2f}")

    def step_of(self, name: str, autocast: bool) -> Work:
        model, inputs, labels = (part.to(self.device) for part in WORKLOADS[name](self.scale))
        assert isinstance(model, torch.nn.Module) and isinstance(labels, torch.Tensor)
        optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)

        def step() -> None:
            optimizer.zero_grad()
            with torch.autocast(self.device.type, torch.float16, enabled=autocast):
                loss = functional.cross_entropy(model(inputs), labels)
            loss.backward()
            optimizer.step()

        return step

    def steps(self, names: list[str]) -> None:
        print("training steps: time over stock PyTorch's default (the dilated tcn's target is 1.0)")
        settings = ("stock", "exact", "deterministic", "portable", "machine")
        for name in names:
            cases = [(one, self.step_of(name, False)) for one in settings]
            cases += [(one, self.step_of(name, True)) for one in ("stock", "machine")]
            stock, exact, deterministic, portable, machine, half, half_ours = self.medians(*cases)
            assert stock and exact and portable and machine and half and half_ours
            print(
                f"  {name} ({1000 * stock:.2f} ms): portable {portable / stock:.2f}, "
                f"or {portable / exact:.2f} with TF32 off (target 1.0); "
                f"machine {machine / stock:.2f}, or {half_ours / half:.2f} under autocast "
                "(target 1.05); PyTorch's deterministic mode "
                + ("threw" if deterministic is None else f"{deterministic / stock:.2f}"),
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="only see that everything runs")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]!r}")
    bench = Bench(options.device, small if options.small else full)
    if bench.device.type == "cuda":
        print(torch.cuda.get_device_name(bench.device), "with PyTorch", torch.__version__)
    # A first `enable` fixes cuBLAS's workspace, which PyTorch's deterministic mode needs too.
    with setting("machine"):
        pass
    bench.products()
    bench.bandwidth()
    bench.steps(options.names or list(WORKLOADS))


if __name__ == "__main__":
    main()
