"""The arithmetic of one step, from a batch's draws to new weights, as one worker does it."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise

import torch
from torch import Tensor

from lapformer.nn.interface import Network
from lapformer.parallel import rank_and_world
from lapformer.training.augmentation import Augmenter
from lapformer.training.cuda_graph import Replay
from lapformer.training.losses import Objective
from lapformer.training.optimisers import Optimisers
from lapformer.training.resident import ResidentCache
from lapformer.training.sampling import Sampler

# For some of this rank's crops: their draws, then their places or their images and labels.
Read = Callable[[slice], list[Tensor]]


class Learner:
    """A rank's crops are taken a micro-batch at a time, and each worker takes a piece of each.

    Attributes:
        model: The objective, perhaps under DDP or compiled. `teacher` may be compiled too.
        averaged: The network's state, averaged over the last steps. This becomes the model.
    """

    def __init__(
        self, objective: Objective, teacher: Network | None, sampler: Sampler, device: torch.device
    ) -> None:
        plan, settings = sampler.plan, sampler.settings
        self.objective, self.sampler, self.device = objective, sampler, device
        self.model: Callable[..., Tensor] = objective
        self.teacher: Callable[[Tensor], Tensor] | None = teacher
        self.bf16, self.average_span = plan.bf16, settings.method.average_span
        self.augmenter = Augmenter(plan.spec.architecture.in_channels, plan.patch, device)
        self.optimisers = Optimisers(objective, settings, plan.bf16)
        state = objective.network.state_dict(keep_vars=True)
        self.weights = {name: value for name, value in state.items() if value.is_floating_point()}
        self.averaged = {name: weight.detach().clone() for name, weight in self.weights.items()}
        rank, world = rank_and_world()
        share = plan.batch_size // world
        self.crops = range(rank * share, (rank + 1) * share)
        self.micro_batch = min(plan.micro_batch, share)
        self.resident: ResidentCache | None = None
        self.replay: Replay | None = None
        self.share_among(1)

    def micro_batches(self) -> list[slice]:
        count = math.ceil(len(self.crops) / self.micro_batch)
        return _cut(slice(0, len(self.crops)), count)

    def share_among(self, workers: int) -> list[Tensor]:
        """Divide the work, and return the tensors that all the workers must see."""
        self.workers = workers
        shared = self.optimisers.share_among(workers)
        # Each averages the weights that it updates. Worker 0 has the rest, such as BatchNorm's.
        owners = self.optimisers.owners()
        self._averages: list[list[str]] = [[] for _ in range(workers)]
        for name, weight in self.weights.items():
            self._averages[owners.get(weight, 0)].append(name)
        return [*shared, *self.objective.parameters(), *self.averaged.values()]

    def __call__(self, step: int, worker: int = 0) -> Tensor:
        """Train on the step's batch and return its loss, without waiting for the device."""

        def read(crops: slice) -> list[Tensor]:
            sampler = self.sampler
            places, draws = sampler.batch(step, self.crops[crops])
            arrays = (places,) if self.resident else sampler.cache.read(places, sampler.window)
            return [torch.from_numpy(array) for array in (draws, *arrays)]

        def train_on(inputs: list[Tensor]) -> Tensor:
            return self._train(lambda crops: [tensor[crops] for tensor in inputs], worker)

        if self.replay:
            loss = self.replay(train_on, read(slice(None)))
        else:
            loss = self._train(read, worker)
        self._average(self._averages[worker], newest=1 / max(1.0, self.average_span * (step + 1)))
        return loss

    def _train(self, read: Read, worker: int) -> Tensor:
        self.optimisers.forget_gradients()
        total = torch.zeros((), device=self.device)
        for micro_batch in self.micro_batches():
            images, labels = self._crops(read(_cut(micro_batch, self.workers)[worker]))
            share = (micro_batch.stop - micro_batch.start) / len(self.crops)
            is_last = micro_batch.stop == len(self.crops)
            with nullcontext() if is_last else getattr(self.model, "no_sync", nullcontext)():
                # A CUDA graph cannot hold autocast's cache of converted weights.
                with torch.autocast(self.device.type, torch.bfloat16, self.bf16, False):
                    taught = self.teacher(images) if self.teacher is not None else None
                    loss = self.model(images, labels, taught) * share
                loss.backward()
            total += loss.detach()
        self.optimisers.step(worker)
        return total

    def _crops(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        draws, *data = (tensor.to(self.device) for tensor in inputs)
        images, labels = self.resident.read(data[0], self.sampler.window) if self.resident else data
        return self.augmenter(images, labels, draws)

    @torch.no_grad()
    def _average(self, names: list[str], newest: float) -> None:
        if names:
            averaged = [self.averaged[name] for name in names]
            torch._foreach_lerp_(averaged, [self.weights[name] for name in names], newest)


def _cut(whole: slice, count: int) -> list[slice]:
    """That many runs, as equal as can be."""
    length = whole.stop - whole.start
    edges = [whole.start + length * number // count for number in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges)]
