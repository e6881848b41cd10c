"""One self-contained HTML page: the first cause, and both runs' steps."""

import html
import itertools
import os
import re
from collections.abc import Iterable, Sequence

from samebits._tools import ToolError
from samebits._tools.recordings import Json
from samebits._tools.terminal import plain

_SIGNATURE = '<!doctype html>\n<html lang="en" data-made-by="samebits">'
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STEPS_SHOWN = 24
_HEADLINES = {"same": "The same bits", "different": "The runs differ", "unknown": "Could not tell"}
_STYLE = """
:root { color-scheme: light dark; --good: #1a7f37; --bad: #cf222e; --faint: #8884 }
@media (prefers-color-scheme: dark) { :root { --good: #4ac26b; --bad: #ff7b72 } }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 } h2 { margin-top: 2rem; font-size: 1.15rem }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .25rem .75rem .25rem 0 }
tr { border-bottom: 1px solid var(--faint) }
td, dd, p { overflow-wrap: anywhere } td { font: 14px/1.5 ui-monospace, monospace }
dl { display: grid; grid-template-columns: auto 1fr; gap: .5rem 1rem; padding: 1rem;
     border-left: 4px solid var(--bad); background: #8881 }
dt { font-weight: bold } dd { margin: 0 }
.same { color: var(--good) } .different { color: var(--bad) }
.strip { display: flex; height: .75rem; margin: .5rem 0 1rem }
.strip span { background: currentColor; min-width: 2px }
"""


def _text(value: object) -> str:
    return html.escape(plain(value))


def _with_code(sentence: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", _text(sentence))


def _table(headings: Sequence[str], rows: Iterable[tuple[bool, Sequence[object]]]) -> str:
    """Each row comes with whether to mark it as a difference."""
    head = "".join(f"<th>{_text(heading)}</th>" for heading in headings)
    body = "".join(
        ('<tr class="different">' if marked else "<tr>")
        + "".join(f"<td>{_text(cell)}</td>" for cell in cells)
        + "</tr>"
        for marked, cells in rows
    )
    return f"<table><tr>{head}</tr>{body}</table>"


def _side_by_side(names: Sequence[str], first: Json, second: Json) -> str:
    rows = [(key, first.get(key, ""), second.get(key, "")) for key in first | second]
    return _table(["", *names], ((row[1] != row[2], row) for row in rows))


def _facts(op: Json | None) -> Json:
    if op is None:
        return {}
    facts = {key: op[key] for key in ("op", "module", "line", "step")}
    facts["pass"] = "backward" if op["backward"] else "forward"
    for role in ("input", "output"):
        for number, tensor in enumerate(op[f"{role}s"][:12], 1):
            facts[f"{role} {number}"] = f"{tensor['shape']} {tensor['digest']}"
    return facts


def _cause(cause: Json, names: Sequence[str]) -> str:
    terms = {"Cause": cause["what"], "Line": cause["line"], "Fix": cause["fix"]}
    items = "".join(
        f"<dt>{term}</dt><dd>{_with_code(text)}</dd>" for term, text in terms.items() if text
    )
    if not (cause["first"] or cause["second"]):
        return f"<dl>{items}</dl>"
    ops = _side_by_side(names, _facts(cause["first"]), _facts(cause["second"]))
    return f"<dl>{items}</dl><h2>The op</h2>{ops}"


def _steps(comparison: Json, names: Sequence[str]) -> str:
    pairs = list(itertools.zip_longest(*(run["steps"] for run in comparison["runs"]), fillvalue=""))
    if not pairs:
        return "<h2>Steps</h2><p>Neither run took an optimizer step.</p>"
    equal = comparison["equal_steps"]
    parts = (("same", equal), ("different", len(pairs) - equal))
    strip = "".join(
        f'<span class="{name}" style="flex:{count}"></span>' for name, count in parts if count
    )
    first = max(min(equal - _STEPS_SHOWN // 2, len(pairs) - _STEPS_SHOWN), 0)
    shown = enumerate(pairs[first : first + _STEPS_SHOWN], first + 1)
    table = _table(["Step", *names], ((a != b, (number, a, b)) for number, (a, b) in shown))
    return (
        f"<h2>Steps</h2><p>The weights agree for the first {equal} of {len(pairs)} steps.</p>"
        f'<div class="strip" aria-hidden="true">{strip}</div>{table}'
    )


def check_destination(path: str) -> None:
    """Only a page of our own may be replaced."""
    try:
        with open(path, errors="replace") as file:
            if file.read(len(_SIGNATURE)) not in ("", _SIGNATURE):
                raise ToolError(
                    f"{path} exists, and is not a samebits page; choose another with --html"
                )
    except FileNotFoundError:
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise ToolError(f"cannot write {path}: there is no such folder") from None


def write_page(
    path: str,
    outcome: str,
    comparison: Json,
    names: Sequence[str],
    remarks: Sequence[str],
    variations: Sequence[Json] = (),
) -> None:
    sections = [f'<h1 class="{outcome}">{_HEADLINES[outcome]}</h1>']
    sections.append(f"<p>{_text(names[0])} against {_text(names[1])}</p>")
    if comparison["cause"]:
        sections.append(_cause(comparison["cause"], names))
    sections += [f"<p>{_text(remark)}</p>" for remark in remarks]
    if variations:
        rows = (
            (v["outcome"] == "different", (v["name"], v["change"], v["outcome"]))
            for v in variations
        )
        sections.append(
            "<h2>What was varied</h2>" + _table(["Variation", "Change", "Result"], rows)
        )
    sections.append(_steps(comparison, names))
    settings = (run["settings"] for run in comparison["runs"])
    sections.append("<h2>Settings</h2>" + _side_by_side(names, *settings))
    with open(path, "w", encoding="utf-8") as file:
        file.write(
            f'{_SIGNATURE}<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            f"<title>samebits: {_HEADLINES[outcome]}</title><style>{_STYLE}</style>"
            f"<body>{''.join(sections)}</body></html>\n"
        )
