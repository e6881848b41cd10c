"""What `samebits.status()` returns."""

from dataclasses import dataclass

from samebits._torch import _native


@dataclass(frozen=True)
class Finding:
    """Something that lowered the verdict to `level`. `location` is the user's "file:line"."""

    level: str
    op: str
    reason: str
    location: str


@dataclass(frozen=True)
class Status:
    enabled: bool
    level: str  # as asked for
    strict: bool
    verdict: str  # as reached so far
    seed: int  # of PyTorch's CPU generator
    numerics: int
    isa: str
    findings: tuple[Finding, ...]


def read_status() -> Status:
    fields = _native.status()
    fields["findings"] = tuple(Finding(*finding) for finding in fields["findings"])
    return Status(**fields)
