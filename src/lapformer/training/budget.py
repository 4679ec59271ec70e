"""How far through its budget a run is."""

import math
import time
from collections.abc import Callable

from lapformer.data.labelled import LabelledData
from lapformer.training.plan import Plan
from lapformer.training.run_folder import Position

FINISHING_SECONDS = 5.0  # the graph, the reference, the plot and the page
PREDICTION_COST = 0.3  # of training on as many pixels
SECONDS_PER_CASE, SECONDS_PER_VOXEL = 0.01, 5e-8  # reading and scoring
MIN_TRAINING_SHARE = 0.5  # of the minutes, however long preparing and validating take
SLOW_FIRST_STEPS = 5  # allocation and compilation say nothing about the pace


class Budget:
    """A run by minutes keeps back the time that validation will take, judged by its own pace."""

    def __init__(
        self,
        plan: Plan,
        data: LabelledData,
        position: Position,
        started: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`started` is the reading of `clock`, in seconds, from which a new run's minutes count."""
        self.plan, self.clock = plan, clock
        self.zero = clock() - position.seconds if position.step else started
        self.first_step = position.step + SLOW_FIRST_STEPS
        self.paced_from = self.latest = self.seconds()

        trained = plan.spec.preprocessing
        shapes = [data.facts[case.name].geometry.shape for case in data.split.val]
        self.fixed_seconds = FINISHING_SECONDS + sum(
            SECONDS_PER_CASE + SECONDS_PER_VOXEL * math.prod(shape) for shape in shapes
        )
        slices = sum(min(shape) if trained.volumes else 1 for shape in shapes)
        pixels = slices * math.prod(trained.size)
        self.validation_steps = PREDICTION_COST * pixels / (plan.batch_size * math.prod(plan.patch))

    def seconds(self) -> float:
        """Since the run began, without the time for which it stood still."""
        return self.clock() - self.zero

    def advance(self, position: Position) -> float:
        """The progress, 0..1, after the step that has just ended."""
        if self.plan.minutes is None:
            return position.step / (self.plan.steps or 1)
        now, total = self.seconds(), 60 * self.plan.minutes
        spent, self.latest = now - self.latest, now
        if position.step == self.first_step - SLOW_FIRST_STEPS + 1:
            spent = min(spent, 0.001 * total)  # compiling is no progress
        if position.step <= self.first_step:
            self.paced_from = now
        pace = (now - self.paced_from) / max(1, position.step - self.first_step)
        deadline = total - self.fixed_seconds - pace * self.validation_steps
        left = max(deadline - now, MIN_TRAINING_SHARE * total * (1 - position.progress) - spent)
        if left <= pace / 2:
            return 1.0
        return position.progress + (1 - position.progress) * spent / (spent + left)
