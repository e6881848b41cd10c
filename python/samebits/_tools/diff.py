"""samebits diff"""

from argparse import Namespace

from samebits._tools import page, terminal
from samebits._tools.recordings import compare, library_mismatches, warnings_in


def main(options: Namespace) -> int:
    page.check_destination(options.html)
    with terminal.progress(1) as begin:
        begin("comparing")
        result = compare(options.first, options.second)
    remarks = result["remarks"] + warnings_in(result["runs"]) + library_mismatches(result["runs"])
    first, second = (run["settings"] for run in result["runs"])
    changed = [
        f"{key} {first[key]} and {second[key]}"
        for key in first
        if second.get(key, first[key]) != first[key]
    ]
    page.write_page(
        options.html, result["outcome"], result, (options.first, options.second), remarks
    )
    if options.json:
        terminal.show_json(result | {"remarks": remarks})
        return int(result["status"])
    terminal.say(result["outcome"], "Result")
    if result["part"]:
        terminal.say(result["part"], "In")
    if result["cause"]:
        terminal.show_cause(result["cause"])
    terminal.say(f"{result['equal_steps']} with equal weights", "Steps")
    if changed:
        terminal.say("; ".join(changed), "Settings")
    for remark in remarks:
        terminal.say(remark, "Note")
    terminal.say(options.html, "Page")
    return int(result["status"])
