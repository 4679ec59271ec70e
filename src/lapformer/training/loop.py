"""The training loop: steps, curves, checkpoints, and stopping without loss."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

import torch

from lapformer.errors import Interrupted, LapformerError
from lapformer.model.store import Model
from lapformer.parallel import rank_and_world
from lapformer.training.budget import Budget
from lapformer.training.distributed import largest_over_ranks
from lapformer.training.monitor import Monitor
from lapformer.training.run_folder import Position, Run
from lapformer.training.stepper import Stepper

CURVE_POINTS = 500  # about; the loss is averaged between them
FIRST_CHECKPOINT_SECONDS = 10.0


def fit(
    stepper: Stepper,
    run: Run,
    budget: Budget,
    position: Position,
    checkpoint_seconds: float,
    until: float = 1.0,
) -> None:
    """Train until that share of the budget is spent, advancing `position`."""
    writes = rank_and_world()[0] == 0
    due = budget.seconds() + min(checkpoint_seconds, FIRST_CHECKPOINT_SECONDS)
    losses, next_point = [], 0.0
    with (
        closing(stepper),
        _deferred_signals() as signals,
        Monitor(run.folder, position) if writes else nullcontext() as monitor,
    ):
        while position.progress < until:
            rate = stepper.optimisers.schedule(position.step, position.progress)
            losses.append(stepper(position.step))
            position.step += 1
            position.seconds = budget.seconds()
            mine = [budget.advance(position), position.seconds >= due, max(signals, default=0)]
            position.progress, is_due, stop = largest_over_ranks(mine, stepper.device)
            saves = is_due or stop or position.progress >= until

            if saves or position.progress >= next_point or len(losses) == 100:
                loss = torch.stack(losses).mean().item()
                _check_finite(loss, position.step)
                position.curves.append([position.step, round(position.seconds, 2), loss, rate])
                losses, next_point = [], position.progress + 1 / CURVE_POINTS
                if monitor:
                    monitor.show(position)
            if saves:
                weights = stepper.model_weights()
                _check_finite(sum(float(w.sum()) for w in weights.values()), position.step)
                if writes:
                    Model(stepper.plan.spec, weights).save(run.model)
                    run.save_checkpoint(stepper.state(), position)
                due = budget.seconds() + checkpoint_seconds
            if stop:
                message = f"Stopped at step {position.step}. Run the same command to continue."
                raise Interrupted(message, int(stop))


def _check_finite(value: float, step: int) -> None:
    if not math.isfinite(value):
        raise LapformerError(
            f"The loss turned NaN by step {step}; any earlier checkpoint is kept. "
            "Try a lower --learning-rate, or --precision float32."
        )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM, so that the step can end and be saved before the process does."""
    received: list[int] = []
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM) if on_main_thread else ())
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
