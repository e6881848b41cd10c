"""Switches PyTorch over to samebits, and back."""

from samebits._patches import Patches
from samebits._settings import Settings
from samebits._torch import _native
from samebits._torch.compilers import switch_off_fusion
from samebits._torch.journal import open_journal
from samebits._torch.location import user_line
from samebits._torch.new_ops import watch_new_ops
from samebits._torch.report import Report


def apply_settings(settings: Settings, report: Report) -> None:
    _native.enable(settings.seed, settings.level, settings.strict)
    report.note_seed(settings.origin)


def hook(patches: Patches, report: Report, run_patches: Patches) -> None:
    """Follows the first `apply_settings`. The journal lasts as long as `run_patches`."""
    patches.on_undo(_native.disable)
    _native.set_locator(user_line)
    _native.share_verdict(open_journal(run_patches))
    switch_off_fusion(patches)
    watch_new_ops(patches)
    report.follow(patches)
