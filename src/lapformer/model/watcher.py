"""How a caller follows a prediction, and stops it."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Event

from lapformer.errors import Cancelled, LapformerError

Progress = Callable[[int, int], object]
"""Is told how many are done, and of how many."""


@dataclass(frozen=True)
class Watcher:
    progress: Progress | None = None
    cancel: Event | None = None

    def __post_init__(self) -> None:
        if self.progress is not None and not callable(self.progress):
            raise LapformerError("progress must be a function of two numbers: done and total.")
        if self.cancel is not None and not hasattr(self.cancel, "is_set"):
            raise LapformerError("cancel must be a threading.Event.")

    def tell(self, done: int, total: int) -> None:
        """Raises `Cancelled` once the caller wants that."""
        if self.progress:
            self.progress(done, total)
        if self.cancel and self.cancel.is_set():
            raise Cancelled
