"""Taking steps on the machine at hand: with its workers, its compiler and its memory."""

import logging
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lapformer.errors import LapformerError
from lapformer.hardware import can_compile_for_gpu, first_line
from lapformer.model.store import Model, as_arrays
from lapformer.parallel import cores, rank_and_world
from lapformer.training.cache import Cache
from lapformer.training.cuda_graph import Replay
from lapformer.training.distributed import replicated
from lapformer.training.learner import Learner
from lapformer.training.memory import is_out_of_memory
from lapformer.training.plan import Plan
from lapformer.training.pooling import pool_batch_norms
from lapformer.training.resident import ResidentCache
from lapformer.training.sampling import Sampler
from lapformer.training.settings import Settings
from lapformer.training.start import Start, initial_objective
from lapformer.training.workers import Team

log = logging.getLogger(__name__)

RESIDENT_SHARE = 0.25  # of a GPU's free memory, for holding the whole data set
COMPILE_MINUTES, COMPILE_STEPS = 8, 20_000  # shorter runs do not win the compile time back
TEAM_PIXELS = 2e6  # a run on fewer is over before its helpers have started


class Stepper:
    def __init__(
        self,
        cache: Cache,
        plan: Plan,
        settings: Settings,
        device: torch.device,
        source: Start | None = None,
        teacher: Model | None = None,
    ) -> None:
        """`source` is a model to start from; `teacher`, one to learn from."""
        self.plan, self.settings, self.device = plan, settings, device
        self.objective = initial_objective(plan, settings, source).to(device).train()
        self.teacher = teacher.network().to(device).requires_grad_(False) if teacher else None
        self.learner = Learner(self.objective, self.teacher, Sampler(cache, plan, settings), device)
        self.optimisers = self.learner.optimisers
        if device.type == "cuda" and cache.bytes < RESIDENT_SHARE * torch.cuda.mem_get_info()[0]:
            self.learner.resident = ResidentCache(cache, device)
        self._is_alone = rank_and_world()[1] == 1
        if not self._is_alone:
            pool_batch_norms(self.objective)
        self._model = replicated(self.objective)
        self._compiles = self._pays_to_compile() if settings.compile is None else settings.compile
        self._take: Callable[[int], Tensor] | None = None
        self._has_stepped = False

    def _pays_to_compile(self) -> bool:
        plan = self.plan
        is_long = (plan.minutes or 0) >= COMPILE_MINUTES or (plan.steps or 0) >= COMPILE_STEPS
        return self.device.type == "cuda" and is_long and can_compile_for_gpu()

    def __call__(self, step: int) -> Tensor:
        """Train on the step's batch and return its loss, without waiting for the device."""
        while True:
            try:
                self._take = self._take or self._set_up()
                loss = self._take(step)
            except Exception as error:
                self.close()
                if not self._give_way_to(error):
                    raise
            else:
                self._has_stepped = True
                return loss

    def close(self) -> None:
        """End the helper processes. Another step would start new ones."""
        if isinstance(self._take, Team):
            self._take.dismiss()
        self._take = None

    def _set_up(self) -> Callable[[int], Tensor]:
        learner = self.learner
        learner.model, learner.teacher = self._model, self.teacher
        if self._compiles:
            learner.model = torch.compile(self._model, dynamic=False)
            learner.teacher = torch.compile(self.teacher, dynamic=False) if self.teacher else None
        if self.device.type == "cpu":
            return self._team()
        if self.device.type == "cuda" and self._is_alone:
            learner.replay = Replay(self.device)
        return learner

    def _team(self) -> Team:
        plan, learner = self.plan, self.learner
        crops = min(part.stop - part.start for part in learner.micro_batches())
        size = math.ceil(crops / math.ceil(crops / cores()))  # more would not shorten the longest
        pixels = (plan.steps or math.inf) * plan.batch_size * math.prod(plan.patch)
        if size > 1 and pixels > TEAM_PIXELS and self._is_alone and not self._compiles:
            pool_batch_norms(self.objective)
            # Cores beyond the crops help inside each operation; half stay free for other programs.
            cores_each = max(1, cores() // (2 * size))
            try:
                return Team(learner, learner.share_among(size), size, cores_each)
            except Exception as error:  # such as a limit on processes, or a frozen application
                log.warning("Training in one process: no other starts (%s).", first_line(error))
        learner.share_among(1)
        return Team(learner, [], 1, cores())

    def _give_way_to(self, error: Exception) -> bool:
        """Ask less of the machine, if that can mend the error."""
        if is_out_of_memory(error):
            crops = self.learner.micro_batch
            # One rank cannot take a step again while the others wait in the middle of it.
            if crops == 1 or not self._is_alone:
                smaller = "--patch or --size" if crops == 1 else "--micro-batch"
                raise LapformerError(f"Out of memory. Choose a smaller {smaller}.") from error
            self.learner.micro_batch = math.ceil(crops / 2)
            log.warning("Out of memory. Going on with a micro-batch of %d.", math.ceil(crops / 2))
            return True
        if self._compiles and not self._has_stepped:
            failure = f"torch.compile does not work here: {first_line(error)}."
            if self.settings.compile:
                raise LapformerError(f"{failure} Leave out --compile.") from error
            log.warning("%s Going on without it.", failure)
            self._compiles = False
            return True
        return False

    def state(self) -> dict[str, Tensor]:
        parts = {
            "objective": self.objective.state_dict(),
            "optimisers": self.optimisers.state(),
            "averaged": self.learner.averaged,
        }
        return {f"{part}/{k}": v for part, tensors in parts.items() for k, v in tensors.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        def part(name: str) -> dict[str, Tensor]:
            return {k.split("/")[1]: v for k, v in state.items() if k.startswith(f"{name}/")}

        self.objective.load_state_dict(part("objective"))
        self.optimisers.restore(part("optimisers"))
        for name, weight in part("averaged").items():
            self.learner.averaged[name].copy_(weight)

    def model_weights(self) -> dict[str, np.ndarray]:
        return as_arrays(self.learner.averaged)
