"""The fingerprints that each numerics version gives on every machine and every supported PyTorch.

SAMEBITS_TEST_RECORD=1 adds the missing ones. It never changes one.
"""

import json
import os
from pathlib import Path

PATH = Path(__file__).with_name("golden_fingerprints.json")


def check_golden(name, fingerprint):
    golden = json.loads(PATH.read_text())
    if name not in golden and "SAMEBITS_TEST_RECORD" in os.environ:
        golden[name] = fingerprint
        PATH.write_text(json.dumps(golden, indent=0, sort_keys=True) + "\n")
    assert fingerprint == golden[name]
