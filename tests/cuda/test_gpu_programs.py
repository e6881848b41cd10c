"""The example programs and architectures from `transformers`, on a GPU against the CPU. They need
requirements-programs.txt, and some download their weights."""

import re

import mock_log
import pytest
from test_programs import ARCHITECTURES, PROGRAMS

import torch

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("program", sorted(PROGRAMS.glob("*.py")), ids=lambda path: path.stem)
def test_program(program, python, mock_file):
    def outcome(**variables):
        # On a GPU, transformers would fetch other people's kernels, which no verdict vouches for.
        variables |= {"USE_HUB_KERNELS": "NO"}
        done = python("-m", "samebits", "run", "--strict", program, **variables)
        assert done.returncode == 0, done.stderr
        summary = done.stderr.splitlines()[-1]
        assert summary.startswith("samebits: portable |")
        return [*re.findall("^result: (.*)", done.stdout, re.MULTILINE), summary]

    on_cpu = outcome(CUDA_VISIBLE_DEVICES="", MOCK_DEVICES="0")
    assert outcome(MOCK_DEVICES="1", MOCK_LOG=str(mock_file.path)) == on_cpu
    if mock_log.IS_MOCK:
        lines = mock_file.take()
        assert mock_log.launches(lines) > 100 and mock_log.inexact_kernels(lines) == []


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_transformers_architecture(name, same_bits):
    import transformers

    options, batch = ARCHITECTURES[name]
    architecture = getattr(transformers, name)

    def work(device):
        transformers.set_seed(0)
        model = architecture(architecture.config_class(**options)).to(device).train()
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        for _ in range(2):
            model(**{key: x.to(device) for key, x in batch().items()}).loss.backward()
            optimizer.step()
        return model

    same_bits(work)
