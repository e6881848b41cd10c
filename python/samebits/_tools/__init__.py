"""The commands that run and compare scripts. Each returns its exit status."""

SAME, DIFFERENT, UNKNOWN = range(3)


class ToolError(Exception):
    """Why a command could not tell."""
