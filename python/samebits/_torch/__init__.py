"""Everything that needs PyTorch. Import torch first, then this."""

from samebits._compatibility import check_torch_version

check_torch_version()
