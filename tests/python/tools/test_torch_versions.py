"""Recordings from two versions of PyTorch."""

import json

import torch

SCRIPT = """
    import sys
    from importlib.machinery import SourceFileLoader as Loader
    version, op = sys.argv[1:]
    def load(self, module, plain=Loader.exec_module):
        plain(self, module)
        if module.__name__ == "torch.version":
            module.__version__ = version
    Loader.exec_module = load
    import torch, without_dynamo
    weights = torch.nn.Parameter(getattr(torch.randn(9), op)())
    weights.sum().backward()
    torch.optim.SGD([weights]).step()
"""


def test_diff_and_a_replay_name_the_versions_as_the_likely_cause(project):
    own = torch.__version__.partition("+")[0]
    patched = ".".join([*own.split(".")[:2], "99"])
    project.write("train.py", SCRIPT)
    runs = {"a": (own, "tanh"), "b": (patched, "erf"), "c": (f"{own}+cpu", "erf")}
    for name, words in runs.items():
        done = project.samebits("run", "--record", name, "train.py", *words)
        assert done.returncode == 0, done.stderr

    def cause(*names):
        return json.loads(project.samebits("diff", "--json", *names).stdout)["cause"]

    assert cause("a", "b")["what"].endswith(f"used PyTorch {own}, and the second run {patched}.")
    assert "likely cause" not in cause("a", "c")["what"]
    assert cause("b", "c") is None

    replay = project.samebits("run", "--expect", "a", "train.py", *runs["b"])
    assert replay.returncode == 1
    assert f"this run used PyTorch {patched}, and the recorded run {own}." in replay.stderr
