"""What `samebits.status()` returns."""

import html
from dataclasses import dataclass
from typing import Any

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

    def _headline(self) -> str:
        if not self.enabled:
            return "samebits is off"
        strict = " | strict" if self.strict else ""
        return f"samebits: {self.verdict} | seed {self.seed} | numerics {self.numerics}{strict}"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        lines = [f"  {f.level}: {f.op} {f.reason} ({f.location})" for f in self.findings]
        printer.text("\n".join([self._headline(), *lines]))

    def _repr_html_(self) -> str:
        def row(tag: str, *cells: str) -> str:
            start = f'<{tag} style="text-align: left">'
            return "<tr>" + "".join(f"{start}{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        rows = "".join(row("td", f.level, f"{f.op} {f.reason}", f.location) for f in self.findings)
        table = f"<table>{row('th', 'Verdict', 'Because', 'Where')}{rows}</table>" if rows else ""
        # Without these classes, Jupyter would read a pair of dollar signs as mathematics.
        start = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{start}<p><b>{html.escape(self._headline())}</b></p>{table}</div>"


def read_status() -> Status:
    fields = _native.status()
    fields["findings"] = tuple(Finding(*finding) for finding in fields["findings"])
    return Status(**fields)
