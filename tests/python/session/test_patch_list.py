"""The list of patches is what `enable` changes, and `disable` gives it all back."""

import json
import sys
from pathlib import Path

import pytest
from project import ROOT, Project

from samebits._patch_list import KEPT, PATCHES, REPLACED

SURVEY = Path(__file__).with_name("survey_patches.py")


def declared(*kinds):
    return {
        (owner, name)
        for group in PATCHES.values()
        for patch in group
        if patch.how in kinds
        for owner, names in patch.targets.items()
        for name in names.split()
    }


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    done = Project(tmp_path_factory.mktemp("survey")).call(sys.executable, SURVEY)
    assert done.returncode == 0, done.stderr
    return {key: set(map(tuple, pairs)) for key, pairs in json.loads(done.stdout).items()}


def test_enable_changes_only_what_is_listed(survey):
    listed = {(owner, name.rstrip("?")) for owner, name in declared(REPLACED, KEPT)}
    assert len(survey["enabled"]) > 150
    assert [t for t in survey["enabled"] if not {t, (t[0], "*")} & listed] == []


def test_enable_replaces_all_that_is_listed(survey):
    present = {(owner, name.rstrip("?")) for owner, name in declared(REPLACED)} & survey["present"]
    assert len(present) > 90
    assert present - survey["enabled"] == set()


def test_disable_restores_all_but_what_is_listed_as_kept(survey):
    assert survey["disabled"] - declared(KEPT) == set()


def test_the_page_is_written_from_the_list(project):
    done = project.call(sys.executable, ROOT / "tools/list_patches.py")
    assert done.stdout == (ROOT / "docs/patches.md").read_text()


def test_a_library_that_has_moved_a_target_gets_a_clear_error(project):
    package = project.folder / "torchvision"
    (package / "ops").mkdir(parents=True)
    (package / "__init__.py").write_text("__version__ = '9.9'")
    (package / "ops/boxes.py").write_text("")
    project.write("train.py", "import torch, torchvision.ops.boxes")
    done = project.samebits("run", "train.py")
    assert done.returncode != 0
    assert "patches `torchvision.ops.boxes._batched_nms_coordinate_trick` to give" in done.stderr
    assert "but torchvision 9.9 does not have it" in done.stderr
