"""The exceptions that mean "your input" or "your wish", as opposed to "our bug"."""

from collections.abc import Iterable


class LapformerError(Exception):
    """A mistake the user can fix. The message names the file, the cause and the way out."""


class Cancelled(Exception):
    """The caller's `cancel` event stopped the work. What was finished is kept."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work, after what could be saved was."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def listing(names: Iterable[object], most: int = 5) -> str:
    """`a, b, c and 7 more`."""
    texts = list(map(str, names))
    shown = ", ".join(texts[:most])
    return f"{shown} and {len(texts) - most} more" if len(texts) > most else shown


def counted(count: int, noun: str) -> str:
    """`1 case`, `1,200 cases`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
