"""The docs' list of ops is the registry's."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def portable_and_reported(page):
    halves = page.partition("## Portable ops")[2].split("## Reported ops")
    return [set(" ".join(re.findall("```(.*?)```", half, re.DOTALL)).split()) for half in halves]


def test_the_page_agrees_with_the_registry(project):
    done = project.call(sys.executable, ROOT / "tools/list_ops.py")
    assert done.returncode == 0, done.stderr
    portable, reported = portable_and_reported(done.stdout)
    said_portable, said_reported = portable_and_reported((ROOT / "docs/ops.md").read_text())
    # Another version of PyTorch has some other ops.
    assert len(portable & said_portable) > 0.9 * len(portable)
    assert not said_portable & reported
    assert not said_reported & portable
