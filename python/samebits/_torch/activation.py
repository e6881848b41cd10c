"""Switches PyTorch over to samebits."""

from samebits._location import user_line
from samebits._patches import Patches
from samebits._random.streams import root
from samebits._settings import Settings
from samebits._torch import _native
from samebits._torch.backward import before_backward, report_second_derivatives
from samebits._torch.bypasses import watch_bypasses
from samebits._torch.compilers import switch_off_fusion
from samebits._torch.device_routes import align_device_routes
from samebits._torch.generators import patch_generator, seed_root
from samebits._torch.gpus import patch_gpus, prepare_gpus
from samebits._torch.graphs import patch_graphs
from samebits._torch.journal import open_journal
from samebits._torch.loaders import patch_loaders
from samebits._torch.new_ops import watch_new_ops
from samebits._torch.one_pass_steps import step_in_one_pass
from samebits._torch.positions import Positions
from samebits._torch.races import watch_races
from samebits._torch.report import Report
from samebits._torch.set_order import order_sets


class Activation:
    """What lasts for as long as one verdict."""

    def __init__(self, lasting: Patches) -> None:
        self._lasting = lasting
        self.report = Report()
        self.positions = Positions()

    def apply(self, settings: Settings) -> None:
        prepare_gpus(settings.level)
        _native.enable(settings.seed, settings.level, settings.strict, settings.numerics)
        seed_root()
        self.report.note_seed("from the parent process" if root.seed is None else settings.origin)

    def hook(self, patches: Patches) -> None:
        """Follows the first `apply`."""
        patches.on_undo(_native.disable)
        _native.set_locator(user_line)
        _native.share_verdict(open_journal(self._lasting))
        switch_off_fusion(patches)
        align_device_routes(patches)
        step_in_one_pass(patches)
        watch_new_ops(patches)
        self.report.follow(patches)
        patch_generator(patches, self.report.note_seed)
        patch_gpus(patches)
        patch_graphs(patches)
        patch_loaders(patches, self.positions)
        order_sets(patches)
        before_backward(patches, _native.order_work_items, self.report.hazards.refuse)
        report_second_derivatives(patches)
        watch_races(patches)
        watch_bypasses(patches)
