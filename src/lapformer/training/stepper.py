"""One optimiser step: from a batch's draws to new weights."""

from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from lapformer.hardware import keep_freed_memory
from lapformer.model.store import Model
from lapformer.parallel import rank_and_world
from lapformer.training.augmentation import Augmenter
from lapformer.training.cache import Cache
from lapformer.training.distributed import replicated
from lapformer.training.optimisers import Optimisers
from lapformer.training.plan import Plan
from lapformer.training.resident import ResidentCache
from lapformer.training.sampling import Sampler
from lapformer.training.settings import Settings
from lapformer.training.start import Start, initial_objective

RESIDENT_SHARE = 0.25  # of a GPU's free memory, for holding the whole data set
COMPILE_MINUTES, COMPILE_STEPS = 8, 20_000  # shorter runs do not win the compile time back
EAGER_STEPS = 3  # before a CUDA graph is captured, so that every buffer and plan exists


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
        keep_freed_memory()
        self.cache, self.plan, self.device = cache, plan, device
        self.objective = initial_objective(plan, settings, source).to(device).train()
        network = self.objective.network
        self.teacher = teacher.network().to(device).requires_grad_(False) if teacher else None
        self.optimisers = Optimisers(self.objective, settings, plan.bf16)
        self.sampler = Sampler(cache, plan, settings)
        self.augmenter = Augmenter(plan.spec.architecture.in_channels, plan.patch, device)
        self.weights = {k: v for k, v in network.state_dict().items() if v.is_floating_point()}
        self.averaged = {name: weight.clone() for name, weight in self.weights.items()}
        self.average_span = settings.method.average_span

        rank, world = rank_and_world()
        share = plan.batch_size // world
        self.members = range(rank * share, (rank + 1) * share)
        self.model = replicated(self.objective)
        is_long = (plan.minutes or 0) >= COMPILE_MINUTES or (plan.steps or 0) >= COMPILE_STEPS
        if settings.compile or (settings.compile is None and device.type == "cuda" and is_long):
            self.model.compile(dynamic=False)
            if self.teacher:
                self.teacher.compile(dynamic=False)

        self.resident: ResidentCache | None = None
        if device.type == "cuda" and cache.bytes < RESIDENT_SHARE * torch.cuda.mem_get_info()[0]:
            self.resident = ResidentCache(cache, device)
        self.captures = device.type == "cuda" and world == 1
        self.graph: torch.cuda.CUDAGraph | None = None
        self.steps_here = 0

    def __call__(self, step: int) -> Tensor:
        """Train on the step's batch and return its loss, without waiting for the device."""
        places, draws = self.sampler.batch(step, self.members)
        arrays = (places,) if self.resident else self.cache.read(places, self.sampler.window)
        inputs = [torch.from_numpy(array) for array in (draws, *arrays)]
        if self.captures:
            loss = self._replay(inputs)
        else:
            loss = self._train(*(tensor.to(self.device) for tensor in inputs))
        newest = 1 / max(1.0, self.average_span * (step + 1))
        torch._foreach_lerp_(list(self.averaged.values()), list(self.weights.values()), newest)
        return loss

    def _train(self, draws: Tensor, *data: Tensor) -> Tensor:
        if self.resident:
            data = self.resident.read(data[0], self.sampler.window)
        self.objective.zero_grad()
        pieces = list(zip(*(x.split(self.plan.micro_batch) for x in (*data, draws)), strict=True))
        total = torch.zeros((), device=self.device)
        for number, piece in enumerate(pieces, start=1):
            images, labels = self.augmenter(*piece)
            wait = getattr(self.model, "no_sync", nullcontext)
            with wait() if number < len(pieces) else nullcontext():
                # A CUDA graph cannot hold autocast's cache of converted weights.
                with torch.autocast(self.device.type, torch.bfloat16, self.plan.bf16, False):
                    taught = self.teacher(images) if self.teacher else None
                    loss = self.model(images, labels, taught) * (len(images) / len(draws))
                loss.backward()
            total += loss.detach()
        self.optimisers.step()
        return total

    def _replay(self, inputs: list[Tensor]) -> Tensor:
        """The whole step as one CUDA graph: launching its kernels one by one takes far longer."""
        if not self.steps_here:
            self.slots = [tensor.to(self.device) for tensor in inputs]
            self.stream = torch.cuda.Stream()
        for slot, tensor in zip(self.slots, inputs, strict=True):
            slot.copy_(tensor)
        self.steps_here += 1
        if self.steps_here <= EAGER_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self.stream), torch.backends.cudnn.flags(True, benchmark=True):
                loss = self._train(*self.slots)
            torch.cuda.synchronize()
            return loss
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.loss = self._train(*self.slots)
        self.graph.replay()
        return self.loss.clone()

    def state(self) -> dict[str, Tensor]:
        parts = {
            "objective": self.objective.state_dict(),
            "optimisers": self.optimisers.state(),
            "averaged": self.averaged,
        }
        return {f"{part}/{k}": v for part, tensors in parts.items() for k, v in tensors.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        def part(name: str) -> dict[str, Tensor]:
            return {k.split("/")[1]: v for k, v in state.items() if k.startswith(f"{name}/")}

        self.objective.load_state_dict(part("objective"))
        self.optimisers.restore(part("optimisers"))
        for name, weight in part("averaged").items():
            self.averaged[name].copy_(weight)

    def model_weights(self) -> dict[str, np.ndarray]:
        return {k: np.array(v.cpu().numpy(), order="C") for k, v in self.averaged.items()}
