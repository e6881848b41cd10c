"""The samebits command."""

import importlib
import sys
from typing import NoReturn

from samebits._arguments import parse
from samebits._tools import UNKNOWN, ToolError


def main() -> NoReturn:
    options = parse(sys.argv[1:])
    try:
        sys.exit(importlib.import_module(f"samebits._tools.{options.command}").main(options))
    except KeyboardInterrupt:
        sys.exit(130)
    except (ToolError, OSError) as error:
        from samebits._tools import terminal

        if getattr(options, "json", False):
            terminal.show_json({"outcome": "unknown", "error": str(error)})
        print(f"samebits: {terminal.plain(error)}", file=sys.stderr)
        sys.exit(UNKNOWN)
