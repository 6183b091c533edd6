"""What the command tells its user, on standard error."""

import sys
from collections.abc import Sequence
from contextlib import suppress

_MOST_LISTED = 20


def say(message: str) -> None:
    """Cells and names may hold control codes, which are shown instead of sent to the terminal."""
    shown = (c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in message)
    # Without a standard error, print would write among the rows.
    if sys.stderr is not None:
        with suppress(OSError):
            print("".join(shown), file=sys.stderr)


def listed(items: Sequence[str]) -> str:
    rest = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
