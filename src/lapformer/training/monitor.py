"""Showing a run's progress: a bar on a terminal, lines in a log, and TensorBoard if installed."""

import logging
import time
from contextlib import AbstractContextManager
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from lapformer.training.run_folder import Position

log = logging.getLogger(__name__)

LOG_SECONDS = 30


class Monitor(AbstractContextManager["Monitor"]):
    def __init__(self, folder: Path, position: Position) -> None:
        console = Console(stderr=True)
        self.is_live = console.is_terminal or console.is_jupyter
        columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
        self.bar = Progress(*columns, console=console, disable=not self.is_live, auto_refresh=False)
        self.task = self.bar.add_task("starting", total=1)
        self.origin = time.monotonic(), position.progress
        self.logged = -float("inf")
        self.board = None
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self.board = SummaryWriter(str(folder / "tensorboard"), purge_step=position.step + 1)
        self.bar.start()

    def show(self, position: Position) -> None:
        step, _, loss, rate = position.curves[-1]
        now, (then, progress_then) = time.monotonic(), self.origin
        left = (now - then) * (1 - position.progress) / max(position.progress - progress_then, 1e-9)
        text = f"step {step}, loss {loss:.3f}, {timedelta(seconds=round(left))} left"
        self.bar.update(self.task, completed=position.progress, description=text, refresh=True)
        if not self.is_live and (now - self.logged > LOG_SECONDS or position.progress >= 1):
            log.info("%3.0f%% %s", 100 * position.progress, text)
            self.logged = now
        if self.board:
            self.board.add_scalar("loss", loss, step)
            self.board.add_scalar("learning_rate", rate, step)

    def __exit__(self, *_: object) -> None:
        self.bar.stop()
        if self.board:
            self.board.close()
