"""Everything that needs PyTorch. Import torch first, then this."""

from samebits._adapters import find_adapter

__path__.append(str(find_adapter()))
